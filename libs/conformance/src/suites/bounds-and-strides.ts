import { u32 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import { defineSuite } from '../case/suite';
import { seeded } from '../fixtures/basics';
import { covering, launcher } from '../fixtures/launcher';
import { boundsModule } from '../kernels/generated';
import { mix, range, words } from '../reference/words';

const launch = launcher(boundsModule);

/** Random words on each side of what a kernel may write, which must come back as they were. */
const MARGIN = 160;

const mixedWithin = (input: Uint32Array, start: number, length: number) =>
  input.map((word, i) => (i >= start && i < start + length ? mix(word) : word));

export const boundsAndStrides = defineSuite('bounds-and-strides', [
  {
    id: 'tails',
    name: 'The spare threads of the last block write nothing, for lengths around warps and blocks',
    async run(rig) {
      for (const length of [0, 1, 31, 32, 33, 127, 128, 129, 1021, 4097]) {
        const [input, data] = await seeded(rig, length + 2 * MARGIN);
        launch(rig, 'guarded', covering(length), data.slice(MARGIN), data.slice(MARGIN), length);
        checkEqual(await data.download(), mixedWithin(input, MARGIN, length), `Length ${length}`);
      }
    },
  },
  {
    id: 'grid-stride',
    name: 'A grid-stride loop visits each element once, with few threads or too many',
    async run(rig) {
      const [input, data] = await seeded(rig, 10_007);
      for (const [grid, block] of [
        [1, 1],
        [3, 33],
        [7, 256],
        [50, 256],
      ]) {
        const out = rig.zeros(u32, input.length + MARGIN);
        launch(rig, 'gridStride', { grid, block }, out, data, input.length);
        const expected = words(out.length, (i) => (i < input.length ? mix(input[i]) : 0));
        checkEqual(await out.download(), expected, `${grid} blocks of ${block}`);
      }
    },
  },
  {
    id: 'vector-body',
    name: 'A vector loop with a scalar head and tail covers each alignment and remainder exactly',
    async run(rig) {
      for (const start of range(4)) {
        for (const length of [2, 260, 261, 262, 263]) {
          const [input, data] = await seeded(rig, 280);
          launch(rig, 'vectorBody', { grid: 2, block: 32 }, data.slice(start), length);
          checkEqual(
            await data.download(),
            mixedWithin(input, start, length),
            `${length} at ${start}`,
          );
        }
      }
    },
  },
  {
    id: 'strides',
    name: 'Loads at zero, prime, power-of-two and negative strides find their elements',
    async run(rig) {
      const [length, widest] = [97, 1024];
      const middle = length * widest;
      const [input, data] = await seeded(rig, 2 * middle);
      const out = rig.zeros(u32, length);
      for (const stride of [0, 1, 2, 31, 32, 33, 1021, widest, -1, -33, -widest]) {
        launch(rig, 'strided', covering(length), out, data.slice(middle), length, stride);
        const expected = words(length, (i) => input[middle + i * stride]);
        checkEqual(await out.download(), expected, `Stride ${stride}`);
      }
    },
  },
  {
    id: 'scatter',
    name: 'Stores scattered by a random permutation all land',
    async run(rig) {
      const [input, data] = await seeded(rig, 8191);
      const places = rig.random.permutation(input.length);
      const out = rig.zeros(u32, input.length);
      launch(rig, 'scatter', covering(out.length), out, data, await rig.upload(places), out.length);
      const result = await out.download();
      checkEqual(
        places.map((place) => result[place]),
        input,
      );
    },
  },
  {
    id: 'pitched-rows',
    name: 'A two-dimensional launch over pitched rows leaves the padding and later rows alone',
    async run(rig) {
      const [width, height, pitch] = [37, 21, 45];
      const [input, data] = await seeded(rig, pitch * 32);
      launch(rig, 'pitched', { grid: [3, 3], block: [16, 8] }, data, width, height, pitch);
      const inside = (i: number) => i % pitch < width && i < height * pitch;
      checkEqual(
        await data.download(),
        input.map((word, i) => (inside(i) ? mix(word) : word)),
      );
    },
  },
  {
    id: 'clamped-stencil',
    name: 'A stencil that is clamped at both ends reads nothing beyond them',
    async run(rig) {
      const [length, radius] = [1000, 5];
      const [input, data] = await seeded(rig, length + 2 * MARGIN);
      const out = rig.zeros(u32, length);
      launch(rig, 'stencil', covering(length), out, data.slice(MARGIN), length, radius);
      const at = (i: number) => input[MARGIN + Math.min(Math.max(i, 0), length - 1)];
      const around = (i: number) =>
        range(2 * radius + 1).reduce((sum, d) => (sum * 31 + at(i + d - radius)) >>> 0, 0);
      checkEqual(await out.download(), words(length, around));
    },
  },
]);
