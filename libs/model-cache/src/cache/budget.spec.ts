import { u8 } from '@warpline/cuda-core';
import { ModelCache } from '../index';
import {
  cacheOver,
  KiB,
  MiB,
  own,
  range,
  simulatedCache,
  staysPending,
  testContexts,
} from '../testing/devices';
import { refusal } from '../testing/files';

/** A range of `size` KiB that overlaps no other with a different `id`. */
const block = (id: number, size = 1) => range(id * 16 * KiB, size * KiB);
const [a, b, c, d] = [0, 1, 2, 3].map((id) => block(id));
const use = async (cache, ranges) => (await cache.acquire(ranges)).dispose();

it('names the budget as it was given, and the part of it that padded ranges can use', async () => {
  const { cache } = await simulatedCache({ budget: 1000 });
  await expect(cache.load(range(0, 900))).rejects.toEqual(
    refusal('OVER_BUDGET', 'its budget is 1000', { needed: 1024, free: 768 }),
  );
});

describe('eviction', () => {
  it('takes the least recently used, with no driver call, and counts', async () => {
    const { cache, holds, memoryCalls, expectBytes } = await simulatedCache({ budget: 3 * KiB });
    for (const wanted of [a, b, c, a]) await use(cache, wanted);
    const [ofB] = [cache.get(b), cache.get(c), cache.get(a)];
    await use(cache, d);
    expect([a, b, c, d].filter(holds)).toEqual([a, c, d]);
    expect(() => ofB.address).toThrow(refusal('DISPOSED'));
    await use(cache, block(4, 3));
    expect(memoryCalls).toEqual(['cuMemAlloc']);
    expect(cache.stats()).toMatchObject({
      hits: 4,
      misses: 5,
      evictions: 4,
      reservedBytes: 3 * KiB,
    });
    await expectBytes(block(4, 3));
  });

  it('counts lookups as uses again once a range is no longer pinned', async () => {
    const { cache, holds } = await simulatedCache({ budget: 3 * KiB });
    await cache.load(a);
    cache.get(a);
    {
      using _lease = await cache.acquire(a);
      cache.release(a);
      await use(cache, a);
    }
    for (const wanted of [b, c]) await use(cache, wanted);
    cache.get(a);
    await use(cache, d);
    expect([a, b, c, d].filter(holds)).toEqual([a, c, d]);
  });

  it('spares an old range whose memory would not help', async () => {
    const { cache, holds } = await cacheOver(testContexts(), { budget: 4 * KiB });
    for (const wanted of [a, b, c, d]) await use(cache, wanted);
    using _lease = await cache.acquire(b);
    await use(cache, block(4, 2));
    expect([a, b, c, d].filter(holds)).toEqual([a, b]);
  });

  it('streams layers of uneven sizes with prefetch', async () => {
    const { cache, expectBytes } = await cacheOver(testContexts(), { budget: 40 * KiB });
    const layers = Array.from({ length: 20 }, (_, i) => [
      block(2 * i, 1 + (i % 7)),
      block(2 * i + 1, 5),
    ]);
    for (const [i, layer] of [...layers, ...layers].entries()) {
      using lease = await cache.acquire(layer);
      void cache.prefetch(layers[(i + 1) % layers.length]);
      for (const wanted of layer) await expectBytes(wanted, lease.get(wanted));
    }
    expect(cache.stats()).toMatchObject({ misses: 2, hits: 78, reservedBytes: 40 * KiB });
  });

  it('uses the device as its limit when there is no budget', async () => {
    const { cache, expectBytes } = await simulatedCache({}, { memory: 8 * MiB }, 24 * MiB);
    for (const wanted of [0, 3, 6, 9]
      .map((at) => range(at * MiB, 3 * MiB))
      .concat(range(12 * MiB, 7 * MiB))) {
      using lease = await cache.acquire(wanted);
      await expectBytes(wanted, lease.get(wanted));
    }
    expect(cache.stats().evictions).toBe(4);
  });
});

describe('fragmentation does not stop a batch that fits', () => {
  it('when its own hit lies in the middle', async () => {
    const { cache, expectBytes } = await cacheOver(testContexts(), { budget: 3 * KiB });
    for (const wanted of [a, b, c]) await use(cache, wanted);
    using lease = await cache.acquire([b, block(4, 2)]);
    for (const wanted of [b, block(4, 2)]) await expectBytes(wanted, lease.get(wanted));
  });

  it('when the budget has come back in pieces', async () => {
    const { cache } = await cacheOver(testContexts(), { budget: 4 * KiB });
    await cache.load(block(5, 2));
    await use(cache, a);
    cache.release(block(5, 2));
    await use(cache, block(6, 4));
    expect(cache.stats().reservedBytes).toBe(4 * KiB);
  });

  it('when a small pin lies inside a large idle range', async () => {
    const { cache, expectBytes } = await cacheOver(testContexts(), { budget: 4 * KiB });
    await use(cache, block(0, 4));
    await cache.load(a);
    await use(cache, block(1, 3));
    await expectBytes(a);
  });
});

describe('waiting', () => {
  it('a lease in the middle of the budget delays a large range, and a pin there refuses it', async () => {
    const { cache } = await cacheOver(testContexts(), { budget: 3 * KiB });
    for (const wanted of [a, b, c]) await use(cache, wanted);
    const middle = await cache.acquire(b);
    const large = cache.acquire(block(4, 2));
    expect(await staysPending(large)).toBe(true);
    await cache.load(b);
    middle.dispose();
    await expect(large).rejects.toEqual(refusal('OVER_BUDGET', 'no gap large enough'));
  });

  it('acquires take turns, and one that is aborted gives up its place', async () => {
    const { cache } = await cacheOver(testContexts(), { budget: 2 * KiB });
    const first = await cache.acquire(a);
    const controller = new AbortController();
    const large = cache.acquire(block(5, 2), { signal: controller.signal });
    const [small, last] = [cache.acquire(b), cache.acquire(c)];
    expect(await staysPending(Promise.race([large, small]))).toBe(true);
    await use(cache, a);
    controller.abort();
    await expect(large).rejects.toEqual(refusal('ABORTED'));
    using _second = await small;
    expect(await staysPending(last)).toBe(true);
    first.dispose();
    (await last).dispose();
  });

  it('what could never fit fails at once, counting padding and pins', async () => {
    const { cache, holds } = await cacheOver(testContexts(), { budget: 3 * KiB + 100 });
    await cache.load(a);
    using _lease = await cache.acquire(b);
    const waiting = cache.acquire(block(5, 2));
    await expect(cache.acquire([range(MiB / 2, 2 * KiB - 1), range(MiB - 1, 1)])).rejects.toEqual(
      refusal('OVER_BUDGET', /2304.*2048/, { needed: 2304, free: 2048, device: 0 }),
    );
    await expect(cache.load(block(6, 2))).rejects.toEqual(
      refusal('OVER_BUDGET', 'leases', { free: KiB }),
    );
    await Promise.all([cache.load(c), expect(waiting).rejects.toEqual(refusal('OVER_BUDGET'))]);
    expect([a, b, c].filter(holds)).toEqual([a, b, c]);
  });

  it.each<[string, (rig) => Promise<() => void>]>([
    [
      'a kernel on the stream of a released lease',
      async ({ cache, context, block }) => {
        const stream = own(context.createStream());
        using _lease = await cache.acquire(a, { stream });
        return block(stream).release;
      },
    ],
    [
      'a kernel on a stream that was disposed first',
      async ({ cache, context, block }) => {
        using stream = context.createStream();
        const lease = await cache.acquire(a, { stream });
        const latch = block(stream);
        stream.dispose();
        lease.dispose();
        return latch.release;
      },
    ],
    [
      'a kernel on a stream named after one that cannot reach the memory',
      async ({ cache, context, block }) => {
        const stranger = own(context.device.createContext());
        const stream = [stranger.stream, context.stream];
        using _lease = await cache.acquire(a, { stream, context });
        return block().release;
      },
    ],
    [
      'work on another stream that was given the memory',
      async ({ cache, context, block }) => {
        const stream = own(context.createStream());
        const out = own(context.alloc(u8, KiB));
        using lease = await cache.acquire(a);
        const latch = block(stream);
        out.copyFrom(lease.get(a), { stream });
        return latch.release;
      },
    ],
    [
      'work that was given memory from a lookup',
      async ({ cache, context, block }) => {
        const out = own(context.alloc(u8, KiB));
        await use(cache, a);
        const latch = block();
        out.copyFrom(cache.get(a));
        return latch.release;
      },
    ],
    [
      'a lease on a released range that outlived the one around it',
      async ({ cache }) => {
        const inner = range(256, 256);
        await cache.load([a, inner]);
        cache.release(a);
        const lease = await cache.acquire(inner);
        cache.release(inner);
        expect(cache.stats().pinnedBytes).toBe(0);
        return () => lease.dispose();
      },
    ],
    [
      'a graph that captured a released lease',
      async ({ cache, context }) => {
        const out = own(context.alloc(u8, KiB));
        using lease = await cache.acquire(a);
        const graph = context.stream.capture(() => out.copyFrom(lease.get(a)));
        return () => graph.dispose();
      },
    ],
  ])('memory is not reused before the end of %s', async (_, occupy) => {
    const rig = await simulatedCache({ budget: KiB });
    const finish = await occupy(rig);
    const next = rig.cache.acquire(b);
    expect(await staysPending(next)).toBe(true);
    finish();
    using lease = await next;
    await rig.expectBytes(b, lease.get(b));
    expect(rig.driver.blockedCalls).toEqual([]);
  });
});

describe('leases', () => {
  it('give only what they hold, and only until disposed', async () => {
    const { cache, holds, expectBytes } = await cacheOver(testContexts());
    await cache.load(a);
    const lease = await cache.acquire(a);
    const memory = lease.get(range(3, 9));
    cache.release(a);
    await expectBytes(range(3, 9), memory);
    expect(() => lease.get(b)).toThrow(refusal('NOT_RESIDENT'));
    await lease[Symbol.asyncDispose]();
    expect([memory.disposed, holds(a)]).toEqual([true, false]);
    expect(() => lease.get(a)).toThrow(refusal('DISPOSED'));
  });

  it('go to the device of their stream, within its own budget', async () => {
    const contexts = testContexts();
    const { cache, model } = await cacheOver(contexts, { budget: [0, KiB] });
    using lease = await cache.acquire(a, { stream: contexts[1].stream });
    expect(lease.get(a).context).toBe(contexts[1]);
    await expect(cache.acquire(a)).rejects.toEqual(refusal('OVER_BUDGET'));
    for (const budget of [[1], -1, NaN, '2GB'] as any[]) {
      expect(() => new ModelCache(model, contexts, { budget })).toThrow(
        refusal('INVALID_ARGUMENT'),
      );
    }
  });
});

describe('prefetch', () => {
  it('loads while a kernel runs, and is dropped rather than wait or undo an earlier one', async () => {
    const { cache, block: hold, holds } = await simulatedCache({ budget: 2 * KiB });
    using _lease = await cache.acquire(a);
    hold();
    expect([await cache.prefetch(b), await cache.prefetch(c)]).toEqual([true, false]);
    expect([a, b, c].filter(holds)).toEqual([a, b]);
    expect(cache.stats()).toMatchObject({ prefetches: 1, prefetchesDropped: 1 });
    expect(() => cache.prefetch(range(MiB, 1))).toThrow(refusal('OUT_OF_BOUNDS'));
  });
});
