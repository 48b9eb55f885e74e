import { type DeviceSlice, f32, i32, ptr, u32 } from '@warpline/cuda-core';
import { openGroup } from '..';
import { plainModule } from '../testing/kernels/generated';
import { layouts, leaks, simulated, withoutManagedMemory } from '../testing/machines';
import { failureOf, latchesOf, oneThread, pattern, sameValues, useGroup } from '../testing/rig';

/** Three chunks of the staging ring, the last of them short. */
const LARGE = 2 ** 22 + 12_345;

const valuesIn = async (memory: DeviceSlice<'u32'>) => [...new Set(await memory.download())];

describe.each([...layouts, ...withoutManagedMemory])('$name', (layout) => {
  const rig = useGroup(layout);
  const ends = () => [rig.group.contexts[0], rig.group.contexts.at(-1)!];

  test('every member copies to every member at once, by the route that its link allows', async () => {
    const { group } = rig;
    const [size, part] = [group.contexts.length, 33];
    const sources = await rig.inEach((context, a) => context.upload(pattern(part, a)));
    const targets = await rig.inEach((context) => context.zeros(u32, size * part));
    await group.run(async (_, a) => {
      const copies = targets.map((to) =>
        group.copy(sources[a], to.slice(a * part, (a + 1) * part)),
      );
      const direct = (b: number) => a === b || ['shared', 'working'].includes(layout.link(a, b));
      expect(await Promise.all(copies)).toEqual(
        targets.map((_, b) => ({ route: direct(b) ? 'direct' : 'staged', bytes: 4 * part })),
      );
    });
    const expected = sources.flatMap((_, a) => [...pattern(part, a)]);
    for (const target of targets) expect([...(await target.download())]).toEqual(expected);
  });

  // More members add no route between the two ends.
  const testLarge = (name: string, body) =>
    Number(layout.machine?.devices ?? 2) === 2 && test(name, body);

  testLarge(
    'large copies cross in opposite directions, and touch nothing around them',
    async () => {
      const [a, b] = ends();
      using first = await a.upload(pattern(2 * LARGE + 2, 1));
      using second = await b.upload(pattern(2 * LARGE + 2, 2));
      const [front, back] = [0, LARGE + 1].map(
        (start) => (memory: DeviceSlice<'u32'>) => memory.slice(start, start + LARGE),
      );
      void rig.group.copy(front(first), back(second));
      void rig.group.copy(front(second), back(first));
      for (const [memory, own, other] of [[first, 1, 2] as const, [second, 2, 1] as const]) {
        const expected = pattern(memory.length, own);
        expected.set(pattern(LARGE, other), LARGE + 1);
        expect(sameValues(await memory.download(), expected)).toBe(true);
      }
    },
  );

  test.each(['source', 'destination'])(
    'unawaited, a copy lies between the earlier and later work at both ends (%s held)',
    async (held) => {
      const [a, b] = ends();
      using from = a.zeros(u32, 5000);
      using to = b.zeros(u32, 5000);
      using seen = b.zeros(u32, 5000);
      rig.latches.hold((held === 'source' ? a : b).stream);
      from.fill(1);
      to.fill(2);
      void rig.group.copy(from, to);
      from.fill(3);
      seen.copyFrom(to);
      await rig.latches.letOthersRun();
      await rig.latches.release();
      expect(await valuesIn(seen)).toEqual([1]);
    },
  );

  testLarge('it follows an unawaited upload, and a blocking download follows it', async () => {
    const [a, b] = ends();
    using from = a.zeros(u32, LARGE);
    using to = b.zeros(u32, LARGE);
    const values = pattern(LARGE, 4);
    const queued = [from.upload(values), rig.group.copy(from, to)];
    expect(sameValues(to.downloadSync(), values)).toBe(true);
    await Promise.all(queued);
  });

  test('by default it waits for other streams that write the source', async () => {
    const [a, b] = ends();
    using from = a.zeros(u32, 64);
    using to = b.zeros(u32, 64);
    using stream = a.createStream();
    rig.latches.hold(stream);
    from.fill(4, { stream });
    void rig.group.copy(from, to);
    await rig.latches.letOthersRun();
    await rig.latches.release();
    expect(await valuesIn(to)).toEqual([4]);
  });

  test("on named streams it passes the members' own", async () => {
    const [a, b] = ends();
    using from = await a.upload(pattern(64, 3));
    using to = b.alloc(u32, 64);
    using shared = rig.group.allocPinned(u32, 64);
    using sourceStream = a.createStream();
    using stream = b.createStream();
    for (const context of [a, b]) rig.latches.hold(context.stream);
    await rig.group.copy(from, to, { sourceStream, stream });
    await rig.group.copy(to, shared, { sourceStream: stream, stream: sourceStream });
    expect(shared.view).toEqual(pattern(64, 3));
    expect([a.stream.done, b.stream.done]).toEqual([false, false]);
  });

  test('an unawaited chain carries a value round the whole group', async () => {
    const { group, latches } = rig;
    const stops = await rig.inEach((context) => context.zeros(u32, 100));
    using home = group.contexts[0].zeros(u32, 100);
    latches.hold(group.contexts[0].stream);
    stops[0].fill(5);
    stops.forEach((stop, i) => void group.copy(stop, stops[i + 1] ?? home));
    await latches.letOthersRun();
    await latches.release();
    expect(await valuesIn(home)).toEqual([5]);
  });
});

describe.each(layouts)('$name', (layout) => {
  const rig = useGroup(layout);

  describe.each(['allocPinned', 'allocManaged'] as const)('memory from %s', (allocate) => {
    // The buffer's owner is the first member, so it is the last one's work that could be missed.
    test.each(['into', 'out of'])(
      "a copy %s it is ordered with every member's work",
      async (way) => {
        const { group, latches } = rig;
        const [first, last] = [group.contexts[0], group.contexts.at(-1)!];
        const onLast = { stream: last.stream };
        using shared = group[allocate](u32, 256);
        using own = first.zeros(u32, 256);
        using seen = last.zeros(u32, 256);
        const [from, to] = way === 'into' ? [own, shared] : [shared, own];
        for (const held of [first, last]) {
          latches.hold(held.stream);
          own.fill(1);
          shared.fill(2, onLast);
          const copy = group.copy(from, to);
          seen.copyFrom(shared, onLast);
          shared.fill(3, onLast);
          await latches.letOthersRun();
          await latches.release();
          expect(await copy).toEqual({ route: 'direct', bytes: 1024 });
          const value = way === 'into' ? 1 : 2;
          expect([await valuesIn(own), await valuesIn(seen)]).toEqual([[value], [value]]);
        }
      },
    );

    test('it needs no link to its owner', async () => {
      const { group } = rig;
      using from = await group.contexts.at(-1)!.upload(pattern(300, 6));
      using shared = group[allocate](u32, 300);
      using pinned = group.allocPinned(u32, 300);
      void group.copy(from, shared);
      await group.copy(shared, pinned);
      expect(pinned.view).toEqual(pattern(300, 6));
    });
  });
});

describe('on the simulator', () => {
  test('bad arguments are refused by name, and nothing is queued', async () => {
    const { cuda, driver } = simulated({ devices: 3 });
    await using group = await openGroup(cuda);
    await using stranger = cuda.device(0).primaryContext();
    const [a, b] = await group.run((context) => context.alloc(u32, 8));
    const [foreign, gone] = [stranger.alloc(u32, 8), b.context.alloc(u32, 8)];
    const [third, closed] = [group.contexts[2].stream, b.context.createStream()];
    gone.dispose();
    await closed[Symbol.asyncDispose]();
    const calls: string[] = [];
    driver.onCall(({ name }) => calls.push(name));

    const cases: [Parameters<typeof group.copy>, string, RegExp][] = [
      [[pattern(8, 0) as never, b], 'INVALID_ARGUMENT', /source must be device, pinned or managed/],
      [[a, b.as(f32)], 'INVALID_ARGUMENT', /destination must be memory of u32/],
      [[a, b.slice(1)], 'OUT_OF_BOUNDS', /8 elements, but the destination has 7/],
      [[a.slice(0, 4), a.slice(3, 7)], 'INVALID_ARGUMENT', /overlap/],
      [[a, foreign], 'INVALID_ARGUMENT', /destination belongs to .* not a member/],
      [[gone, a], 'DISPOSED', /source has been disposed/],
      [[a, b, { stream: third }], 'INVALID_ARGUMENT', /device 1, but its stream .* device 2/],
      [[a, b, { stream: closed }], 'DISPOSED', /destination's stream/],
      [[a, b, { sourceStream: stranger.stream }], 'INVALID_ARGUMENT', /stream .* not a member/],
      [[a, b, { stream: 1 as never }], 'INVALID_ARGUMENT', /must be a stream/],
      [[a, b, { signal: AbortSignal.abort() }], 'ABORTED', /aborted/],
    ];
    for (const [args, code, message] of cases) {
      expect(await failureOf(() => group.copy(...args))).toMatchObject({
        code,
        message: expect.stringMatching(message),
      });
    }
    expect(calls).toEqual([]);
  });

  test('empty memory, and memory copied onto itself, move nothing', async () => {
    await using group = await openGroup(simulated({ devices: 2, peerAccess: 'none' }).cuda);
    const [a, b] = await group.run((context) => context.zeros(u32, 4));
    const [none, nothing] = await group.run((context) => context.alloc(u32, 0));
    const copies = [
      group.copy(a, a),
      group.copy(a.slice(4), b.slice(4)),
      group.copy(none, nothing),
    ];
    expect((await Promise.all(copies)).map(({ bytes }) => bytes)).toEqual([0, 0, 0]);
  });

  test('a staged copy overlaps its two halves, in bounded pinned memory, without blocking', async () => {
    const { cuda, driver } = simulated({ devices: 2, peerAccess: 'none' });
    await using group = await openGroup(cuda);
    const [from, to] = await group.run((context) => context.zeros(u32, 2 ** 25));
    const calls: string[] = [];
    driver.onCall(({ name }) => calls.push(name));
    await group.copy(from, to);
    expect(calls.indexOf('cuMemcpyHtoDAsync')).toBeGreaterThan(0);
    expect(calls.indexOf('cuMemcpyHtoDAsync')).toBeLessThan(calls.lastIndexOf('cuMemcpyDtoHAsync'));
    expect(driver.live().pinnedBytes).toBeLessThan(from.bytes / 2);
    expect(driver.blockedCalls).toEqual([]);
  });

  describe.each(['full', 'none'] as const)('with peer access: %s', (peerAccess) => {
    test('whichever driver call fails, a copy either rejects or is right', async () => {
      let rejected = 0;
      for (let call = 1, reached = true; reached; call++) {
        const { cuda, driver } = simulated({ devices: 2, peerAccess });
        const group = await openGroup(cuda);
        const [from, to] = await group.run((context) => context.zeros(u32, 64));
        from.fill(1);
        const injection = driver.failCall(call);
        const copied = await group.copy(from, to).then(Boolean, () => false);
        injection.cancel();
        const { failed } = injection;
        reached = failed !== undefined;
        if (!copied) rejected++;
        else expect(await valuesIn(to)).toEqual([1]);
        await group[Symbol.asyncDispose]();
        expect([failed, leaks(driver)]).toEqual([failed, []]);
      }
      expect(rejected).toBeGreaterThan(0);
    });

    test("a copy rejects when the source's earlier kernel faults", async () => {
      await using group = await openGroup(simulated({ devices: 2, peerAccess }).cuda);
      const [from, to] = await group.run((context) => context.zeros(u32, 64));
      const [store] = group.loadModule(plainModule.ptx).kernel('store', [ptr(i32), i32]);
      store.launch(oneThread, null, 1);
      await expect(group.copy(from, to)).rejects.toMatchObject({ code: 'DEVICE_FAULT' });
    });
  });

  test('an aborted staged copy leaves both members usable, and nothing behind', async () => {
    const { cuda, driver } = simulated({ devices: 2, peerAccess: 'none' });
    {
      await using group = await openGroup(cuda);
      const latches = latchesOf(group);
      const [from, to] = await group.run((context, i) => context.upload(pattern(LARGE, i)));
      const controller = new AbortController();
      latches.hold(from.context.stream);
      const copy = group.copy(from, to, controller);
      controller.abort('enough');
      await expect(copy).rejects.toMatchObject({ code: 'ABORTED', cause: 'enough' });
      await latches.release();
      await group.copy(from, to);
      expect(sameValues(await to.download(), pattern(LARGE, 0))).toBe(true);
    }
    expect(leaks(driver)).toEqual([]);
  });
});
