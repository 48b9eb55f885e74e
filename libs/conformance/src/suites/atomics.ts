import { type DeviceSlice, f32, f64, i64, type Stream, u32, u64 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { seeded } from '../fixtures/basics';
import { covering, launcher, sized } from '../fixtures/launcher';
import { atomicsModule } from '../kernels/generated';
import { range, sum32, words } from '../reference/words';

const launch = launcher(atomicsModule);

const contenders = (rig: Rig) => sized(rig, 4096, 262_144);

/** Fails unless threads on all the streams between them take each ticket once. */
async function checkTickets(
  rig: Rig,
  counter: DeviceSlice<'u32'>,
  streams: Stream[],
  each: number,
) {
  const tickets = rig.zeros(u32, each * streams.length);
  await rig.context.synchronize();
  for (const [i, stream] of streams.entries()) {
    launch(rig, 'takeTickets', { ...covering(each), stream }, tickets.slice(i * each), counter);
  }
  checkEqual(
    (await tickets.download()).sort(),
    words(tickets.length, (i) => i),
    'The sorted tickets',
  );
  checkEqual(await counter.download(), [tickets.length], 'The counter');
}

function extremesOf<T>(values: { toSorted(): ArrayLike<T> }): T[] {
  const sorted = values.toSorted();
  return [sorted[0], sorted[sorted.length - 1]];
}

export const atomics = defineSuite('atomics', [
  {
    id: 'tickets',
    name: 'Threads that all add to one word each get a different old value',
    run: (rig) => checkTickets(rig, rig.zeros(u32, 1), [rig.context.stream], contenders(rig)),
  },
  {
    id: 'across-streams',
    name: 'Kernels on four streams contend for one word and lose no update',
    run(rig) {
      const streams = range(4).map(() => rig.own(rig.context.createStream()));
      return checkTickets(rig, rig.zeros(u32, 1), streams, contenders(rig) / 4);
    },
  },
  {
    id: 'host-memory',
    name: "One device's atomics on pinned host memory lose no update",
    run(rig) {
      const counter = rig.own(rig.context.allocPinned(u32, 1));
      counter.view[0] = 0;
      return checkTickets(rig, counter, [rig.context.stream], 1024);
    },
  },
  {
    id: 'add-64-bit',
    name: '64-bit additions carry between their halves',
    async run(rig) {
      const input = rig.random.bits(u64, contenders(rig));
      const total = rig.zeros(u64, 1);
      launch(rig, 'addLongs', covering(input.length), total, await rig.upload(input));
      checkEqual(await total.download(), BigUint64Array.of(input.reduce((a, b) => a + b)));
    },
  },
  {
    id: 'add-floats',
    name: 'Floating-point additions that are exact in any order give the exact sum',
    async run(rig) {
      const input = rig.random.integers(contenders(rig), 32);
      const [single, double] = [rig.zeros(f32, 1), rig.zeros(f64, 1)];
      launch(rig, 'addReals', covering(input.length), single, double, await rig.upload(input));
      checkEqual(await single.download(), [sum32(input)], 'The f32 sum');
      checkEqual(await double.download(), [sum32(input) + input.length * 2 ** -20], 'The f64 sum');
    },
  },
  {
    id: 'extremes',
    name: 'Minimum and maximum tell signed from unsigned, in 32 and 64 bits',
    async run(rig) {
      const input = rig.random.bits(i64, contenders(rig));
      const low = Int32Array.from(input, (value) => Number(BigInt.asIntN(32, value)));
      const signed = await rig.upload(Int32Array.of(low[0], low[0]));
      const unsigned = await rig.upload(Uint32Array.of(low[0], low[0]));
      const long = await rig.upload(BigInt64Array.of(input[0], input[0]));
      launch(
        rig,
        'extremes',
        covering(input.length),
        signed,
        unsigned,
        long,
        await rig.upload(input),
      );
      checkEqual(await signed.download(), extremesOf(low), 'i32');
      checkEqual(await unsigned.download(), extremesOf(Uint32Array.from(low)), 'u32');
      checkEqual(await long.download(), extremesOf(input), 'i64');
    },
  },
  {
    id: 'bitwise',
    name: 'Blocks set, clear and flip their own bits of shared words',
    async run(rig) {
      const block = 128;
      const chosen = rig.random.integers(32 * block, 2);
      const masks = words(block, (t) => sum32(words(32, (bit) => chosen[bit * block + t] << bit)));
      const initial = rig.random.bits(u32, block);
      const [set, cleared, flipped] = await Promise.all(range(3).map(() => rig.upload(initial)));
      launch(rig, 'flipBits', { grid: 32, block }, set, cleared, flipped, await rig.upload(chosen));
      checkEqual(
        await set.download(),
        initial.map((word, t) => word | masks[t]),
        'or',
      );
      checkEqual(
        await cleared.download(),
        initial.map((word, t) => word & ~masks[t]),
        'and',
      );
      checkEqual(
        await flipped.download(),
        initial.map((word, t) => word ^ masks[t]),
        'xor',
      );
    },
  },
  {
    id: 'wrapping-counters',
    name: 'Increment and decrement wrap round at their limit',
    async run(rig) {
      const [threads, period] = [contenders(rig), 1009];
      const counters = rig.zeros(u32, 2);
      launch(rig, 'wrapAround', covering(threads), counters, period - 1);
      checkEqual(await counters.download(), [threads % period, period - (threads % period)]);
    },
  },
  {
    id: 'exchange',
    name: 'Every value that is exchanged into one word comes out exactly once',
    async run(rig) {
      const threads = contenders(rig);
      const values = rig.zeros(u32, threads + 1);
      launch(rig, 'exchange', covering(threads), values, values.slice(threads));
      checkEqual(
        (await values.download()).sort(),
        words(threads + 1, (i) => i),
        'The sorted values',
      );
    },
  },
  {
    id: 'compare-and-swap',
    name: 'Retry loops multiply one 64-bit word, and both halves of another',
    async run(rig) {
      const input = rig.random.bits(u64, 512);
      const wide = await rig.upload(BigUint64Array.of(1n));
      const halves = await rig.upload(Uint16Array.of(1, 1));
      launch(rig, 'multiply', covering(input.length), wide, halves, await rig.upload(input));
      const product = (factors: BigUint64Array, bits: number) =>
        factors.reduce((a, b) => BigInt.asUintN(bits, a * (b | 1n)), 1n);
      checkEqual(await wide.download(), [product(input, 64)], '64 bits');
      const expected = range(2).map((half) =>
        Number(
          product(
            input.filter((_, i) => i % 2 === half),
            16,
          ),
        ),
      );
      checkEqual(await halves.download(), expected, '16 bits');
    },
  },
  {
    id: 'shared-histogram',
    name: 'A skewed histogram is counted in shared memory and merged in global memory',
    async run(rig) {
      const keys = rig.random.bits(u32, 4 * contenders(rig)).map((word) => word & (word >> 6) & 63);
      const [bins, expected] = [rig.zeros(u32, 64), new Uint32Array(64)];
      launch(rig, 'histogram', { grid: 16, block: 256 }, bins, await rig.upload(keys), keys.length);
      for (const key of keys) expected[key]++;
      checkEqual(await bins.download(), expected);
    },
  },
  {
    id: 'lock',
    name: 'A lock keeps plain updates apart, between blocks and within a warp',
    async run(rig) {
      const [input, data] = await seeded(rig, 256);
      const [total, lock] = [rig.zeros(u32, 1), rig.zeros(u32, 1)];
      launch(rig, 'addUnderLock', { grid: 32, block: 8 }, total, lock, data);
      checkEqual(await total.download(), [sum32(input)]);
    },
  },
]);
