import { u8 } from '@warpline/cuda-core';
import fc from 'fast-check';
import { truncateSync } from 'node:fs';
import { MemoryBudget, ModelCache, openModel } from '../index';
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
import { seededBytes } from '../testing/model-writers';

const use = async (cache, ranges) => (await cache.acquire(ranges)).dispose();

describe('the host tier', () => {
  const [a, b] = [range(3, 300 * KiB), range(600 * KiB + 1, 300 * KiB)];

  it("returns evicted ranges with no read, and as the model's file has them", async () => {
    const options = { budget: 300 * KiB, hostBudget: MiB };
    const { cache, expectBytes } = await cacheOver(testContexts(), options);
    {
      using lease = await cache.acquire(a);
      lease.get(a).fill(0);
    }
    await use(cache, b);
    await cache.stage([]);
    for (const wanted of [a, b]) {
      using lease = await cache.acquire(wanted);
      await expectBytes(wanted, lease.get(wanted));
    }
    expect(cache.stats()).toMatchObject({ bytesRead: 600 * KiB, bytesFromHost: 600 * KiB });
  });

  it('reports its part of a load as progress, before the part from the file', async () => {
    const { cache } = await cacheOver(testContexts(), { hostBudget: MiB });
    await cache.stage(a);
    const seen = new Set();
    await cache.load([a, b], undefined, { onProgress: ({ bytesDone }) => seen.add(bytesDone) });
    expect([...seen]).toEqual([a.bytes, a.bytes + b.bytes]);
  });

  it('reads only what it lacks', async () => {
    const { cache, expectBytes } = await cacheOver(testContexts(), { hostBudget: MiB });
    await cache.stage([range(64 * KiB, 128 * KiB), range(MiB - 1, 1)]);
    expect(await cache.load(range(1, MiB - 1))).toMatchObject({ bytesRead: 896 * KiB - 2 });
    await expectBytes(range(1, MiB - 1));
  });

  it('keeps near its budget while caches come and go on a device that is never idle', async () => {
    const budget = new MemoryBudget(Infinity, { hostBudget: MiB });
    const { model, context, driver, block } = await simulatedCache();
    block(own(context.createStream()));
    for (let i = 0; i < 4; i++) {
      await using cache = new ModelCache(model, context, { budget });
      await cache.stage(range(0, MiB));
    }
    expect(driver.live().registeredBytes).toBe(1.25 * MiB);
  });

  it('is shared within its bound, outlives a context, and is freed with the last cache', async () => {
    const budget = new MemoryBudget(Infinity, { hostBudget: 400 * KiB });
    const first = await simulatedCache({ budget });
    const context = own(first.context.device.createContext());
    const model = own(await openModel(seededBytes(MiB, 1), { raw: true }));
    const second = new ModelCache(model, context, { budget });
    await second.stage(range(0, MiB));
    await first.cache.stage(a);
    expect(budget.stats(context).hostBytes).toBe(400 * KiB);
    expect([first.cache.stats().hostBytes, second.stats().hostBytes]).toEqual([300 * KiB, 0]);
    await second[Symbol.asyncDispose]();
    await context[Symbol.asyncDispose]();
    expect(await first.cache.load(a)).toMatchObject({ bytesRead: 0 });
    await first.expectBytes(a);
    await first.cache[Symbol.asyncDispose]();
    expect(budget.stats(first.context).hostBytes).toBe(0);
  });
});

describe('ranges held in the host tier', () => {
  const [a, b] = [range(3, 300 * KiB + 1), range(600 * KiB + 1, 300 * KiB)];

  it('are aligned and padded, and every context reads them by address', async () => {
    const contexts = testContexts();
    const { cache, expectBytes } = await cacheOver(contexts, { hostBudget: MiB });
    using held = await cache.hold([b, a, range(0, 0)]);
    expect([held.bytesRead, held.get(range(0, 0)).bytes]).toEqual([a.bytes + b.bytes, 0]);
    for (const [i, wanted] of [a, b].entries()) {
      const { address, kind } = held.get(wanted);
      expect([kind, address % 256n]).toEqual(['pinned', 0n]);
      using padded = contexts[i].wrap(u8, address, Math.ceil(wanted.bytes / 256) * 256);
      using copy = contexts[i].alloc(u8, padded.bytes);
      copy.copyFrom(padded);
      await expectBytes(wanted, copy.slice(0, wanted.bytes));
    }
    const part = range(1000, 77);
    await expectBytes(part, held.get(part));
    expect(await cache.load([part, b])).toMatchObject({ bytesRead: 0 });
    await expectBytes(b);
  });

  it('are refused at once beside other leases, which are named, and leave nothing', async () => {
    const { cache } = await cacheOver(testContexts(), { hostBudget: 500 * KiB });
    const held = await cache.hold(a, { label: 'experts' });
    await expect(cache.hold(b)).rejects.toEqual(refusal('OVER_BUDGET', '"experts"'));
    (await cache.hold(a)).dispose();
    held.dispose();
    expect(() => held.get(a)).toThrow(refusal('DISPOSED'));
    await expect(cache.hold([a, b])).rejects.toMatchObject({
      needed: 600 * KiB + 256,
      free: 500 * KiB,
    });
    using again = await cache.hold(a);
    expect(again.bytesRead).toBe(0);
    const { cache: plain } = await cacheOver(testContexts());
    await expect(plain.hold(a)).rejects.toEqual(refusal('INVALID_STATE', 'hostBudget'));
  });

  it('stay until queued work has ended, which the next waits for, but not for ever', async () => {
    const { cache, block, expectBytes } = await simulatedCache({ hostBudget: 400 * KiB });
    const held = await cache.hold(a);
    const latch = block();
    held.dispose();
    await expect(cache.hold(b, { timeout: 1 })).rejects.toEqual(
      refusal('OVER_BUDGET', 'Queued work'),
    );
    const waiting = cache.hold(b);
    expect(await staysPending(waiting)).toBe(true);
    latch.release();
    using next = await waiting;
    await expectBytes(b, next.get(b));
  });

  it('wait for the first work that makes room, not for all of it', async () => {
    const { cache, context, block } = await simulatedCache({ hostBudget: 8 * KiB });
    const latches: any[] = [];
    for (const offset of [0, 4 * KiB]) {
      const stream = own(context.createStream());
      using _held = await cache.hold(range(offset, 4 * KiB), { stream });
      latches.push(block(stream));
    }
    const waiting = cache.hold(range(8 * KiB, 4 * KiB));
    latches[1].release();
    expect((await waiting).bytesRead).toBe(4 * KiB);
  });

  it('keep only their own part of a range that was staged', async () => {
    const { cache, expectBytes } = await simulatedCache({ hostBudget: 10 * KiB });
    await cache.stage(range(0, 8 * KiB));
    const [part, other] = [range(KiB, 1000), range(16 * KiB, 4 * KiB)];
    const leases = [await cache.hold(part), await cache.hold(other)];
    expect(leases.map(({ bytesRead }) => bytesRead)).toEqual([0, 4 * KiB]);
    await expectBytes(part, leases[0].get(part));
    await expectBytes(other, leases[1].get(other));
  });

  it('give the host back its memory when it refuses more', async () => {
    const { cache, driver } = await simulatedCache({ hostBudget: 16 * MiB }, {}, 4 * MiB);
    await cache.stage(range(0, MiB));
    driver.failNext('cuMemHostRegister', 2);
    await expect(cache.hold(range(MiB, 3 * MiB))).rejects.toEqual(refusal('OUT_OF_MEMORY'));
    expect([cache.stats().hostBytes, driver.live().registeredBytes]).toEqual([0, 0]);
  });

  it('may fill the whole budget, however its memory was cut before', async () => {
    const { cache, expectBytes } = await cacheOver(
      testContexts(),
      { hostBudget: 6 * MiB },
      7 * MiB,
    );
    for (let i = 0; i < 6; i++) await cache.stage(range(i * MiB, MiB));
    const whole = range(1, 6 * MiB);
    using held = await cache.hold(whole);
    await expectBytes(whole, held.get(whole));
  });

  it('wait for an idle device only to keep near the budget', async () => {
    const { cache, context, block } = await simulatedCache({ hostBudget: 8 * MiB }, {}, 9 * MiB);
    (await cache.hold(range(0, MiB))).dispose();
    const latch = block(own(context.createStream()));
    (await cache.hold(range(1, 7.5 * MiB))).dispose();
    const whole = range(2, 8 * MiB);
    await expect(cache.hold(whole, { timeout: 1 })).rejects.toEqual(refusal('OVER_BUDGET', 'idle'));
    latch.release();
    (await cache.hold(whole)).dispose();
  });

  it('fail by name when the driver will not pin them, or the file has changed', async () => {
    const { cache, driver, path } = await simulatedCache({ hostBudget: MiB });
    driver.failNext('cuMemHostRegister', 2);
    await expect(cache.hold(a)).rejects.toEqual(refusal('OUT_OF_MEMORY', 'pin no more'));
    (await cache.hold(a)).dispose();
    truncateSync(path, 700 * KiB);
    await expect(cache.hold(b)).rejects.toEqual(refusal('FILE_CHANGED'));
    expect(cache.stats().hostBytes).toBe(300 * KiB + 256);
  });

  it('are read by the second of two requests when the first is aborted', async () => {
    const { cache, expectBytes } = await cacheOver(testContexts(), { hostBudget: MiB });
    const abort = new AbortController();
    const [first, second] = [cache.hold(a, { signal: abort.signal }), cache.hold(a)];
    await Promise.resolve();
    abort.abort();
    await expect(first).rejects.toEqual(refusal('ABORTED'));
    using held = await second;
    await expectBytes(a, held.get(a));
  });

  it('end with their cache, which stops those that are loading', async () => {
    const { cache, driver, context } = await simulatedCache({ hostBudget: MiB });
    const held = await cache.hold(a);
    const loading = expect(cache.hold(b)).rejects.toEqual(refusal('DISPOSED'));
    await Promise.all([cache[Symbol.asyncDispose](), loading]);
    await context.synchronize();
    expect([held.disposed, driver.live().registeredBytes]).toEqual([true, 0]);
  });

  it('keep their bytes, within the budget, through any mix of requests', async () => {
    const someRange = fc.tuple(fc.nat(200), fc.integer({ min: 1, max: 40_000 }));
    const step = fc.tuple(
      fc.constantFrom('hold', 'hold', 'stage', 'acquire', 'dispose'),
      fc.nat(1),
      fc.array(
        someRange.map(([at, bytes]) => range(at * 640, bytes)),
        { maxLength: 3 },
      ),
    );
    const contexts = testContexts();
    const property = fc.asyncProperty(
      fc.array(step, { minLength: 15, maxLength: 30 }),
      async (steps) => {
        const budget = new MemoryBudget(300_000, { hostBudget: 150_000 });
        const rigs = [];
        for (const i of [0, 1]) rigs.push(await cacheOver([contexts[i]], { budget }, 170_000 + i));
        const leases = [];
        const check = async ({ lease, ranges, rig }) => {
          for (const wanted of ranges) await rig.expectBytes(wanted, lease.get(wanted));
          lease.dispose();
        };
        for (const [method, which, ranges] of steps) {
          const rig = rigs[which];
          if (method === 'dispose') await (leases.length > 0 && check(leases.shift()));
          else if (method === 'stage') void rig.cache.stage(ranges);
          else if (method === 'acquire')
            await check({ lease: await rig.cache.acquire(ranges), ranges, rig });
          else {
            await rig.cache.hold(ranges).then(
              (lease) => leases.push({ lease, ranges, rig }),
              (error) => expect([error.code, leases.length > 0]).toEqual(['OVER_BUDGET', true]),
            );
          }
          expect(budget.stats(contexts[0]).hostBytes).toBeLessThanOrEqual(150_000);
        }
        for (const lease of leases) await check(lease);
        for (const { cache } of rigs) await cache[Symbol.asyncDispose]();
        expect(budget.stats(contexts[0]).hostBytes).toBe(0);
      },
    );
    await fc.assert(property, { seed: 15, numRuns: 10, endOnFailure: true });
  });
});
