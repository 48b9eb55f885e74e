import { f32, i32, ptr, u64 } from '@warpline/cuda-core';
import { openGroup } from '.';
import { plainModule, variablesModule } from './testing/kernels/generated';
import { layouts, leaks, simulated, withoutManagedMemory } from './testing/machines';
import { failureOf, latchesOf, oneThread, useGroup } from './testing/rig';

const PINNED_FLAGS = Array.from({ length: 8 }, (_, bits) => ({
  portable: Boolean(bits & 1),
  mapped: Boolean(bits & 2),
  writeCombined: Boolean(bits & 4),
}));

describe.each(layouts)('$name', (layout) => {
  const rig = useGroup(layout);

  test("a managed variable has the host's address in every member's kernels", async () => {
    using module = rig.group.loadModule(variablesModule.ptx);
    const addressOfFirst = module.kernel('addressOfFirst', [ptr(u64)]);
    const addresses = await rig.group.run(async (context, member) => {
      using out = context.zeros(u64, 1);
      addressOfFirst[member].launch(oneThread, out);
      return (await out.download())[0];
    });
    expect(new Set(addresses)).toEqual(new Set([module.managed('first', i32).hostAddress]));
  });

  test('the host and every member read what any of them wrote', async () => {
    const { group } = rig;
    using module = group.loadModule(variablesModule.ptx);
    const [first, second] = ['first', 'second'].map((name) => module.managed(name, i32));
    const setFirst = module.kernel('setFirst', [i32]);
    const copyFirstToSecond = module.kernel('copyFirstToSecond', []);
    expect(first.view[0]).toBe(5);
    for (const member of group.contexts.keys()) {
      first.view[0] = 100 + member;
      copyFirstToSecond[member].launch(oneThread);
      await group.synchronize();
      expect(second.view[0]).toBe(100 + member);

      setFirst[member].launch(oneThread, 200 + member);
      group.barrier();
      copyFirstToSecond[(member + 1) % group.contexts.length].launch(oneThread);
      await group.synchronize();
      expect([first.view[0], second.view[0]]).toEqual([200 + member, 200 + member]);
    }
  });

  test("a download of a variable waits for every member's kernels", async () => {
    const { group, latches } = rig;
    using module = group.loadModule(variablesModule.ptx);
    const first = module.managed('first', i32);
    const setFirst = module.kernel('setFirst', [i32]);
    latches.hold(group.contexts[1].stream);
    setFirst[1].launch(oneThread, 77);
    const values = first.download();
    await latches.letOthersRun();
    await latches.release();
    expect([...(await values)]).toEqual([77]);
  });

  test('a managed array is a typed array, which is detached with its module', async () => {
    const module = rig.group.loadModule(variablesModule.ptx);
    const { view } = module.managed('table', f32);
    view[3] = 10;
    module.kernel('scaleTable', [f32])[1].launch({ grid: 1, block: 4 }, 2);
    await rig.group.synchronize();
    expect([...view]).toEqual([2, 4, 6, 20]);
    await module[Symbol.asyncDispose]();
    expect([view.length, module.disposed]).toEqual([0, true]);
  });

  test('every member writes to a managed buffer, after advice and a prefetch', async () => {
    const { group } = rig;
    using module = group.loadModule(plainModule.ptx);
    const store = module.kernel('store', [ptr(i32), i32]);
    const page = 1024;
    using buffer = group.allocManaged(i32, page * group.contexts.length);
    buffer.view.fill(0);
    await group.run(({ device, stream }, member) => {
      const mine = buffer.slice(member * page, (member + 1) * page);
      mine.advise('preferredLocation', device);
      mine.prefetch(device, { stream });
      store[member].launch(oneThread, mine, member + 1);
    });
    await group.synchronize();
    expect([...buffer.view.filter(Boolean)]).toEqual(group.contexts.map((_, i) => i + 1));
  });
});

describe.each([...layouts, ...withoutManagedMemory])('$name', (layout) => {
  const rig = useGroup(layout);

  test('every member writes to pinned memory of any flags', async () => {
    const { group } = rig;
    using module = group.loadModule(plainModule.ptx);
    const store = module.kernel('store', [ptr(i32), i32]);
    for (const flags of PINNED_FLAGS) {
      using buffer = group.allocPinned(i32, group.contexts.length, flags);
      buffer.view.fill(0);
      store.forEach((kernel, i) => kernel.launch(oneThread, buffer.slice(i), i + 1));
      await group.synchronize();
      expect([...buffer.view]).toEqual(group.contexts.map((_, i) => i + 1));
    }
  });
});

describe('on the simulator', () => {
  test('device variables are not shared', async () => {
    await using group = await openGroup(simulated({ devices: 2 }).cuda);
    const module = group.loadModule(variablesModule.ptx);
    module.kernel('count', [i32]).forEach((count, i) => count.launch(oneThread, i + 1));
    const counters = await group.run((_, i) => module.modules[i].global('counter', i32).download());
    expect(counters.map(([value]) => value)).toEqual([7, 8]);
    expect(() => module.managed('counter', i32)).toThrow(/not a __managed__ variable/);
  });

  test.each([2, 4, 8])('managed memory is refused if one of %i devices lacks it', async (count) => {
    const last = count - 1;
    const devices = Array.from({ length: count }, (_, i) => ({ managedMemory: i !== last }));
    await using group = await openGroup(simulated({ devices }).cuda);
    const module = group.loadModule(plainModule.ptx);
    for (const use of [() => group.allocManaged(i32, 1), () => module.managed('first', i32)]) {
      expect(await failureOf(use)).toMatchObject({
        code: 'UNSUPPORTED',
        feature: 'managed memory',
        message: `Member ${last} (device ${last}) has no managed memory`,
      });
    }
  });

  test('the host is kept off managed memory if any device lacks concurrent access', async () => {
    const { cuda } = simulated({ devices: [{}, { concurrentManagedAccess: false }] });
    await using group = await openGroup(cuda);
    const latches = latchesOf(group);
    const buffer = group.allocManaged(i32, 1);
    const variable = group.loadModule(variablesModule.ptx).managed('first', i32);
    latches.hold(group.contexts[1].stream);
    for (const memory of [buffer, variable]) expect(() => memory.view).toThrow(/Synchronize first/);
    expect(() => buffer.prefetch(cuda.device(1))).toThrow(/device 1 lacks/);
    await latches.release();
    expect(variable.view[0]).toBe(5);
  });

  test("a shared buffer outlives its disposal until every member's work on it ends", async () => {
    const { cuda, driver } = simulated({ devices: 2 });
    await using group = await openGroup(cuda);
    const latches = latchesOf(group);
    const store = group.loadModule(plainModule.ptx).kernel('store', [ptr(i32), i32]);
    const buffer = group.allocManaged(i32, 1);
    latches.hold(group.contexts[1].stream);
    store[1].launch(oneThread, buffer, 1);
    buffer.dispose();
    await latches.letOthersRun();
    expect(driver.live().managedBytes).toBe(4);
    await latches.release();
    expect(driver.live().managedBytes).toBe(0);
  });

  test('a module that fails to load in one member is left in none', async () => {
    const { cuda, driver } = simulated({ devices: 2 });
    {
      await using group = await openGroup(cuda);
      const stop = driver.onCall(({ name }) => {
        if (name !== 'cuLibraryGetModule') return;
        stop();
        driver.failNext(name, 'CUDA_ERROR_OUT_OF_MEMORY');
      });
      expect(() => group.loadModule(variablesModule.ptx)).toThrow(/cuLibraryGetModule/);
      expect(driver.live().libraries).toBe(0);
    }
    expect(leaks(driver)).toEqual([]);
  });
});
