import { f32, i32, ptr } from '@warpline/cuda-core';
import { getBlas } from '@warpline/cuda-core/blas';
import { GroupError, type GroupOptions, openGroup } from '.';
import { plainModule } from './testing/kernels/generated';
import { leaks, simulated, twoContexts, twoPartitions } from './testing/machines';
import { failureOf, latchesOf, oneThread, useGroup } from './testing/rig';

describe.each([twoContexts, twoPartitions])('$name', (layout) => {
  const rig = useGroup(layout);

  test('each member has a context, stream and module of its own', () => {
    const [a, b] = rig.group.contexts;
    using first = a.loadModule(plainModule.ptx);
    using second = b.loadModule(plainModule.ptx);
    expect(a.handle).not.toBe(b.handle);
    expect(a.stream.handle).not.toBe(b.stream.handle);
    expect(first.handle).not.toBe(second.handle);
  });

  test('one member works while the other is held', async () => {
    const [a, b] = rig.group.contexts;
    using memory = b.alloc(f32, 4);
    rig.latches.hold(a.stream);
    memory.fill(3);
    await b.stream.synchronize();
    expect(a.stream.done).toBe(false);
  });
});

describe('two contexts on one device', () => {
  const rig = useGroup(twoContexts);

  test("a kernel is refused the other's memory, and both are named", async () => {
    const [a, b] = rig.group.contexts;
    using module = rig.group.loadModule(plainModule.ptx);
    using memory = b.alloc(i32, 1);
    const [store] = module.kernel('store', [ptr(i32), i32]);
    expect(await failureOf(() => store.launch(oneThread, memory, 1))).toMatchObject({
      code: 'UNREACHABLE_MEMORY',
      message: expect.stringMatching(`${a}.*${b}`),
    });
  });
});

describe('two green partitions', () => {
  const rig = useGroup(twoPartitions);

  test('their kernels run on disjoint SMs, as many as each was given', async () => {
    using module = rig.group.loadModule(plainModule.ptx);
    const markSm = module.kernel('markSm', [ptr(i32)]);
    const [first, second] = await rig.group.run(async (context, member) => {
      using seen = context.zeros(i32, 1024);
      markSm[member].launch({ grid: 2048, block: 1 }, seen);
      return [...(await seen.download()).entries()].filter(([, mark]) => mark).map(([id]) => id);
    });
    expect([first.length, second.length]).toEqual([8, 16]);
    expect(first.filter((id) => second.includes(id))).toEqual([]);
  });

  test("a kernel may use the other's memory", async () => {
    using module = rig.group.loadModule(plainModule.ptx);
    using memory = rig.group.contexts[1].zeros(i32, 1);
    module.kernel('store', [ptr(i32), i32])[0].launch(oneThread, memory, 7);
    expect([...(await memory.download())]).toEqual([7]);
  });
});

describe('opening, on the simulator', () => {
  test.each<[GroupOptions, string[]]>([
    [{}, ['primary 0', 'primary 1', 'primary 2']],
    [{ devices: [2, 0] }, ['primary 2', 'primary 0']],
    [{ devices: [1] }, ['primary 1']],
    [{ devices: [0, 1, 0] }, ['own 0', 'primary 1', 'own 0']],
    [{ devices: [0, 1], kind: 'own' }, ['own 0', 'own 1']],
    [{ devices: [2, 1], partitions: [8, 16] }, ['green 2', 'green 2', 'green 1', 'green 1']],
    [{ devices: [0], partitions: [7], roundUp: true }, ['green 0']],
  ])('%j gives %j', async (options, members) => {
    await using group = await openGroup(simulated({ devices: 3 }).cuda, options);
    expect(group.contexts.map(({ kind, device }) => `${kind} ${device.ordinal}`)).toEqual(members);
  });

  test.each<[unknown, string, RegExp]>([
    [[0, 1], 'INVALID_ARGUMENT', /an object of named/],
    [null, 'INVALID_ARGUMENT', /an object of named/],
    [{ devices: [] }, 'INVALID_ARGUMENT', /at least one ordinal/],
    [{ devices: 2 }, 'INVALID_ARGUMENT', /at least one ordinal, not 2/],
    [{ devices: [0, '1'] }, 'INVALID_ARGUMENT', /an integer, not '1'/],
    [{ devices: [0, 2] }, 'NO_DEVICE', /no device 2/],
    [{ kind: 'green' }, 'INVALID_ARGUMENT', /primary or own/],
    [{ devices: [0, 0], kind: 'primary' }, 'INVALID_ARGUMENT', /all different/],
    [{ devices: [0, 0], partitions: [8] }, 'INVALID_ARGUMENT', /all different/],
    [{ kind: 'own', partitions: [8] }, 'INVALID_ARGUMENT', /green contexts/],
    [{ partitions: [] }, 'INVALID_ARGUMENT', /SM counts/],
    [{ partitions: [7] }, 'INVALID_ARGUMENT', /exactly 7/],
    [{ partitions: [32, 32] }, 'LIMIT_EXCEEDED', /Device 1 .* not 64/],
  ])('%j is refused, and nothing stays open', async (options, code, message) => {
    const { cuda, driver } = simulated({ devices: [{}, { profile: 'gb10' }] });
    await expect(openGroup(cuda, options as GroupOptions)).rejects.toMatchObject({
      code,
      message: expect.stringMatching(message),
    });
    expect(leaks(driver)).toEqual([]);
  });

  test('options in place of the driver are refused', async () => {
    await expect(openGroup({ devices: [0] } as never)).rejects.toThrow(/result of openCuda/);
  });

  test('a member that fails to open is named', async () => {
    const { cuda, driver } = simulated({ devices: 4 });
    let opened = 0;
    driver.onCall(({ name }) => {
      if (name !== 'cuDevicePrimaryCtxRetain' || ++opened !== 2) return;
      driver.failNext(name, 'CUDA_ERROR_OUT_OF_MEMORY');
    });
    const error = await failureOf(() => openGroup(cuda, { devices: [0, 1, 3] }));
    expect(error).toBeInstanceOf(GroupError);
    expect(error).toMatchObject({
      message: expect.stringMatching(/^Member 2 \(device 3\) failed: cuDevicePrimaryCtxRetain/),
      failures: [{ member: 2, device: 3 }],
      cause: { code: 'OUT_OF_MEMORY' },
    });
    expect(leaks(driver)).toEqual([]);
  });

  // A call that gives something back, or restores the current context, cannot be made good.
  const UNDOING = /Destroy|Free|Release|Unload|PopCurrent|DisablePeer/;

  test.each<[GroupOptions]>([[{}], [{ devices: [0, 0] }], [{ devices: [0], partitions: [8, 16] }]])(
    'whichever driver call fails while %j opens, nothing leaks',
    async (options) => {
      const refused = new Set<string>();
      for (let call = 1; ; call++) {
        const { cuda, driver } = simulated({ devices: 2 });
        const injection = driver.failCall(call);
        const group = await openGroup(cuda, options).catch(() => undefined);
        injection.cancel();
        await group?.[Symbol.asyncDispose]();
        const { failed } = injection;
        if (failed === undefined) break;
        if (!group) refused.add(failed);
        if (UNDOING.test(failed)) continue;
        expect({ call, failed, leaks: leaks(driver) }).toEqual({ call, failed, leaks: [] });
      }
      expect(refused.size).toBeGreaterThan(3);
    },
  );

  test('each member has a cuBLAS handle of its own, which goes with the group', async () => {
    const { cuda, driver } = simulated({ devices: 2 });
    {
      await using group = await openGroup(cuda, { devices: [0, 0, 1] });
      expect(new Set(await group.run((context) => getBlas(context).handle)).size).toBe(3);
    }
    expect(leaks(driver)).toEqual([]);
  });

  test('a group opens and is disposed while other work holds its devices', async () => {
    const { cuda, driver } = simulated({ devices: 2 });
    {
      await using busy = await openGroup(cuda, { probe: false });
      const latches = latchesOf(busy);
      for (const { stream } of busy.contexts) latches.hold(stream);
      const group = await openGroup(cuda);
      expect(group.topology[0][1].status).toBe('working');
      group.dispose();
      expect(driver.blockedCalls).toEqual([]);
      await latches.release();
    }
    expect(leaks(driver)).toEqual([]);
  });
});
