import { f16, f32, i16, u16, u8 } from '@warpline/cuda-core';
import { setTimeout as delay } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MemoryBudget, ModelCache, openModel } from '../index';
import {
  cacheOver,
  MiB,
  own,
  range,
  simulatedCache,
  staysPending,
  testContexts,
} from '../testing/devices';
import { refusal } from '../testing/files';
import { safetensors } from '../testing/model-writers';

const use = async (cache, ranges) => (await cache.acquire(ranges)).dispose();

describe('models that share a budget', () => {
  it('have reservations that change size, and hear when their room is wanted', async () => {
    const [context] = testContexts();
    const budget = new MemoryBudget(12 * MiB);
    const whole = range(0, 6 * MiB);
    const { cache, holds } = await cacheOver([context], { budget }, 6 * MiB);
    await use(cache, whole);
    const onWanted = jest.fn();
    const room = await budget.reserve(MiB, context, { onWanted });
    expect([room.resize(8 * MiB), holds(whole)]).toEqual([true, false]);
    expect([room.resize(13 * MiB), room.bytes, room.wanted]).toEqual([false, 8 * MiB, false]);

    const waiting = cache.acquire(whole);
    await Promise.resolve();
    expect([onWanted.mock.calls.length, room.wanted]).toEqual([1, true]);
    room.resize(6 * MiB);
    (await waiting).dispose();
    expect(budget.stats(context)).toMatchObject({ usedBytes: 12 * MiB, reservedBytes: 6 * MiB });
    room.dispose();
    expect(() => room.resize(1)).toThrow(refusal('DISPOSED', 'reservation'));
  });

  it('evict the least useful of one another, and wait for their leases', async () => {
    const [context] = testContexts();
    const budget = new MemoryBudget(12 * MiB);
    const whole = range(0, 6 * MiB);
    const open = (i) => cacheOver([context], { budget }, 6 * MiB + i);
    const [a, b, c] = [await open(0), await open(1), await open(2)];
    for (const { cache } of [a, a, b, c]) await use(cache, whole);
    expect([a, b, c].map(({ holds }) => holds(whole))).toEqual([true, false, true]);
    expect(budget.stats(context)).toMatchObject({ usedBytes: 12 * MiB, mappedBytes: 12 * MiB });

    const leases = [await a.cache.acquire(whole), await c.cache.acquire(whole)];
    const waiting = b.cache.acquire(whole);
    expect([await staysPending(waiting), budget.stats(context).waiting]).toEqual([true, 1]);
    c.cache.dispose();
    using lease = await waiting;
    await b.expectBytes(whole, lease.get(whole));
    await a.expectBytes(whole, leases[0].get(whole));
  });

  it.each([[{}], [{ budget: 6 * MiB }]])('give way on a full device, with %j', async (options) => {
    const first = await simulatedCache(options, { memory: 8 * MiB }, 6 * MiB);
    const second = await cacheOver([first.context], options, 6 * MiB);
    const whole = range(0, 6 * MiB);
    const lease = await first.cache.acquire(whole);
    const waiting = second.cache.acquire(whole);
    expect(await staysPending(waiting)).toBe(true);
    lease.dispose();
    (await waiting).dispose();
    await first.cache.load(whole);
    await first.expectBytes(whole);
    await expect(second.cache.acquire(whole)).rejects.toEqual(refusal('OUT_OF_MEMORY'));
  });

  it('make a reservation wait for a lease on a full device', async () => {
    const budget = new MemoryBudget(Infinity);
    const { cache, context } = await simulatedCache({ budget }, { memory: 16 * MiB }, 8 * MiB);
    using _other = context.allocPhysical(8 * MiB);
    const lease = await cache.acquire(range(0, 4 * MiB));
    await expect(budget.reserve(10 * MiB, context)).rejects.toEqual(refusal('OUT_OF_MEMORY'));
    const waiting = budget.reserve(6 * MiB, context);
    expect(await staysPending(waiting)).toBe(true);
    lease.dispose();
    using room = await waiting;
    expect(context.memoryInfo().free).toBeGreaterThanOrEqual(room.bytes);
  });

  it('wake a reservation on a full device, though its own budget has no cache', async () => {
    const { cache, context } = await simulatedCache({}, { memory: 8 * MiB }, 6 * MiB);
    const whole = range(0, 6 * MiB);
    const lease = await cache.acquire(whole);
    const waiting = new MemoryBudget(Infinity).reserve(6 * MiB, context);
    expect(await staysPending(waiting)).toBe(true);
    lease.dispose();
    expect(await staysPending(waiting)).toBe(false);
    (await waiting).dispose();
  });

  it('make room for a reservation, and wait for it', async () => {
    const budget = new MemoryBudget(16 * MiB);
    const { cache, context } = await simulatedCache({ budget }, { memory: 16 * MiB }, 12 * MiB);
    const whole = range(0, 12 * MiB);
    await use(cache, whole);
    const room = await budget.reserve(8 * MiB, context, { label: 'keys' });
    context.allocPhysical(room.bytes).dispose();
    await expect(cache.acquire(whole, { timeout: 0 })).rejects.toEqual(
      refusal('OVER_BUDGET', '"keys" (8388608 bytes)'),
    );
    await expect(budget.reserve(17 * MiB, context)).rejects.toEqual(refusal('OVER_BUDGET'));
    const waiting = cache.acquire(whole);
    room.dispose();
    room.dispose();
    (await waiting).dispose();
    expect(budget.stats(context)).toMatchObject({ usedBytes: 12 * MiB, heldBytes: 0 });
  });
});

it('a dropped cache leaves its budget, and its memory goes with the last slice', async () => {
  setFlagsFromString('--expose-gc');
  const collectUntil = async (isDone) => {
    while (!isDone()) await delay(5, runInNewContext('gc')());
  };
  const budget = new MemoryBudget(Infinity, { hostBudget: MiB });
  const { model, context, driver, expectBytes } = await simulatedCache();
  const wanted = range(5, 1000);
  let memory = await (async () => {
    const cache = new ModelCache(model, context, { budget });
    await cache.stage(wanted);
    await cache.load(wanted);
    return cache.get(wanted);
  })();
  await collectUntil(() => Object.values(budget.stats(context)).every((count) => count === 0));
  await delay(5, runInNewContext('gc')());
  await expectBytes(wanted, memory);
  // eslint-disable-next-line no-useless-assignment -- It drops the last slice.
  memory = undefined;
  await collectUntil(() => driver.live().deviceBytes === 0);
});

it("a tensor's memory knows its type, and refuses to be viewed as another", async () => {
  const model = own(await openModel(safetensors([['w', 24, 'F16', [3, 4]]])));
  const cache = own(new ModelCache(model, testContexts()[0]));
  using lease = await cache.acquire('w');
  expect(lease.get(model.slice('w', 1)).shape).toEqual([1, 4]);
  for (const memory of [lease.get('w'), cache.get('w')]) {
    expect([memory.dtype, memory.shape]).toEqual(['F16', [3, 4]]);
    for (const type of [f32, i16]) {
      expect(() => memory.as(type)).toThrow(refusal('INVALID_ARGUMENT', '"F16"'));
    }
    const views = [memory.as(f16), memory.as(u16), memory.as(u8).as(f32)];
    expect(views.map(({ length }) => length)).toEqual([12, 12, 6]);
  }
});

it.each(['load', 'acquire', 'prefetch', 'hold', 'share'])(
  'a cache leaves nothing when it is disposed at any step of a %s that hits',
  async (method) => {
    const budget = new MemoryBudget(Infinity, { hostBudget: MiB });
    const { model, context } = await simulatedCache();
    for (let steps = 0; steps < 8; steps++) {
      const cache = new ModelCache(model, context, { budget });
      await cache.stage(range(0, 9));
      await cache.load(range(0, 9));
      const result = cache[method](range(0, 9)).catch(({ code }) => expect(code).toBe('DISPOSED'));
      for (let step = 0; step < steps; step++) await undefined;
      await Promise.all([cache[Symbol.asyncDispose](), result]);
      expect(new Set(Object.values(budget.stats(context)))).toEqual(new Set([0]));
    }
  },
);

it('a load asks reservations to make way', async () => {
  const budget = new MemoryBudget(MiB);
  const { cache, context } = await simulatedCache({ budget });
  const room = await budget.reserve(MiB, context, { onWanted: () => room.dispose() });
  expect((await cache.load(range(0, 9))).bytes).toBe(9);
});

it('a reservation allocates on a device that idle ranges have filled since', async () => {
  const budget = new MemoryBudget(Infinity);
  const { cache, context } = await simulatedCache({ budget }, { memory: 10 * MiB }, 6 * MiB);
  own(context.allocPhysical(4 * MiB));
  using room = await budget.reserve(4 * MiB, context);
  (await cache.acquire(range(0, 6 * MiB))).dispose();
  expect(() => context.alloc(u8, room.bytes)).toThrow(refusal('OUT_OF_MEMORY'));
  expect(own(room.alloc(u8, room.bytes)).bytes).toBe(4 * MiB);
});

describe('when another process frees memory a moment after the device had none', () => {
  it('a reservation grows', async () => {
    const budget = new MemoryBudget(Infinity);
    const { context } = await simulatedCache({ budget });
    using room = await budget.reserve(MiB, context);
    jest.spyOn(context, 'memoryInfo').mockReturnValueOnce({ ...context.memoryInfo(), free: 0 });
    expect(room.resize(2 * MiB)).toBe(true);
  });

  it('a reservation allocates, but gives up on a driver that goes on refusing', async () => {
    const budget = new MemoryBudget(Infinity);
    const { context } = await simulatedCache({ budget });
    using room = await budget.reserve(MiB, context);
    const alloc = context.alloc.bind(context);
    const refuse = () => alloc(u8, 2 * context.memoryInfo().total);
    const spy = jest.spyOn(context, 'alloc').mockImplementationOnce(refuse);
    expect(own(room.alloc(u8, MiB)).bytes).toBe(MiB);
    spy.mockImplementation(refuse);
    expect(() => room.alloc(u8, MiB)).toThrow(refusal('OUT_OF_MEMORY'));
  });
});
