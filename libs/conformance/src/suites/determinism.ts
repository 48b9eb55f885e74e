import { type Context, f32, ptr, u32 } from '@warpline/cuda-core';
import { checkClose, checkEqual } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite, onPairsAndContexts } from '../case/suite';
import { covering, launcher, sized } from '../fixtures/launcher';
import { floatsModule } from '../kernels/generated';
import { range } from '../reference/words';

const launch = launcher(floatsModule);
const { fround } = Math;

const STEPS = 100;

/** Seeds for the `chaos` kernel, and exactly where they must end up. */
function orbits({ random }: Rig, length: number): [start: Float32Array, end: Float32Array] {
  const start = random.floats(length, 0.1, 0.9);
  const end = start.slice();
  for (let step = 0; step < STEPS; step++) {
    for (let i = 0; i < length; i++) end[i] = fround(3.875 * end[i]) * fround(1 - end[i]);
  }
  return [start, end];
}

function sumInTreeOrder(values: Float32Array): number {
  for (let half = values.length / 2; half >= 1; half /= 2) {
    for (let t = 0; t < half; t++) values[t] += values[t + half];
  }
  return values[0];
}

export const determinism = defineSuite('determinism', [
  {
    id: 'repeated-sums',
    name: 'A floating-point sum in a fixed order gives the same bits in twenty launches',
    async run(rig) {
      const grid = sized(rig, 4, 4 * rig.device.sms);
      const input = rig.random.floats(256 * grid, -1e6, 1e6);
      const data = await rig.upload(input);
      const expected = range(grid).map((i) => sumInTreeOrder(input.slice(256 * i, 256 * i + 256)));
      for (const round of range(20)) {
        const sums = rig.zeros(f32, grid);
        launch(rig, 'orderedSum', { grid, block: 256 }, sums, data);
        checkEqual(await sums.download(), expected, `Launch ${round}`);
      }
    },
  },
  {
    id: 'launch-shapes',
    name: 'A chaotic iteration gives the same bits whatever the shape of the launch',
    async run(rig) {
      const [start, end] = orbits(rig, sized(rig, 1000, 20_000));
      for (const [grid, block] of [
        [1, 31],
        [7, 96],
        [2, 1024],
        [200, 32],
      ]) {
        const data = await rig.upload(start);
        launch(rig, 'chaos', { grid, block }, data, start.length, STEPS);
        checkEqual(await data.download(), end, `${grid} blocks of ${block}`);
      }
    },
  },
  {
    id: 'under-load',
    name: 'The same work on four streams at once, in short launches, gives the same bits on each',
    async run(rig) {
      const [start, end] = orbits(rig, sized(rig, 500, 100_000));
      const streams = range(4).map(() => rig.own(rig.context.createStream()));
      const arrays = await Promise.all(streams.map(() => rig.upload(start)));
      for (const turn of range(40)) {
        const shape = { ...covering(start.length), stream: streams[turn % 4] };
        launch(rig, 'chaos', shape, arrays[turn % 4], start.length, STEPS / 10);
      }
      for (const [i, data] of arrays.entries())
        checkEqual(await data.download(), end, `Stream ${i}`);
    },
  },
  {
    id: 'approximations',
    name: 'Approximate functions give the same bits on every SM, and after the module is loaded again',
    async run(rig) {
      const input = rig.random.floats(256);
      const copies = sized(rig, 4, 8 * rig.device.sms);
      const repeated = (values: Float32Array) =>
        new Float32Array(256 * copies).map((_, i) => values[i % 256]);
      const data = await rig.upload(repeated(input));
      const results: Float32Array[] = [];
      while (results.length < 2) {
        await using module = rig.context.loadModule(floatsModule.ptx);
        const out = rig.zeros(f32, data.length);
        const kernel = module.kernel('transcendental', [ptr(f32), ptr(f32), u32]);
        kernel.launch({ grid: copies, block: 256 }, out, data, data.length);
        results.push(await out.download());
      }
      const first = results[0].subarray(0, 256);
      const expected = Array.from(input, (x) => Math.sin(x) + Math.exp(x) / Math.sqrt(2 + x));
      checkClose(first, expected, { absolute: 1e-5 }, 'The first block');
      for (const result of results) checkEqual(result, repeated(first), 'Against the first block');
    },
  },
  ...onPairsAndContexts({
    id: 'handed-over',
    name: 'An iteration that moves to the other context half way gives the same bits',
    async run(rig) {
      const [start, end] = orbits(rig, 1000);
      const advance = async (values: Float32Array, context: Context) => {
        const data = await rig.upload(values, context);
        launch(rig, 'chaos', { ...covering(1000), stream: context.stream }, data, 1000, STEPS / 2);
        return data.download();
      };
      checkEqual(await advance(await advance(start, rig.context), rig.peer), end);
    },
  }),
]);
