import { type DeviceSlice, u32 } from '@warpline/cuda-core';
import fc from 'fast-check';
import { openGroup } from '..';
import { layouts, simulated, withoutManagedMemory } from '../testing/machines';
import { failureOf, latchesOf, pattern, useGroup } from '../testing/rig';

describe.each([...layouts, ...withoutManagedMemory])('$name', (layout) => {
  const rig = useGroup(layout);

  test('a broadcast reaches every member, and leaves its own source alone', async () => {
    const { group } = rig;
    const copies = await rig.inEach((context, i) => context.upload(pattern(777, i)));
    const results = await group.broadcast(copies[1], copies);
    expect(results).toEqual(
      group.topology[1].map(({ route }, i) => ({ route, bytes: i === 1 ? 0 : 4 * 777 })),
    );
    for (const copy of copies) expect(await copy.download()).toEqual(pattern(777, 1));
  });

  test.each(['device', 'pinned'])(
    'unawaited, uneven parts of %s memory are scattered, changed and gathered',
    async (kind) => {
      const { group, latches } = rig;
      const parts = await rig.inEach((context, i) => context.zeros(u32, 10 * i + 3));
      const length = parts.reduce((sum, part) => sum + part.length, 0);
      const root = group.contexts.at(-1)!;
      using input = await root.upload(pattern(length, 9));
      using whole = kind === 'device' ? root.alloc(u32, length) : group.allocPinned(u32, length);
      latches.hold(root.stream);
      whole.copyFrom(input, { stream: root.stream });
      void group.scatter(whole, parts);
      whole.fill(0, { stream: root.stream });
      parts.forEach((part, i) => part.slice(0, 1).fill(i));
      void group.gather(parts, whole);
      input.copyFrom(whole);
      await latches.letOthersRun();
      await latches.release();

      const expected = pattern(length, 9);
      parts.reduce((at, part, i) => ((expected[at] = i), at + part.length), 0);
      expect(await input.download()).toEqual(expected);
    },
  );

  test('any unawaited run of fills and copies gives what it would one at a time', async () => {
    const { group } = rig;
    using pinned = group.allocPinned(u32, 8);
    const buffers = [...(await rig.inEach((context) => context.alloc(u32, 8))), pinned];
    const anyBuffer = fc.nat(buffers.length - 1);
    const step = fc.tuple(fc.constantFrom('fill', 'copy', 'broadcast'), anyBuffer, anyBuffer);
    const property = fc.asyncProperty(fc.array(step, { minLength: 12 }), async (steps) => {
      const model = buffers.map((buffer, i) => (buffer.fill(i), i));
      steps.forEach(([action, a, b], turn) => {
        if (action === 'fill') buffers[a].fill((model[a] = 100 + turn));
        else if (action === 'copy') void group.copy(buffers[a], buffers[b]);
        else void group.broadcast(buffers[a], buffers.slice(b));
        if (action !== 'fill') model.fill(model[a], b, action === 'copy' ? b + 1 : undefined);
      });
      const contents = await Promise.all(buffers.map((buffer) => buffer.download()));
      expect(contents).toEqual(model.map((value) => new Uint32Array(8).fill(value)));
    });
    await fc.assert(property, { seed: 6, numRuns: 3 });
  });
});

describe('on the simulator', () => {
  async function fourMembers(peerAccess: 'full' | 'none' = 'full') {
    const { cuda, driver } = simulated({ devices: 4, peerAccess });
    const group = await openGroup(cuda);
    const parts = await group.run((context) => context.zeros(u32, 2));
    const whole = await group.contexts[0].upload(pattern(8, 0));
    return { driver, group, parts, whole, [Symbol.dispose]: () => group.dispose() };
  }

  test('one bad part refuses the whole, before any is copied', async () => {
    using rig = await fourMembers();
    const { group, parts, whole } = rig;
    const [pair, three] = [whole.slice(0, 2), parts.slice(0, 3)];
    const cases: [() => Promise<unknown>, RegExp][] = [
      [() => group.scatter(whole, three), /6 elements in all, but the source has 8/],
      [() => group.gather(three, whole), /6 elements in all, but the destination has 8/],
      [() => group.broadcast(pair, [...three, parts[3].slice(1)]), /destination has 1/],
      [() => group.broadcast(pair, [...three, null as never]), /Each destination must be/],
      [() => group.broadcast(pair, parts[1] as never), /destinations must be an array/],
      [() => group.scatter(whole, parts, { streams: [] }), /array of 4, one for each destination/],
      [() => group.gather(parts, [whole] as never), /destination must be device/],
    ];
    for (const [work, message] of cases) await expect(work()).rejects.toThrow(message);
    for (const part of parts) expect([...(await part.download())]).toEqual([0, 0]);
    expect(await whole.download()).toEqual(pattern(8, 0));
  });

  test.each(['scatter', 'gather'])('a failed part of a %s names its member', async (way) => {
    using rig = await fourMembers();
    const { driver, group, parts, whole } = rig;
    await group.synchronize();
    driver.failNext('cuMemcpyAsync', 'CUDA_ERROR_INVALID_VALUE');
    const backwards = [...parts].reverse();
    const work =
      way === 'scatter' ? group.scatter(whole, backwards) : group.gather(backwards, whole);
    expect(await failureOf(() => work)).toMatchObject({
      failures: [{ member: 3, error: { call: 'cuMemcpyAsync' } }],
      results: [undefined, { bytes: 8 }, { bytes: 8 }, { bytes: 8 }],
    });
  });

  test('an abort is reported once, as an abort', async () => {
    using rig = await fourMembers('none');
    const latches = latchesOf(rig.group);
    const controller = new AbortController();
    latches.hold(rig.whole.context.stream);
    const failure = failureOf(() => rig.group.scatter(rig.whole, rig.parts, controller));
    controller.abort();
    await latches.release();
    expect(await failure).toMatchObject({ code: 'ABORTED' });
  });

  test.each(['scatter', 'gather'])(
    'in a %s with pinned memory, a slow stream holds up only its own part',
    async (way) => {
      using rig = await fourMembers();
      const { group, parts } = rig;
      const latches = latchesOf(group);
      const pinned = group.allocPinned(u32, 8);
      const streams = await group.run((context) => context.createStream());
      pinned.view.fill(way === 'scatter' ? 7 : 0);
      if (way === 'gather') parts.forEach((part, i) => part.fill(7, { stream: streams[i] }));
      latches.hold(streams[0]);
      if (way === 'scatter') void group.scatter(pinned, parts, { streams });
      else void group.gather(parts, pinned, { sourceStreams: streams });
      await streams[3].synchronize();

      const last: DeviceSlice<'u32'> = way === 'scatter' ? parts[3] : pinned.slice(6);
      expect([...(await last.download({ stream: streams[3] }))]).toEqual([7, 7]);
      expect(streams[0].done).toBe(false);
      await latches.release();
    },
  );
});
