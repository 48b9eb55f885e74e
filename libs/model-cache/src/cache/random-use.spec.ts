import fc from 'fast-check';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { MemoryBudget, ModelCache, openModel } from '../index';
import { KiB, own, range, simulatedCache } from '../testing/devices';

const MODEL_BYTES = 48 * KiB;
const BUDGET = 16 * KiB;
const FAULTY_CALLS = ['cuMemCreate', 'cuMemcpyHtoDAsync', 'cuMemcpyAsync'] as const;

// Few distinct offsets and sizes, so that ranges often repeat, nest and overlap.
const ranges = fc.array(
  fc
    .tuple(
      fc.nat(19),
      fc.constantFrom(0, 0, 0, 3, 256),
      fc.constantFrom(1, 700, 2 * KiB, 3000, 5 * KiB),
    )
    .map(([slot, shift, bytes]) => range(slot * 2 * KiB + shift, bytes)),
  { minLength: 1, maxLength: 3 },
);
const steps = fc.array(
  fc.record({
    action: fc.constantFrom(
      ...'load acquire acquire acquire prefetch release release unlease unlease look unblock abort fault rival'.split(
        ' ',
      ),
    ),
    ranges,
    pick: fc.nat(99),
    turns: fc.constantFrom(0, 0, 1, 3),
  }),
  { minLength: 150, maxLength: 150 },
);

/** Drives a cache, beside a reference that knows only what is pinned and what is leased. */
async function play(script, hostBudget) {
  const budget = new MemoryBudget(BUDGET, { hostBudget });
  const { cache, context, driver, data, block } = await simulatedCache({ budget }, {}, MODEL_BYTES);
  const rival = new ModelCache(
    await openModel(new Uint8Array(MODEL_BYTES), { raw: true }),
    context,
    { budget },
  );
  const streams = [context.stream, own(context.createStream()), own(context.createStream())];
  const pinned = new Map();
  const [leases, latches, controllers, injections, problems]: any[][] = [[], [], [], [], []];
  const pending = new Set();
  const outcomes = new Set();
  const distinct = (list) => new Map<string, any>(list.map((one) => [keyOf(one), one]));
  const keyOf = ({ offset, bytes }) => `${offset}+${bytes}`;
  const takeOne = (list, pick) => list.splice(pick % list.length, 1)[0];
  driver.onCall(({ name }) => {
    if (name === 'cuMemcpyHtoDAsync' && budget.stats(context).usedBytes > BUDGET)
      problems.push('over budget');
  });

  /** Queues a kernel that compares the bytes at an address, at some later step. */
  const checkLater = (stream, memory, { offset, bytes }) => {
    const { address } = memory;
    const compare = (launch) => {
      const view = launch.memory(address, bytes);
      const found = Buffer.from(view.buffer, view.byteOffset, bytes);
      if (!found.equals(data.subarray(offset, offset + bytes)))
        problems.push(`wrong bytes at ${offset}`);
      outcomes.add('compared');
    };
    latches.push(block(stream, compare));
  };
  const start = (call, onSuccess) => {
    const controller = new AbortController();
    controllers.push(controller);
    const settled = call(controller.signal)
      .then(onSuccess, (error) => outcomes.add(error.code ?? error))
      .catch((error) => problems.push(error))
      .finally(() => {
        pending.delete(settled);
        controllers.splice(0, Infinity, ...controllers.filter((other) => other !== controller));
      });
    pending.add(settled);
  };
  const actions = {
    load: (wanted) =>
      start(
        (signal) => cache.load(wanted, context, { signal }),
        () =>
          distinct(wanted).forEach((one, key) => {
            if (!pinned.has(key))
              pinned.set(key, { ...one, address: cache.get(one).address, pins: 0 });
            pinned.get(key).pins++;
          }),
      ),
    acquire: (wanted, pick) => {
      const stream = streams[pick % streams.length];
      start(
        (signal) => cache.acquire(wanted, { stream, signal, timeout: Infinity }),
        (lease) => leases.push({ lease, wanted, stream }),
      );
    },
    prefetch: (wanted) =>
      start(
        (signal) => cache.prefetch(wanted, context, { signal }),
        () => undefined,
      ),
    release: (wanted, pick) => {
      const chosen = [...wanted, ...[...pinned.values()].filter((_, i) => (pick >> (i % 4)) & 1)];
      for (const key of distinct(chosen).keys()) {
        if (pinned.has(key) && --pinned.get(key).pins === 0) pinned.delete(key);
      }
      cache.release(chosen);
    },
    unlease: (_, pick) => {
      const { lease, wanted = [], stream } = takeOne(leases, pick) ?? {};
      for (const one of wanted) {
        if (lease.get(one).address % 256n !== 0n) problems.push('misaligned');
        checkLater(stream, lease.get(one), one);
      }
      lease?.dispose();
    },
    look: (wanted, pick) => {
      for (const one of [...wanted, ...pinned.values()].slice(0, 5)) {
        const memory = cache.lookup(one.offset, one.bytes);
        if (!memory) continue;
        checkLater(streams[pick % streams.length], memory, one);
        streams[pick % streams.length].retain(memory);
      }
    },
    rival: (wanted, pick) =>
      start(
        (signal) =>
          pick % 3
            ? rival.acquire(wanted, { signal, timeout: Infinity })
            : budget.reserve(wanted[0].bytes, context, { signal, timeout: Infinity }),
        (lease) => leases.push({ lease }),
      ),
    unblock: () => latches.splice(0).forEach((latch) => latch.release()),
    abort: (_, pick) => takeOne(controllers, pick)?.abort(),
    fault: (_, pick) => {
      const call = FAULTY_CALLS[pick % FAULTY_CALLS.length];
      const result =
        call === 'cuMemCreate' ? 'CUDA_ERROR_OUT_OF_MEMORY' : 'CUDA_ERROR_INVALID_VALUE';
      if (pick < 50) injections.push(driver.failNext(call, result));
    },
  };

  for (const { action, ranges: wanted, pick, turns } of script) {
    actions[action](wanted, pick);
    for (let turn = 0; turn < turns; turn++) await nextTurn();
    for (const one of pinned.values()) {
      if (cache.lookup(one.offset, one.bytes)?.address !== one.address)
        problems.push(`${keyOf(one)} moved`);
    }
  }
  // Every request must end once the leases and kernels do. One that hangs times the test out.
  for (const injection of injections) injection.cancel();
  do {
    while (leases.length > 0) actions.unlease([], 0);
    actions.unblock();
    await nextTurn();
  } while (pending.size + leases.length > 0);

  while (pinned.size > 0) actions.release([], 15);
  (await cache.acquire(range(MODEL_BYTES - BUDGET, BUDGET))).dispose();
  for (const stream of streams) await stream.synchronize();
  expect(cache.stats()).toMatchObject({ pinnedBytes: 0, usedBytes: BUDGET });
  await Promise.all([cache, rival].map((one) => one[Symbol.asyncDispose]()));
  expect(new Set(Object.values(budget.stats(context)))).toEqual(new Set([0]));
  expect({ problems, leaked: driver.live().deviceBytes }).toEqual({ problems: [], leaked: 0 });
  return outcomes;
}

it('random concurrent use gives no wrong byte, overrun budget, hang or leak', async () => {
  const seen = new Set();
  const seed = 5;
  for (const [i, script] of fc.sample(steps, { seed, numRuns: 12, unbiased: true }).entries()) {
    for (const outcome of await play(script, (i % 2) * 24 * KiB)) seen.add(outcome);
  }
  // Evicting and trying again gets past most of these, so timing decides whether one is seen.
  seen.delete('OUT_OF_MEMORY');
  expect([...seen].sort()).toEqual(['ABORTED', 'DRIVER_ERROR', 'OVER_BUDGET', 'compared']);
});
