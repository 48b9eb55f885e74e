import { type LaunchOptions, u32 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import { defineSuite } from '../case/suite';
import { seeded } from '../fixtures/basics';
import { launcher } from '../fixtures/launcher';
import { barriersModule } from '../kernels/generated';
import { mixTimes, range, reversedInGroups, sum32, words } from '../reference/words';

const launch = launcher(barriersModule);

/** A shape with a word of shared memory for each thread. */
const tiled = (grid: number, block: number): LaunchOptions => ({
  grid,
  block,
  sharedBytes: 4 * block,
});

const blockOf = (values: Uint32Array, index: number, size: number) =>
  values.subarray(index * size, (index + 1) * size);

function runningSums(values: Uint32Array): Uint32Array {
  let sum = 0;
  return values.map((value) => (sum = (sum + value) >>> 0));
}

export const barriersAndScans = defineSuite('barriers-and-scans', [
  {
    id: 'tree-sum',
    name: 'A tree reduction is exact for full, ragged and single-thread blocks',
    async run(rig) {
      for (const block of [1, 33, 256, 1000, 1024]) {
        const [input, data] = await seeded(rig, 3 * block);
        const sums = rig.zeros(u32, 3);
        launch(rig, 'treeSum', tiled(3, block), sums, data);
        checkEqual(
          await sums.download(),
          words(3, (i) => sum32(blockOf(input, i, block))),
          `Blocks of ${block}`,
        );
      }
    },
  },
  {
    id: 'inclusive-scan',
    name: 'An inclusive scan over many blocks is carried across three launches',
    async run(rig) {
      const [length, grid] = [10_007, 40];
      const [input, data] = await seeded(rig, length);
      const totals = rig.zeros(u32, grid);
      launch(rig, 'scanBlocks', tiled(grid, 256), data, totals, length);
      launch(rig, 'scanBlocks', tiled(1, grid), totals, null, grid);
      launch(rig, 'addEarlierBlocks', tiled(grid, 256), data, totals, length);
      checkEqual(await data.download(), runningSums(input));
    },
  },
  {
    id: 'exclusive-scan',
    name: 'An exclusive scan sweeps up and down a tree in the largest block',
    async run(rig) {
      const [input, data] = await seeded(rig, 1024);
      launch(rig, 'sweepScan', tiled(1, 1024), data);
      checkEqual(
        await data.download(),
        runningSums(input).map((sum, i) => sum - input[i]),
      );
    },
  },
  {
    id: 'compaction',
    name: 'A scan of flags packs the chosen elements in order',
    async run(rig) {
      const [input, data] = await seeded(rig, 777);
      const [out, expected] = [rig.zeros(u32, 777), new Uint32Array(777)];
      launch(rig, 'keepOdd', tiled(1, 777), out, data);
      expected.set(input.filter((word) => word & 1));
      checkEqual(await out.download(), expected);
    },
  },
  {
    id: 'bitonic-sort',
    name: 'A sorting network with 90 barriers sorts each block',
    async run(rig) {
      const [input, data] = await seeded(rig, 2 * 512);
      launch(rig, 'bitonicSort', tiled(2, 512), data);
      for (const index of range(2)) blockOf(input, index, 512).sort();
      checkEqual(await data.download(), input);
    },
  },
  {
    id: 'votes',
    name: 'Barriers that count and vote give every thread the same, right answer',
    async run(rig) {
      const block = 200;
      const lastAlone = words(block, (t) => Number(t === block - 1));
      const ballots = [
        new Uint32Array(block),
        new Uint32Array(block).fill(1),
        lastAlone,
        lastAlone.map((flag) => 1 - flag),
        rig.random.integers(block, 2),
      ];
      const flags = await rig.upload(Uint32Array.from(ballots.flatMap((ballot) => [...ballot])));
      const out = rig.zeros(u32, flags.length);
      launch(rig, 'vote', { grid: ballots.length, block }, out, flags);
      const answers = ballots
        .map(sum32)
        .map((n) => 4 * n + 2 * Number(n === block) + Number(n > 0));
      checkEqual(
        await out.download(),
        words(out.length, (i) => answers[Math.floor(i / block)]),
      );
    },
  },
  {
    id: 'late-warp',
    name: 'A barrier waits for a warp that is far behind the others',
    async run(rig) {
      const [block, rounds, delay] = [256, 16, 500];
      const [input, data] = await seeded(rig, block);
      launch(rig, 'passAround', tiled(1, block), data, rounds, delay);
      const expected = range(rounds).reduce((values, round) => {
        const worked = values.map((word, t) => mixTimes(word, t >> 5 === round % 8 ? delay : 1));
        return words(block, (t) => worked[(t + 37) % block]);
      }, input);
      checkEqual(await data.download(), expected);
    },
  },
  {
    id: 'named-barriers',
    name: 'One warp feeds another through named barriers, arriving without waiting',
    async run(rig) {
      const [input, data] = await seeded(rig, 50 * 32);
      const out = rig.zeros(u32, input.length);
      launch(rig, 'handOver', tiled(1, 64), out, data, 50);
      checkEqual(await out.download(), reversedInGroups(input, 32));
    },
  },
]);
