import { u32, u64 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import { defineSuite } from '../case/suite';
import { seeded } from '../fixtures/basics';
import { launcher } from '../fixtures/launcher';
import { warpsModule } from '../kernels/generated';
import { mix, range, words } from '../reference/words';

const launch = launcher(warpsModule);

const THREADS = 128;
const FOUR_WARPS = { grid: 1, block: THREADS };

/** The threads of a thread's warp, by lane. */
const warpOf = (thread: number) => range(32).map((lane) => (thread & ~31) + lane);

const ballot = (thread: number, holds: (other: number) => unknown) =>
  warpOf(thread).reduce((mask, other, lane) => (holds(other) ? mask + 2 ** lane : mask), 0);

function endOfUnevenLoop(start: number): number {
  let value = start;
  while (value % 29 !== 0) {
    value = value & 64 ? mix(value + 1) : (value * 3 + 0x1234567) >>> 0;
    if (value % 101 === 1) break;
  }
  return value;
}

export const warps = defineSuite('warps', [
  {
    id: 'shuffles',
    name: 'Indexed, up, down and butterfly shuffles keep to their segments',
    async run(rig) {
      const [input, data] = await seeded(rig, THREADS);
      const out = rig.zeros(u32, 4 * THREADS);
      for (const [distance, width] of [
        [1, 32],
        [31, 32],
        [5, 16],
        [3, 4],
        [0, 1],
      ]) {
        launch(rig, 'shuffles', FOUR_WARPS, out, data, distance, width);
        const sources = range(THREADS).flatMap((t) => {
          const place = t % width;
          const up = place >= distance ? t - distance : t;
          const down = place + distance < width ? t + distance : t;
          return [t - place + (input[t] % width), up, down, t ^ distance];
        });
        const subject = (i: number) =>
          `The ${['indexed', 'up', 'down', 'xor'][i % 4]} shuffle by ${distance} in ${width} lanes`;
        checkEqual(
          await out.download(),
          sources.map((source) => input[source]),
          subject,
        );
      }
    },
  },
  {
    id: 'votes',
    name: 'Ballots and votes count every lane, the first and last too',
    async run(rig) {
      const masks = [0, -1, 1, 1 << 31, ~1, ~(1 << 31), ...rig.random.bits(u32, 2)].map(
        (m) => m >>> 0,
      );
      const flags = words(32 * masks.length, (t) => (masks[t >> 5] >>> (t % 32)) & 1);
      const out = rig.zeros(u32, 3 * flags.length);
      launch(rig, 'votes', { grid: 1, block: flags.length }, out, await rig.upload(flags));
      const answers = masks.map((mask) => [mask, Number(mask === 0xffffffff), Number(mask !== 0)]);
      checkEqual(
        await out.download(),
        range(flags.length).flatMap((t) => answers[t >> 5]),
      );
    },
  },
  {
    id: 'matches',
    name: 'Each lane finds the others that hold its key',
    async run(rig) {
      const keys = rig.random.integers(THREADS, 6).map(mix);
      const out = rig.zeros(u32, THREADS);
      launch(rig, 'matches', FOUR_WARPS, out, await rig.upload(keys));
      checkEqual(
        await out.download(),
        keys.map((key, t) => ballot(t, (other) => keys[other] === key)),
      );
    },
  },
  {
    id: 'partial-warps',
    name: 'A 64-bit warp scan is exact when the last warp lacks lanes',
    async run(rig) {
      for (const block of [1, 17, 32, 33, 95]) {
        const input = rig.random.bits(u64, block);
        const data = await rig.upload(input);
        launch(rig, 'warpScan', { grid: 1, block }, data);
        const sums = input.map((_, t) => input.subarray(t & ~31, t + 1).reduce((a, b) => a + b));
        checkEqual(await data.download(), sums, `A block of ${block}`);
      }
    },
  },
  {
    id: 'divergent-branches',
    name: 'Each side of a branch shuffles among its own lanes',
    async run(rig) {
      const [input, data] = await seeded(rig, THREADS);
      launch(rig, 'splitWarp', FOUR_WARPS, data);
      const expected = input.map((value, t) => {
        const side = warpOf(t)
          .map((other) => input[other])
          .filter((word) => word % 2 === value % 2);
        return value & 1 ? mix(value) + side[0] : value - side[side.length - 1];
      });
      checkEqual(await data.download(), expected);
    },
  },
  {
    id: 'divergent-loops',
    name: 'Lanes that leave a loop at different times and by different exits meet again',
    async run(rig) {
      const [input, data] = await seeded(rig, THREADS);
      launch(rig, 'unevenLoops', FOUR_WARPS, data);
      checkEqual(
        await data.download(),
        words(THREADS, (t) => endOfUnevenLoop(input[t ^ 31])),
      );
    },
  },
  {
    id: 'exited-lanes',
    name: 'The lanes that remain vote among themselves after others have exited',
    async run(rig) {
      const stays = rig.random.integers(THREADS, 2);
      const out = rig.zeros(u32, THREADS);
      launch(rig, 'afterExits', FOUR_WARPS, out, await rig.upload(stays));
      const voted = (other: number) => stays[other] && other % 3 !== 0;
      checkEqual(
        await out.download(),
        stays.map((stay, t) => stay && ballot(t, voted)),
      );
    },
  },
  {
    id: 'warp-barrier',
    name: 'A warp barrier orders shared memory between lanes',
    async run(rig) {
      const [input, data] = await seeded(rig, THREADS);
      launch(rig, 'exchangeInWarp', FOUR_WARPS, data, 40);
      const exchange = (values: Uint32Array, round: number) =>
        words(THREADS, (t) => mix(values[t ^ (round % 32)]) + t);
      checkEqual(await data.download(), range(40).reduce(exchange, input));
    },
  },
  {
    id: 'independent-lanes',
    name: 'A lane that waits for another in its own warp does not starve it',
    async run(rig) {
      const [batons, expected] = [rig.zeros(u32, 32), rig.random.bits(u32, 32)];
      expected[31] |= 1;
      launch(rig, 'relay', { grid: 1, block: 32 }, batons, expected[31]);
      for (let lane = 30; lane >= 0; lane--) expected[lane] = mix(expected[lane + 1]) | 1;
      checkEqual(await batons.download(), expected);
    },
  },
]);
