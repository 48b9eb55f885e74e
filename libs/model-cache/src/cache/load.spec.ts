import { u8 } from '@warpline/cuda-core';
import { ModelCache, openModel } from '../index';
import { cacheOver, KiB, MiB, own, range, simulatedCache, testContexts } from '../testing/devices';
import { refusal } from '../testing/files';
import { seededBytes } from '../testing/model-writers';

describe('lookup', () => {
  it('finds interior bytes of one resident range, and nothing else', async () => {
    const { cache, expectBytes, holds } = await cacheOver(testContexts());
    await cache.load([range(0, 256 * KiB), range(256 * KiB, KiB), range(768 * KiB, 256 * KiB)]);
    await expectBytes(range(900 * KiB + 1, KiB));
    expect(cache.lookup(100n, 8n)?.address).toBe(cache.get(range(0, 1)).address + 100n);
    expect(
      [range(300 * KiB, KiB), range(256 * KiB - 1, 2), range(2 * MiB, 1)].filter(holds),
    ).toEqual([]);
    expect(cache.lookup(100, 2n ** 64n - 1n)).toBeUndefined();
    expect(() => cache.lookup(-1, 1)).toThrow(refusal('INVALID_ARGUMENT', '-1'));
    expect(() => cache.get(range(300 * KiB, 1))).toThrow(refusal('NOT_RESIDENT', '307200'));
  });

  it('refuses a context or a stream where options belong', async () => {
    const [first, second] = testContexts();
    const { cache } = await cacheOver([first, second]);
    const wanted = range(0, KiB);
    await cache.load(wanted);
    expect(() => cache.get(wanted, second as any)).toThrow(refusal('INVALID_ARGUMENT', 'options'));
    for (const options of [own(first.createStream()), { stream: first }, null] as any[]) {
      await expect(cache.acquire(wanted, options)).rejects.toEqual(refusal('INVALID_ARGUMENT'));
    }
  });

  it('keeps to the right memory while ranges come and go around those looked up', async () => {
    const { cache } = await simulatedCache();
    const all = Array.from({ length: 900 }, (_, i) => range(i * KiB, 300));
    const thirds = [0, 1, 2].map((third) => all.filter((_, i) => i % 3 === third));
    const first = new Map();
    for (const third of [0, 1, 2, 0, 1]) {
      await cache.load(thirds[third]);
      for (const wanted of thirds[third]) first.set(wanted, cache.get(wanted));
      const released = thirds[(third + 1) % 3];
      const again = released.filter((wanted) => first.delete(wanted)).map((one) => cache.get(one));
      cache.release(released);
      expect(again.filter(({ disposed }) => !disposed)).toEqual([]);
      expect(all.map(({ offset }) => cache.lookup(offset + 7, 9)?.address)).toEqual(
        all.map((wanted) => (first.has(wanted) ? first.get(wanted).address + 7n : undefined)),
      );
    }
  });

  it('prefers a device, or insists on one', async () => {
    const [first, second] = testContexts();
    const { cache, expectBytes } = await cacheOver([first, second]);
    const [both, one] = [range(0, KiB), range(8 * KiB, KiB)];
    await Promise.all([cache.load(both, first), cache.load([both, one], second)]);
    expect(cache.get(both).context).toBe(first);
    expect(cache.get(both, { prefer: second }).context).toBe(second);
    expect(cache.locate(one.offset, 8, { prefer: first })).toBe(second);
    expect(cache.lookup(one.offset, 8, { on: first })).toBeUndefined();
    await expectBytes(one);
    expect([cache.release(both, first), cache.release([both, one])]).toEqual([1, 2]);
    await expect(cache.load(both, testContexts()[0])).rejects.toEqual(refusal('INVALID_ARGUMENT'));
  });
});

describe('load', () => {
  it('merges nearby reads, yet aligns and releases each range on its own', async () => {
    const { cache, expectBytes, holds } = await cacheOver(testContexts());
    const [a, b, far] = [range(1, 3), range(10, 16), range(MiB - 5, 5)];
    expect(await cache.load([far, b, a, a])).toEqual({ bytes: 24, bytesRead: 30 });
    const [memory, { address }] = [cache.get(a), cache.get(b)];
    expect([memory.address % 256n, address % 256n]).toEqual([0n, 0n]);
    cache.release(a);
    expect([holds(a), cache.get(b).address]).toEqual([false, address]);
    await expect(memory.download()).rejects.toEqual(refusal('DISPOSED'));
    await expectBytes(b);
  });

  it('keeps a range until each load of it has been released', async () => {
    const { cache, expectBytes, holds } = await cacheOver(testContexts());
    const shared = range(0, KiB);
    await Promise.all([cache.load(shared), cache.load([shared, shared])]);
    expect(cache.release([shared, shared])).toBe(1);
    await expectBytes(shared);
    expect(cache.stats().pinnedBytes).toBe(KiB);
    expect([cache.release(shared), holds(shared), cache.release(shared)]).toEqual([1, false, 0]);
  });

  it('shares memory with a range that it lies aligned in, and outlives it', async () => {
    const { cache, expectBytes, holds } = await cacheOver(testContexts());
    const [outer, inner, crossing] = [range(7, 64 * KiB), range(519, 600), range(775, 900)];
    await cache.load([inner, outer]);
    expect(await cache.load(crossing)).toMatchObject({ bytesRead: 0 });
    const memory = cache.get(inner);
    expect(memory.address).toBe(cache.get(outer).address + 512n);
    cache.release(outer);
    expect([holds(outer), cache.stats().usedBytes]).toEqual([false, 1280]);
    cache.release(crossing);
    expect(cache.stats().usedBytes).toBe(768);
    await cache.load(range(100 * KiB, 60 * KiB));
    await expectBytes(inner, memory);
  });

  it('gives an overlapping range its own memory, and reads only what is new', async () => {
    const { cache, expectBytes } = await cacheOver(testContexts());
    const ranges = [
      range(100 * KiB, 100 * KiB),
      range(100 * KiB + 1, 50),
      range(50 * KiB, 200 * KiB),
    ];
    const results = await Promise.all([...ranges, ranges[0]].map((wanted) => cache.load(wanted)));
    expect(results.map(({ bytesRead }) => bytesRead)).toEqual([100 * KiB, 0, 100 * KiB, 0]);
    for (const wanted of ranges) {
      expect(cache.get(wanted).address % 256n).toBe(0n);
      await expectBytes(wanted);
    }
  });

  const windows = Array.from({ length: 200 }, (_, i) => range(i, KiB));
  it.each<[string, (cache) => Promise<unknown>]>([
    ['in one batch', (cache) => cache.load(windows)],
    ['at once', (cache) => Promise.all(windows.map((one) => cache.load(one)))],
    ['last first', (cache) => Promise.all(windows.toReversed().map((one) => cache.load(one)))],
  ])('takes one copy for each of many ranges that all overlap, %s', async (_, load) => {
    const { cache, driver, expectBytes } = await simulatedCache();
    let copies = 0;
    driver.onCall(({ name }) => name === 'cuMemcpyAsync' && copies++);
    await load(cache);
    expect([copies, cache.stats().bytesRead]).toEqual([199, KiB + 199]);
    for (const wanted of windows) await expectBytes(wanted);
    expect(new Set(windows.map((one) => cache.get(one).address % 256n))).toEqual(new Set([0n]));
    expect([cache.release(windows), cache.stats().usedBytes]).toEqual([200, 0]);
  });

  it('frees the memory of a released range as those inside it go, in any order', async () => {
    const { cache } = await simulatedCache();
    const inside = Array.from({ length: 101 }, (_, i) => range(((i * 37) % 101) * 256, 5000));
    await cache.load([range(0, MiB), ...inside]);
    for (let next: any = range(0, MiB); next; next = inside.pop()) {
      cache.release(next);
      const blocks = inside.flatMap(({ offset }) =>
        [...Array(20).keys()].map((i) => offset / 256 + i),
      );
      const bytes = 256 * new Set(blocks).size;
      expect(cache.stats()).toMatchObject({ usedBytes: bytes, pinnedBytes: bytes });
    }
  });

  it.each(['ordinary', 'pinned'])('loads from %s host memory', async (kind) => {
    const [context] = testContexts();
    const view = kind === 'pinned' ? own(context.allocPinned(u8, MiB)).view : new Uint8Array(MiB);
    view.set(seededBytes(MiB));
    const cache = own(new ModelCache(own(await openModel(view, { raw: true })), context));
    const ranges = Array.from({ length: 1500 }, (_, i) => range(i * 601, 300));
    expect(await cache.load(ranges)).toEqual({ bytes: 450_000, bytesRead: 450_000 });
    expect(await cache.get(ranges[1499]).download()).toEqual(
      view.slice(1499 * 601, 1499 * 601 + 300),
    );
  });

  it('refuses a model whose pinned memory has been freed', async () => {
    const [context] = testContexts();
    const pinned = context.allocPinned(u8, KiB);
    const cache = own(new ModelCache(own(await openModel(pinned.view, { raw: true })), context));
    pinned.dispose();
    await expect(cache.load(range(0, 8))).rejects.toEqual(refusal('DISPOSED', 'host memory'));
  });

  it('reports progress that rises to the total', async () => {
    const { cache } = await cacheOver(testContexts(), {}, 9 * MiB);
    const done: number[] = [];
    await cache.load(range(0, 9 * MiB), undefined, {
      onProgress: ({ bytesDone }) => done.push(bytesDone),
    });
    expect(done).toEqual(done.toSorted((a, b) => a - b));
    expect([done.length > 1, done.at(-1)]).toEqual([true, 9 * MiB]);
  });

  it('takes one allocation for a batch, and gives it back', async () => {
    const { cache, driver, memoryCalls } = await simulatedCache();
    const ranges = Array.from({ length: 2000 }, (_, i) => range(i * 500, 200));
    await cache.load(ranges);
    expect(driver.live().deviceBytes).toBe(2 * MiB);
    cache.release(ranges);
    expect([memoryCalls, driver.live().deviceBytes]).toEqual([['cuMemCreate', 'cuMemRelease'], 0]);
  });
});

describe('a batch that fails leaves the cache as it was', () => {
  const kept = range(0, KiB);
  const batch = [kept, range(MiB, 5 * MiB), range(7 * MiB, KiB)];
  const stop = () => {
    throw new Error('stop');
  };

  it.each<[string, (rig) => Promise<unknown>, object]>([
    [
      'a range past the end',
      ({ cache }) => cache.load([...batch, range(0, 8 * MiB + 1)]),
      refusal('OUT_OF_BOUNDS', '8388609'),
    ],
    [
      'a start past the end',
      ({ cache }) => cache.load(range(8 * MiB + 1, 16)),
      refusal('OUT_OF_BOUNDS'),
    ],
    [
      'a size that wraps',
      ({ cache }) => cache.load({ offset: 8 * MiB - 4, bytes: 2n ** 64n - 1n }),
      refusal('OUT_OF_BOUNDS', '18446744073709551615'),
    ],
    [
      'more than the device has',
      ({ cache }) => cache.load(range(0, 8 * MiB)),
      refusal('OUT_OF_MEMORY', '8388608', { needed: 8 * MiB, free: 8 * MiB - KiB }),
    ],
    [
      'more than is free',
      async ({ cache, context }) => {
        using _taken = context.allocPhysical(4 * MiB);
        await cache.load(batch);
      },
      refusal('OUT_OF_MEMORY'),
    ],
    [
      'a failed copy',
      ({ cache, driver }) => {
        driver.failNext('cuMemcpyHtoDAsync', 'CUDA_ERROR_INVALID_VALUE');
        return cache.load(batch);
      },
      refusal('DRIVER_ERROR'),
    ],
    [
      'a callback that throws',
      ({ cache }) => cache.load(batch, undefined, { onProgress: stop }),
      new Error('stop'),
    ],
    [
      'an abort part way',
      ({ cache }) => {
        const controller = new AbortController();
        return cache.load(batch, undefined, {
          signal: controller.signal,
          onProgress: () => controller.abort(),
        });
      },
      refusal('ABORTED'),
    ],
  ])('%s', async (_, fail, error) => {
    const rig = await simulatedCache({}, { memory: 8 * MiB }, 8 * MiB);
    await rig.cache.load(kept);
    const before = [rig.driver.live().deviceBytes, rig.cache.stats().usedBytes];
    await expect(fail(rig)).rejects.toEqual(error);
    expect([rig.driver.live().deviceBytes, rig.cache.stats().usedBytes]).toEqual(before);
    expect(batch.filter(rig.holds)).toEqual([kept]);
    await rig.cache.load(batch);
    for (const wanted of batch) await rig.expectBytes(wanted);
  });

  it('apart from what another caller awaits', async () => {
    const { cache, holds, expectBytes } = await cacheOver(testContexts(), {}, 8 * MiB);
    const controller = new AbortController();
    const aborted = cache.load(batch, undefined, {
      signal: controller.signal,
      onProgress: () => controller.abort(),
    });
    const other = cache.load(batch[2]);
    await expect(aborted).rejects.toEqual(refusal('ABORTED'));
    await other;
    expect(batch.filter(holds)).toEqual([batch[2]]);
    await expectBytes(batch[2]);
  });

  it('memory that is free a moment after the driver refused it fails nothing', async () => {
    const { cache, driver, expectBytes } = await simulatedCache({}, {}, 8 * MiB);
    driver.failNext('cuMemCreate', 'CUDA_ERROR_OUT_OF_MEMORY');
    await cache.load(batch);
    for (const wanted of batch) await expectBytes(wanted);
  });

  it('a driver that goes on refusing costs only the idle range whose place is needed', async () => {
    const { cache, driver, holds } = await simulatedCache({}, {}, 8 * MiB);
    const idle = [0, 1, 2, 3].map((at) => range(at * MiB, MiB));
    (await cache.acquire(idle)).dispose();
    for (let i = 0; i < 3; i++) driver.failNext('cuMemCreate', 'CUDA_ERROR_OUT_OF_MEMORY');
    await cache.load(range(4 * MiB, MiB));
    expect(idle.filter(holds)).toHaveLength(3);
  });

  it('disposal stops it, and returns all memory', async () => {
    const { cache, driver } = await simulatedCache({}, {}, 8 * MiB);
    const loading = cache.load(batch, undefined, { onProgress: () => cache.dispose() });
    await expect(loading).rejects.toEqual(refusal('DISPOSED'));
    await cache[Symbol.asyncDispose]();
    expect(driver.live().deviceBytes).toBe(0);
    expect(() => cache.lookup(0, 1)).toThrow(refusal('DISPOSED'));
  });
});
