import { ptr, u32 } from '@warpline/cuda-core';
import { checkEqual, checkThrows } from '../case/checks';
import { needs } from '../case/needs';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { checkUsable, seeded } from '../fixtures/basics';
import { launcher, sized } from '../fixtures/launcher';
import { clustersModule, crossBlockModule } from '../kernels/generated';
import { mix, range, sum32, words } from '../reference/words';

const launch = launcher(crossBlockModule);
const launchClusters = launcher(clustersModule);

const cooperative = [needs.attribute('COOPERATIVE_LAUNCH')];

const rotateGrid = (rig: Rig) => launch.load(rig).kernel('rotateGrid', [ptr(u32), u32]);

/** The most blocks that can be resident at once. */
const residentBlocks = (rig: Rig, block: number) =>
  rotateGrid(rig).occupancy({ block }) * rig.device.sms;

async function checkRotation(rig: Rig, grid: number, block: number, rounds: number): Promise<void> {
  const [input, data] = await seeded(rig, grid * block);
  rotateGrid(rig).launch({ grid, block, cooperative: true }, data, rounds);
  const rotate = (values: Uint32Array, round: number) =>
    words(values.length, (i) => mix(values[(i + block + 1) % values.length] + round));
  checkEqual(await data.download(), range(rounds).reduce(rotate, input));
}

export const crossBlock = defineSuite('cross-block', [
  {
    id: 'last-block',
    name: 'The last block to finish sees the fenced results of all the others',
    async run(rig) {
      const [grid, each] = [1000, 16];
      const [input, data] = await seeded(rig, grid * each);
      const [total, partials, finished] = [1, grid, 1].map((length) => rig.zeros(u32, length));
      launch(rig, 'lastBlockSums', { grid, block: 1 }, total, partials, finished, data, each);
      checkEqual(await total.download(), [sum32(input)]);
    },
  },
  {
    id: 'message-chain',
    name: 'A value and its flag pass in order from each block to the next',
    async run(rig) {
      const grid = sized(rig, 100, 5000);
      const [input, data] = await seeded(rig, grid);
      const [links, ready, tickets] = [grid, grid, 1].map((length) => rig.zeros(u32, length));
      launch(rig, 'chain', { grid, block: 1 }, links, ready, tickets, data);
      let link = 0;
      checkEqual(
        await links.download(),
        input.map((word) => (link = mix(link + word))),
      );
    },
  },
  {
    id: 'work-queue',
    name: 'Persistent blocks take each item of a shared queue exactly once',
    async run(rig) {
      const [grid, block, items] = [12, 64, 300];
      const [input, data] = await seeded(rig, items * block);
      const next = rig.zeros(u32, 1);
      launch(rig, 'drainQueue', { grid, block }, data, next, items);
      checkEqual(await data.download(), input.map(mix), 'The items');
      checkEqual(await next.download(), [items + grid], 'Tickets taken');
    },
  },
  {
    id: 'grid-barrier',
    name: 'A grid-wide barrier holds for many rounds of exchange between blocks',
    needs: cooperative,
    run: (rig) => checkRotation(rig, Math.min(12, rig.device.sms), 48, 25),
  },
  {
    id: 'full-residency',
    name: 'As many blocks as occupancy promises are resident at once, and all meet at a barrier',
    needs: cooperative,
    run(rig) {
      const block = sized(rig, 2, 256);
      return checkRotation(rig, residentBlocks(rig, block), block, 2);
    },
  },
  {
    id: 'oversized-grid',
    name: 'A cooperative grid with one block too many is refused, rather than left to deadlock',
    needs: cooperative,
    async run(rig) {
      const shape = { grid: residentBlocks(rig, 256) + 1, block: 256, cooperative: true };
      const tooMany = () => rotateGrid(rig).launch(shape, null, 0);
      await checkThrows(tooMany, 'DRIVER_ERROR', 'CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE');
      await checkUsable(rig);
    },
  },
  {
    id: 'clusters',
    name: "Blocks of a cluster read each other's shared memory",
    needs: [needs.attribute('CLUSTER_LAUNCH')],
    async run(rig) {
      for (const cluster of [2, 4]) {
        const [input, data] = await seeded(rig, 16 * 64);
        launchClusters(rig, 'readNeighbour', { grid: 16, block: 64, cluster }, data);
        const span = cluster * 64;
        const expected = words(input.length, (i) => input[i - (i % span) + ((i + 64) % span)]);
        checkEqual(await data.download(), expected, `Clusters of ${cluster}`);
      }
    },
  },
]);
