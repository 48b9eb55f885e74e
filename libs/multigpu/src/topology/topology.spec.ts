import { i32, ptr, u32 } from '@warpline/cuda-core';
import { openGroup } from '..';
import { plainModule } from '../testing/kernels/generated';
import { type Layout, layouts, simulated, twoUnprobedContexts } from '../testing/machines';
import { failureOf, oneThread, pattern, useGroup } from '../testing/rig';

describe.each(layouts)('$name', (layout) => {
  const rig = useGroup(layout);

  test('the peer matrix is as the machine is', () => {
    const members = [...rig.group.contexts.keys()];
    expect(rig.group.topology.map((row) => row.map(({ status }) => status))).toEqual(
      members.map((a) => members.map((b) => (a === b ? 'shared' : layout.link(a, b)))),
    );
  });
});

const twoUnprobedDevices: Layout = {
  name: '2 simulated devices, not probed',
  machine: { devices: 2 },
  options: { probe: false },
  link: () => 'unprobed',
};

describe.each([twoUnprobedContexts, twoUnprobedDevices])('$name', (layout) => {
  const rig = useGroup(layout);

  test('a probe ends while every stream is held, and copies around it stay in order', async () => {
    const { group, latches } = rig;
    const [a, b] = group.contexts;
    using from = a.zeros(u32, 1000);
    using to = b.zeros(u32, 1000);
    for (const { stream } of group.contexts) latches.hold(stream);

    const probing = group.probe();
    from.fill(1);
    const before = group.copy(from, to);
    await probing;
    from.fill(2);
    const after = group.copy(from.slice(500), to.slice(500));
    expect([a.stream.done, b.stream.done]).toEqual([false, false]);

    await latches.release();
    expect([(await before).route, (await after).route]).toEqual(['staged', 'direct']);
    expect(await to.download()).toEqual(new Uint32Array(1000).fill(1).fill(2, 500));
  });
});

describe('on the simulator', () => {
  test('a broken link says what was seen', async () => {
    const { cuda } = simulated({
      devices: 8,
      defects: [{ name: 'peer-copies-vanish', device: 7 }],
    });
    await using group = await openGroup(cuda, { devices: [3, 7] });
    expect(group.topology[0][1]).toEqual({
      status: 'broken',
      route: 'staged',
      reason: expect.stringMatching(/device (3 to device 7|7 to device 3) .* did not arrive/),
    });
  });

  test.each([
    ['cuCtxEnablePeerAccess', 'CUDA_ERROR_TOO_MANY_PEERS'],
    ['cuMemcpyAsync', 'CUDA_ERROR_NOT_SUPPORTED'],
  ] as const)('when %s fails for one pair, only that pair is staged', async (call, result) => {
    const { cuda, driver } = simulated({ devices: 3 });
    driver.failNext(call, result);
    await using group = await openGroup(cuda);
    expect(group.topology[0].map(({ route }) => route)).toEqual(['direct', 'staged', 'direct']);
    expect(group.topology[1][0].reason).toContain(result);
    const from = await group.contexts[0].upload(pattern(9, 0));
    const to = group.contexts[1].alloc(u32, 9);
    await group.copy(from, to);
    expect(await to.download()).toEqual(pattern(9, 0));
  });

  test('a probe that could not be made names the member, and can be made again', async () => {
    const { cuda, driver } = simulated({ devices: 2 });
    await using group = await openGroup(cuda, { devices: [1, 0], probe: false });
    driver.failNext('cuMemAlloc', 'CUDA_ERROR_OUT_OF_MEMORY');
    await expect(group.probe()).rejects.toMatchObject({ failures: [{ member: 0, device: 1 }] });
    expect(group.topology[0][1].status).toBe('unprobed');
    await group.probe();
    expect(group.topology[0][1].status).toBe('working');
    expect(group.contexts.map((context) => context.memoryInfo().free)).toEqual(
      group.contexts.map(({ device }) => device.totalMemory),
    );
  });

  test('each pair is probed once, however often it is asked for', async () => {
    const { cuda, driver } = simulated({ devices: 4 });
    await using group = await openGroup(cuda, { probe: false });
    let copies = 0;
    driver.onCall(({ name }) => (copies += Number(name === 'cuMemcpyAsync')));
    await Promise.all([group.probe(), group.probe()]);
    await group.probe();
    expect(copies).toBe(4 * 3);
  });

  describe("a kernel that is given another device's memory", () => {
    async function launchAcross({ machine, options }: Pick<Layout, 'machine' | 'options'>) {
      await using group = await openGroup(simulated({ devices: 2, ...machine }).cuda, options);
      const memory = group.contexts[1].zeros(i32, 1);
      const [store] = group.loadModule(plainModule.ptx).kernel('store', [ptr(i32), i32]);
      store.launch(oneThread, memory, 9);
      return (await memory.download())[0];
    }

    test('uses it over a working link', async () => {
      expect(await launchAcross({})).toBe(9);
    });

    test.each<[string, Pick<Layout, 'machine' | 'options'>]>([
      ['unavailable', { machine: { peerAccess: 'none' } }],
      ['unprobed', { options: { probe: false } }],
      ['broken', { machine: { defects: [{ name: 'peer-copies-vanish' }] } }],
    ])('is refused, naming both, when the link is %s', async (_, layout) => {
      expect(await failureOf(() => launchAcross(layout))).toMatchObject({
        code: 'UNREACHABLE_MEMORY',
        message: expect.stringMatching(/on device 0 cannot reach .* on device 1/),
      });
    });
  });
});
