import { u8 } from '@warpline/cuda-core';
import { setImmediate as nextTurn } from 'node:timers/promises';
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
    expect(memoryCalls).toEqual(['cuMemCreate']);
    expect(cache.stats()).toMatchObject({
      hits: 4,
      misses: 5,
      evictions: 4,
      usedBytes: 3 * KiB,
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

  it('keeps what is used again through a scan of any length', async () => {
    const { cache, holds } = await cacheOver(testContexts(), { budget: 4 * KiB });
    for (const wanted of [a, b, c, a, b, c]) await use(cache, wanted);
    for (let id = 4; id < 64; id++) {
      if (id % 2) await cache.prefetch(block(id));
      await use(cache, block(id));
    }
    expect([a, b, c].filter(holds)).toEqual([a, b, c]);
  });

  it('lets a new working set displace an old one', async () => {
    const { cache, holds } = await cacheOver(testContexts(), { budget: 4 * KiB });
    const next = [4, 5, 6].map((id) => block(id));
    for (const wanted of [a, b, c, a, b, c, ...next, ...next, ...next]) await use(cache, wanted);
    expect(next.filter(holds)).toEqual(next);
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
    expect(cache.stats()).toMatchObject({ misses: 2, hits: 78 });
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
    expect(cache.stats().usedBytes).toBe(4 * KiB);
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
  it('a request that fits overtakes, until only overtakers are in the way', async () => {
    const { cache } = await cacheOver(testContexts(), { budget: 3 * KiB });
    await cache.load(d);
    const first = await cache.acquire(a);
    const large = cache.acquire(block(5, 2));
    const overtaker = await cache.acquire(b);
    first.dispose();
    expect([cache.tryAcquire(b), await cache.prefetch(c)]).toEqual([undefined, false]);
    await use(cache, d);
    const later = cache.acquire(b);
    expect(await staysPending(large)).toBe(true);
    overtaker.dispose();
    (await large).dispose();
    (await later).dispose();
  });

  it('an overtaker that needs many more leases to finish gets them', async () => {
    const { cache } = await cacheOver(testContexts(), { budget: 2 * KiB });
    const first = await cache.acquire(a);
    const large = cache.acquire(block(5, 2));
    const overtaker = await cache.acquire(b);
    first.dispose();
    await use(cache, c);
    for (let i = 0; i < 3; i++) cache.tryAcquire(c).dispose();
    overtaker.dispose();
    (await large).dispose();
  });

  it('a stream of overlapping small leases does not starve a large one', async () => {
    const { cache } = await cacheOver(testContexts(), { budget: 4 * KiB });
    let served = false;
    const client = async (wanted) => {
      while (!served) {
        using _lease = await cache.acquire(wanted);
        await nextTurn();
      }
    };
    const clients = [a, a, b].map(client);
    await use(cache, block(5, 4));
    served = true;
    await Promise.all(clients);
    expect(cache.stats().evictions).toBeGreaterThan(0);
  });

  it('one that is aborted gives up its place', async () => {
    const { cache } = await cacheOver(testContexts(), { budget: KiB });
    const first = await cache.acquire(a);
    const controller = new AbortController();
    const [aborted, next] = [cache.acquire(b, { signal: controller.signal }), cache.acquire(c)];
    controller.abort();
    await expect(aborted).rejects.toEqual(refusal('ABORTED'));
    first.dispose();
    (await next).dispose();
  });

  it('fails without progress, naming the leases and graphs in its way', async () => {
    const { cache, context } = await simulatedCache({ budget: 2 * KiB });
    using _own = await cache.acquire(a, { label: 'request 7' });
    const out = own(context.alloc(u8, KiB));
    const captured = await cache.acquire(b);
    using _graph = context.stream.capture(() => out.copyFrom(captured.get(b)));
    captured.dispose();
    await expect(cache.acquire(c, { timeout: 5 })).rejects.toEqual(
      refusal('OVER_BUDGET', /waited 5 ms.*"request 7": 1024 bytes at 0.*graph/, {
        needed: KiB,
        free: 0,
        leases: [expect.any(String), expect.any(String)],
      }),
    );
    await expect(cache.acquire(c, { timeout: NaN })).rejects.toEqual(refusal('INVALID_ARGUMENT'));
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

describe.each([
  ['a graph', (context, memory, out) => context.stream.capture(() => out.copyFrom(memory))],
  [
    'a borrower',
    async (context, memory) => {
      using loan = await memory.share();
      return context.openShared(u8, loan.handle);
    },
  ],
])('disposal waits for queued work but not for %s', (keeper, keep) => {
  const ways = keeper === 'a graph' ? ['load', 'acquire', 'hold'] : ['load', 'acquire'];
  it.each(ways)('that keeps memory from %s', async (way) => {
    const { cache, context, block, data, driver } = await simulatedCache({ hostBudget: MiB });
    const out = own(context.alloc(u8, KiB));
    const stream = context.createStream();
    const lease = await (way === 'load' ? cache.load(a) : cache[way](a, { stream }));
    const owners = way === 'load' ? [cache] : [lease, cache];
    const kept = await keep(context, owners[0].get(a), out);
    const latch = block(stream);
    if (way === 'load') out.copyFrom(cache.get(a), { stream });
    stream.dispose();
    const disposals = owners.map((owner) => owner[Symbol.asyncDispose]());
    expect(await staysPending(Promise.race(disposals))).toBe(true);
    latch.release();
    await Promise.all(disposals);

    out.fill(0);
    if (keeper === 'a graph') kept.replay();
    else out.copyFrom(kept);
    expect(Buffer.from(await out.download())).toEqual(data.subarray(0, KiB));
    kept.dispose();
    await out[Symbol.asyncDispose]();
    while (driver.live().deviceBytes > 0) await nextTurn();
    await context[Symbol.asyncDispose]();
    while (driver.live().registeredBytes > 0) await nextTurn();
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

  it('are had at once for resident ranges, and not at all for others', async () => {
    const { cache, expectBytes, holds } = await cacheOver(testContexts(), { budget: 2 * KiB });
    const loading = use(cache, [a, b]);
    expect(cache.tryAcquire(a)).toBeUndefined();
    await loading;
    expect([cache.tryAcquire([a, c]), holds(c)]).toEqual([undefined, false]);
    const part = range(256, 100);
    using lease = cache.tryAcquire([a, part, a, range(5, 0)]);
    await use(cache, c);
    await use(cache, d);
    for (const wanted of [a, part]) await expectBytes(wanted, lease.get(wanted));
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
  it('lets a miss go first, even one that it was going to load', async () => {
    const { cache } = await cacheOver(testContexts());
    const ahead = Array.from({ length: 20 }, (_, id) => block(id));
    const prefetches = ahead.map((wanted) => cache.prefetch(wanted));
    await use(cache, [ahead[19], block(30)]);
    expect(cache.stats().prefetches).toBeLessThanOrEqual(2);
    expect(await Promise.all(prefetches)).not.toContain(false);
    expect(cache.stats().bytesRead).toBe(21 * KiB);
  });

  it('gives up its room to a miss', async () => {
    const { cache, holds } = await cacheOver(testContexts(), { budget: KiB });
    const prefetch = cache.prefetch(a);
    await use(cache, b);
    expect([await prefetch, holds(b), cache.stats().bytesRead]).toEqual([false, true, KiB]);
  });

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
