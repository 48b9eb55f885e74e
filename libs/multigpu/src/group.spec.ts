import { i32, ptr, u32 } from '@warpline/cuda-core';
import { GroupError, openGroup } from '.';
import { plainModule } from './testing/kernels/generated';
import { layouts, leaks, simulated, twoContexts, twoPartitions } from './testing/machines';
import { failureOf, oneThread, pattern, useGroup } from './testing/rig';

describe.each([twoContexts, twoPartitions])('$name', (layout) => {
  const rig = useGroup(layout);

  test('run starts on every member before any has finished', async () => {
    const started: number[] = [];
    const seen = await rig.group.run(async (context, member) => {
      started.push(member);
      await context.synchronize();
      return [member, context === rig.group.contexts[member], started.length];
    });
    expect(seen).toEqual([
      [0, true, 2],
      [1, true, 2],
    ]);
  });

  test('a failure names its member, after the others have settled', async () => {
    const cause = new Error('no luck');
    let reported = false;
    rig.latches.hold(rig.group.contexts[1].stream);
    const failure = failureOf(() =>
      rig.group.run((context, member) => {
        if (member === 0) throw cause;
        return context.synchronize().then(() => 'fine');
      }),
    ).finally(() => (reported = true));
    await rig.latches.letOthersRun();
    expect(reported).toBe(false);
    await rig.latches.release();
    expect(await failure).toBeInstanceOf(GroupError);
    expect(await failure).toMatchObject({
      code: 'MEMBER_FAILED',
      message: 'Member 0 (device 0) failed: no luck',
      failures: [{ member: 0, device: 0, error: cause }],
      results: [undefined, 'fine'],
      cause,
    });
  });

  test('every failure is reported, whatever was thrown', async () => {
    await expect(rig.group.run((_, member) => Promise.reject(member || undefined))).rejects.toThrow(
      'Member 0 (device 0) failed: undefined\nMember 1 (device 0) failed: 1',
    );
  });

  test('run refuses what is not a function', async () => {
    await expect(rig.group.run(3 as never)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  });
});

describe.each(layouts)('$name', (layout) => {
  const rig = useGroup(layout);

  test('a barrier orders the members without blocking the host', async () => {
    const { group, latches } = rig;
    using module = group.loadModule(plainModule.ptx);
    const append = module.kernel('append', [ptr(i32), i32]);
    using digits = group.allocPinned(i32, 1);
    digits.view[0] = 0;
    const order = [...group.contexts.keys()].reverse();
    latches.hold(group.contexts[order[0]].stream);
    for (const member of order) {
      append[member].launch(oneThread, digits, member + 1);
      group.barrier();
    }
    await latches.letOthersRun();
    expect(digits.view[0]).toBe(0);
    await latches.release();
    expect(String(digits.view[0])).toBe(order.map((member) => member + 1).join(''));
  });
});

describe('on the simulator', () => {
  test('a fault is put down to its member, and the others go on', async () => {
    const { cuda } = simulated({ devices: 4 });
    await using group = await openGroup(cuda);
    const store = group.loadModule(plainModule.ptx).kernel('store', [ptr(i32), i32]);
    store[2].launch(oneThread, null, 1);
    await expect(group.synchronize()).rejects.toMatchObject({
      failures: [{ member: 2, device: 2, error: { code: 'DEVICE_FAULT' } }],
    });
    using from = await group.contexts[0].upload(pattern(8, 1));
    using to = group.contexts[3].alloc(u32, 8);
    await group.copy(from, to);
    expect(await to.download()).toEqual(pattern(8, 1));
  });

  test.each(['full', 'none'] as const)(
    'disposal lets queued copies end, then frees everything (peer access: %s)',
    async (peerAccess) => {
      const { cuda, driver } = simulated({ devices: 2, peerAccess });
      const group = await openGroup(cuda);
      const module = group.loadModule(plainModule.ptx);
      const { view } = group.allocManaged(u32, 4);
      const [from, to] = await group.run((context) => context.zeros(u32, 2 ** 21));
      const copy = group.copy(from, to);
      group.dispose();
      expect([group, module, from, ...group.contexts].every((it) => it.disposed)).toBe(true);
      expect(view.length).toBe(0);
      await group[Symbol.asyncDispose]();
      expect(await copy).toMatchObject({ bytes: 2 ** 23 });
      expect(leaks(driver)).toEqual([]);
    },
  );

  test('a disposed group refuses everything', async () => {
    const group = await openGroup(simulated({ devices: 2 }).cuda);
    const [a, b] = await group.run((context) => context.alloc(u32, 1));
    group[Symbol.dispose]();
    for (const use of [
      () => group.run(() => 1),
      () => group.probe(),
      () => group.synchronize(),
      () => group.barrier(),
      () => group.loadModule(plainModule.ptx),
      () => group.allocManaged(u32, 1),
      () => group.allocPinned(u32, 1),
      () => group.copy(a, b),
      () => group.broadcast(a, [b]),
      () => group.scatter(a, [b]),
      () => group.gather([a], b),
    ]) {
      expect(await failureOf(use)).toMatchObject({
        code: 'DISPOSED',
        message: 'The group has been disposed',
      });
    }
  });
});
