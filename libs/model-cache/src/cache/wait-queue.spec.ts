import fc from 'fast-check';
import { getEventListeners } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { MemoryBudget } from '../index';
import { KiB, MiB, range, simulatedCache, staysPending } from '../testing/devices';
import { refusal } from '../testing/files';
import { ClaimSet } from './claim';
import { EndLog } from './end-log';
import { RangeClaim } from './range-claim';

const UNIT = 256;
/** A range of `size` units that overlaps no other with a different `id`. */
const block = (id: number, size = 1) => range(id * 8 * UNIT, size * UNIT);
const times = <T>(length: number, make: (i: number) => T) =>
  Array.from({ length }, (_, i) => make(i));
const cacheOf = (units: number) => simulatedCache({ budget: units * UNIT }, {}, 2 * MiB);

/** Asks for leases that will stay in the queue. */
function crowd(cache, wanted, options = {}) {
  for (const one of wanted) cache.acquire(one, options).catch(() => undefined);
}

// No sweep runs and no wait ends unless a test moves the clock.
beforeEach(() => jest.useFakeTimers({ doNotFake: ['setImmediate', 'nextTick', 'queueMicrotask'] }));
afterEach(() => {
  jest.restoreAllMocks();
  jest.useRealTimers();
});

/** Counts the visits to waiters and leases that some work makes. */
async function visitsIn(work: () => Promise<unknown>): Promise<number> {
  const spies = [
    jest.spyOn(RangeClaim.prototype, 'tryGrant'),
    jest.spyOn(RangeClaim.prototype, 'bytesNeeded'),
    jest.spyOn(RangeClaim.prototype, 'describe'),
    jest.spyOn(EndLog.prototype, 'lastBefore'),
    jest.spyOn(globalThis, 'setTimeout'),
  ];
  let visits = 0;
  const { filter } = ClaimSet.prototype;
  jest.spyOn(ClaimSet.prototype, 'filter').mockImplementation(function (this: ClaimSet, accepts) {
    visits += this.size;
    return filter.call(this, accepts);
  });
  await work();
  for (const { mock } of spies) visits += mock.calls.length;
  jest.restoreAllMocks();
  return visits;
}

describe('four times the waiters cost about four times as much', () => {
  const mixed = (i) => block(i, 1 + ((i * 5) % 8));
  it.each<[string, (count: number) => number, (i: number) => any]>([
    ['of one size', () => 8, block],
    ['of mixed sizes', () => 16, mixed],
    ['behind as many leases', (count) => count / 2, block],
    ['that share ranges', () => 8, (i) => [0, 1, 2].map((k) => block((i * (k + 3) + k) % 97))],
  ])('%s', async (_, units, wanted) => {
    const cost = async (count: number) => {
      const { cache } = await cacheOf(units(count));
      const use = async (i) => (await cache.acquire(wanted(i))).dispose();
      return visitsIn(() => Promise.all(times(count, use)));
    };
    expect((await cost(400)) / (await cost(100))).toBeLessThan(6);
  });

  it.each(['time out', 'are aborted', 'lose their cache'])('that %s together', async (end) => {
    const cost = async (count: number) => {
      const { cache } = await cacheOf(count);
      await Promise.all(times(count, (i) => cache.acquire(block(i))));
      const controller = new AbortController();
      const { signal } = controller;
      return visitsIn(async () => {
        const waits = times(count, (i) => cache.acquire(block(count + i), { signal }));
        const all = Promise.allSettled(waits);
        expect(getEventListeners(signal, 'abort')).toHaveLength(1);
        if (end === 'time out') jest.advanceTimersByTime(10_000);
        else if (end === 'are aborted') controller.abort();
        else cache.dispose();
        expect((await all).filter(({ status }) => status === 'rejected')).toHaveLength(count);
        expect(getEventListeners(signal, 'abort')).toHaveLength(0);
      });
    };
    expect((await cost(320)) / (await cost(80))).toBeLessThan(6);
  });
});

describe('behind many that do not fit', () => {
  const large = times(50, (i) => block(100 + i, 4));

  it('a small request and its twins get room as soon as it is free', async () => {
    const { cache } = await cacheOf(4);
    using _stays = await cache.acquire(block(0, 2));
    const lease = await cache.acquire(block(1, 2));
    crowd(cache, large);
    const first = cache.acquire(block(2, 2));
    crowd(cache, [block(3, 2)]);
    const twin = cache.acquire(block(2, 2));
    lease.dispose();
    await Promise.all([first, twin]);
  });

  it('a request that fits only by sharing gets room from a sweep', async () => {
    const { cache } = await cacheOf(5);
    using _stays = await cache.acquire(block(0, 4));
    const lease = await cache.acquire(block(1));
    crowd(cache, large);
    const sharer = cache.acquire([block(0, 4), block(2)]);
    lease.dispose();
    await jest.advanceTimersByTimeAsync(10);
    await sharer;
  });

  it('a load gets the room of work that has ended', async () => {
    const { cache, block: hold } = await cacheOf(4);
    const lease = await cache.acquire(block(0, 4));
    const latch = hold();
    lease.dispose();
    crowd(cache, large);
    const load = cache.load(block(1, 4));
    jest.useRealTimers();
    latch.release();
    await load;
  });
});

it('a large request gets priority among more leases than each release may visit', async () => {
  const { cache } = await cacheOf(100);
  const earlier = await Promise.all(times(3, (i) => cache.acquire(block(i))));
  const large = cache.acquire(range(MiB, 100 * UNIT));
  const overtakers = await Promise.all(times(97, (i) => cache.acquire(block(3 + i))));
  for (const lease of earlier) lease.dispose();
  await jest.advanceTimersByTimeAsync(10);
  expect(cache.tryAcquire(block(3))).toBeUndefined();
  for (const lease of overtakers) lease.dispose();
  await large;
});

describe('a wait lasts for its timeout', () => {
  it('from the last end of an earlier lease, whatever later leases and waiters do', async () => {
    const budget = new MemoryBudget(3 * KiB);
    const { context } = await simulatedCache();
    const reserve = (bytes, timeout?) => budget.reserve(bytes, context, { timeout });
    using _stays = await reserve(KiB);
    const ends = await reserve(KiB);
    const waits = [600, 1000, 1000].map((ms) => reserve(3 * KiB, ms).catch(() => Date.now()));
    const start = Date.now();
    await jest.advanceTimersByTimeAsync(300);
    ends.dispose();
    for (let i = 0; i < 20; i++) {
      const later = await reserve(KiB);
      await jest.advanceTimersByTimeAsync(100);
      later.dispose();
    }
    expect(await Promise.all(waits)).toEqual([900, 1300, 1300].map((ms) => start + ms));
  });

  it('however many fail before it', async () => {
    const { cache } = await cacheOf(100);
    await Promise.all(times(100, (i) => cache.acquire(block(i))));
    const waits = times(20, (i) => cache.acquire(block(100 + i)).catch((error) => error));
    await jest.advanceTimersByTimeAsync(10_000);
    expect(await staysPending(Promise.all(waits))).toBe(false);
    const error = await waits[19];
    expect([error, error.leases.length]).toEqual([refusal('OVER_BUDGET', 'and 92 more'), 64]);
  });

  it('and longer while an earlier lease is loading', async () => {
    const { cache, model } = await cacheOf(1);
    const { storage } = model;
    const transfer = storage.transfer.bind(storage);
    let arrive!: () => void;
    const arrival = new Promise<void>((resolve) => (arrive = resolve));
    storage.transfer = (...args) => arrival.then(() => transfer(...args));
    const [slow, next] = [cache.acquire(block(0)), cache.acquire(block(1))];
    await jest.advanceTimersByTimeAsync(35_000);
    arrive();
    (await slow).dispose();
    await next;
  });
});

it('no waiter that fits is left waiting, after any arrivals, releases and aborts', async () => {
  const step = fc.record({
    action: fc.constantFrom('ask', 'ask', 'ask', 'release', 'release', 'abort'),
    ids: fc.uniqueArray(fc.nat(23), { minLength: 1, maxLength: 3 }),
    pick: fc.nat(99),
  });
  const scripts = fc.array(step, { minLength: 150, maxLength: 150 });
  const sizeOf = (id) => 1 + (id % 4);
  for (const script of fc.sample(scripts, { seed: 1, numRuns: 4, unbiased: true })) {
    const budget = new MemoryBudget(14 * UNIT);
    const { cache, context } = await simulatedCache({ budget });
    const requests = new Set<any>();
    const those = (isHeld) => [...requests].filter(({ lease }) => !!lease === isHeld);
    for (const { action, ids, pick } of script) {
      if (action === 'ask') {
        const request: any = { ids, controller: new AbortController() };
        const options = { signal: request.controller.signal, timeout: Infinity };
        const wanted = ids.map((id) => block(id, sizeOf(id)));
        requests.add(request);
        cache.acquire(wanted, options).then(
          (lease) => (request.lease = lease),
          () => undefined,
        );
      } else {
        const choices = those(action === 'release');
        const chosen = choices[pick % choices.length];
        requests.delete(chosen);
        chosen?.lease?.dispose();
        chosen?.controller.abort();
      }
      // Every sweep ends, and priority runs out of patience.
      do {
        await jest.runAllTimersAsync();
        await nextTurn();
      } while (those(false).length > budget.stats(context).waiting || jest.getTimerCount() > 0);
      const held = those(true).flatMap(({ ids }) => ids);
      const fits = ({ ids }) =>
        [...new Set([...held, ...ids])].reduce((sum, id) => sum + sizeOf(id), 0) <= 14;
      expect(those(false).filter(fits)).toEqual([]);
    }
  }
});
