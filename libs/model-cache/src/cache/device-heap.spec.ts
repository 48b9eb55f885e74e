import fc from 'fast-check';
import { cacheOver, KiB, MiB, range, simulatedCache, testContexts } from '../testing/devices';

const PAGE = 2 * MiB;
const sizeOf = (ranges) => ranges.reduce((sum, { bytes }) => sum + bytes, 0);

it.each([
  ['far smaller than a page', KiB],
  ['of many pages', 200 * KiB],
])('whatever fits beside pins and leases is granted, in a budget %s', async (_, unit) => {
  const budget = 60 * unit;
  const { cache, expectBytes } = await cacheOver(testContexts(), { budget }, 160 * unit);
  let end = 0;
  const ranges = [1, 2, 3, 5, 8, 13, 21, 34, 45, 1, 7, 20].map((units) =>
    range((end += units * unit) - units * unit, units * unit),
  );
  const step = fc.tuple(fc.constantFrom(...ranges), fc.constantFrom('load', 'acquire', 'pass'));
  const held = new Map();
  for (const [wanted, how] of fc.sample(step, { seed: 3, numRuns: 120 })) {
    // Letting go of the oldest until it only just fits leaves the others scattered.
    for (const [other, { memory, address, letGo }] of held) {
      if (other !== wanted && sizeOf([...held.keys(), wanted]) <= budget) continue;
      expect(memory.address).toBe(address);
      await expectBytes(range(other.offset + other.bytes - 64, 64), memory.slice(other.bytes - 64));
      await letGo();
      held.delete(other);
    }
    const lease = how === 'load' ? undefined : await cache.acquire(wanted, { timeout: 0 });
    if (!lease) await cache.load(wanted);
    const memory = (lease ?? cache).get(wanted);
    const letGo = () => (lease ? lease[Symbol.asyncDispose]() : cache.release(wanted));
    if (how === 'pass') await letGo();
    else held.set(wanted, { memory, address: memory.address, letGo });
    const { usedBytes, reservedBytes } = cache.stats();
    expect(usedBytes).toBeLessThanOrEqual(budget);
    expect(reservedBytes).toBeLessThanOrEqual(budget + 2 * PAGE * (held.size + 1));
  }
});

it('evicts whole blocks, not the whole cache, when small ranges keep a large one out', async () => {
  const budget = 16 * MiB;
  const { cache, holds } = await simulatedCache({ budget }, {}, 24 * MiB);
  const small = Array.from({ length: 256 }, (_, i) => range(i * 64 * KiB, 64 * KiB));
  (await cache.acquire(small)).dispose();
  for (const i of small.keys()) cache.tryAcquire(small[(i * 37) % 256]).dispose();
  (await cache.acquire(range(16 * MiB, 6 * MiB))).dispose();
  expect(cache.stats().reservedBytes).toBeLessThanOrEqual(budget + 2 * PAGE);
  expect(small.filter(holds).length).toBeGreaterThan(128);
});

it('keeps one page for the small tensors of a model whose large ones are released', async () => {
  const { cache } = await simulatedCache({ budget: 16 * MiB }, {}, 16 * MiB);
  const [norms, weights] = [KiB, 3 * MiB].map((bytes) =>
    [0, 4, 8, 12].map((at) => range(at * MiB + (bytes > KiB ? KiB : 0), bytes)),
  );
  await cache.load([...norms, ...weights]);
  cache.release(weights);
  expect(cache.stats().reservedBytes).toBe(PAGE);
});

it('gives memory back and takes more while a kernel runs', async () => {
  const { cache, driver, context, block, expectBytes } = await simulatedCache({}, {}, 12 * MiB);
  const [first, second] = [range(0, 6 * MiB), range(6 * MiB, 5 * MiB)];
  await cache.load(first);
  using stream = context.createStream();
  block(stream);
  cache.release(first);
  expect(driver.live().deviceBytes).toBe(0);
  await cache.load(second);
  await expectBytes(second);
  expect(driver.blockedCalls).toEqual([]);
});
