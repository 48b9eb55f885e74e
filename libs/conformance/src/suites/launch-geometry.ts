import { array, f32, f64, i16, i64, i8, ptr, struct, u32, u8 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { smsUsedBy } from '../fixtures/basics';
import { launcher } from '../fixtures/launcher';
import { geometryModule } from '../kernels/generated';
import { words } from '../reference/words';

type Extent = readonly [number, number, number];

const launch = launcher(geometryModule);

const volume = ([x, y, z]: Extent) => x * y * z;
const indexIn = ([x, y]: Extent, rank: number): Extent => [
  rank % x,
  Math.floor(rank / x) % y,
  Math.floor(rank / (x * y)),
];

/** Fails unless every thread runs once, and knows where it is. */
async function checkCoordinates(rig: Rig, grid: Extent, block: Extent): Promise<void> {
  const threads = volume(block);
  const expected = new Uint32Array(3 * volume(grid) * threads);
  for (let rank = 0; rank < expected.length / 3; rank++) {
    const [tx, ty, tz] = indexIn(block, rank % threads);
    const [bx, by, bz] = indexIn(grid, Math.floor(rank / threads));
    expected.set([(1 << 31) | (tz << 20) | (ty << 10) | tx, bx, (bz << 16) | by], 3 * rank);
  }
  const out = rig.zeros(u32, expected.length);
  launch(rig, 'coordinates', { grid, block }, out);
  const subject = (index: number) => {
    const rank = Math.floor(index / 3);
    const [thread, owner] = [rank % threads, Math.floor(rank / threads)];
    return `Thread [${indexIn(block, thread)}] of [${block}] in block [${indexIn(grid, owner)}] of [${grid}]`;
  };
  checkEqual(await out.download(), expected, subject);
}

export const launchGeometry = defineSuite('launch-geometry', [
  {
    id: 'block-sizes',
    name: 'Blocks of one thread, and on either side of whole warps, run each thread once',
    async run(rig) {
      for (const threads of [1, 2, 31, 32, 33, 63, 65, 255, 257, 1023]) {
        await checkCoordinates(rig, [3, 1, 1], [threads, 1, 1]);
      }
    },
  },
  {
    id: 'three-dimensions',
    name: 'Threads know their place in a grid and a block whose six extents all differ',
    run: (rig) => checkCoordinates(rig, [7, 4, 3], [11, 5, 2]),
  },
  {
    id: 'largest-blocks',
    name: 'The largest block along each axis runs',
    async run(rig) {
      const { block, threadsPerBlock } = rig.device.limits;
      await checkCoordinates(rig, [2, 1, 1], [block[0], 1, 1]);
      await checkCoordinates(rig, [2, 1, 1], [1, block[1], 1]);
      await checkCoordinates(rig, [2, 1, 1], [threadsPerBlock / block[2], 1, block[2]]);
    },
  },
  {
    id: 'long-grids',
    name: 'A grid of more than 2^16 blocks in x runs, as do the longest in y and z',
    async run(rig) {
      const [, y, z] = rig.device.limits.grid;
      for (const grid of [
        [2 ** 16 + 3, 1, 1],
        [1, y, 1],
        [1, 1, z],
      ] as const) {
        await checkCoordinates(rig, grid, [1, 1, 1]);
      }
    },
  },
  {
    id: 'extents',
    name: 'Each of several queued launches sees its own grid and block',
    async run(rig) {
      const extents = rig.random.integers(6 * 16, 6).map((extent) => extent + 1);
      const out = rig.zeros(u32, extents.length);
      for (let at = 0; at < extents.length; at += 6) {
        const [gx, gy, gz, x, y, z] = extents.subarray(at);
        launch(rig, 'extents', { grid: [gx, gy, gz], block: [x, y, z] }, out.slice(at));
      }
      checkEqual(await out.download(), extents, 'The extents');
    },
  },
  {
    id: 'warp-layout',
    name: 'A three-dimensional block is cut into warps along x, then y, then z',
    async run(rig) {
      const out = rig.zeros(u32, 5 * 7 * 3);
      launch(rig, 'lanes', { grid: 1, block: [5, 7, 3] }, out);
      checkEqual(
        await out.download(),
        words(out.length, (rank) => rank % 32),
        'The lanes',
      );
    },
  },
  {
    id: 'every-sm',
    name: 'A large grid runs on every SM',
    async run(rig) {
      checkEqual(
        (await smsUsedBy(rig, rig.context)).length,
        rig.device.sms,
        'SMs that ran a block',
      );
    },
  },
  {
    id: 'mixed-arguments',
    name: 'Arguments of mixed sizes, and a padded struct, arrive at their offsets',
    async run(rig) {
      const padded = struct({ tag: i8, scale: f64, steps: array(i16, 3) });
      const signature = [ptr(f64), u8, f64, i16, padded, f32, i64] as const;
      const [b, scale, e] = rig.random.floats(3);
      const [d, f] = [{ tag: -128, scale, steps: [-1, 0, 32_767] }, 1 - 2 ** 53];
      const out = rig.zeros(f64, 9);
      const kernel = launch.load(rig).kernel('mixedArguments', signature);
      kernel.launch({ grid: 1, block: 1 }, out, 255, b, -32_768, d, e, f);
      checkEqual(await out.download(), [255, b, -32_768, -128, scale, -1, 32_767, e, f]);
    },
  },
  {
    id: 'largest-arguments',
    name: '4 KiB of arguments arrive whole',
    async run(rig) {
      const table = rig.random.bits(u32, 1022);
      const out = rig.zeros(u32, table.length);
      const signature = [ptr(u32), struct({ table: array(u32, table.length) })] as const;
      const kernel = launch.load(rig).kernel('largeArgument', signature);
      kernel.launch({ grid: 2, block: 64 }, out, { table });
      checkEqual(await out.download(), table);
    },
  },
]);
