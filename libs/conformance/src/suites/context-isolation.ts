import { f32 } from '@warpline/cuda-core';
import { getBlas } from '@warpline/cuda-core/blas';
import { check, checkEqual, checkThrows } from '../case/checks';
import { needs } from '../case/needs';
import { defineSuite, onPairsAndContexts } from '../case/suite';
import { checkUsable, launchBasic, seeded, step } from '../fixtures/basics';
import { groupOfTwo } from '../fixtures/group';
import { covering } from '../fixtures/launcher';
import { range } from '../reference/words';

const filled = (length: number, value: number) => new Float32Array(length).fill(value);

export const contextIsolation = defineSuite('context-isolation', [
  ...onPairsAndContexts({
    id: 'usable',
    name: 'Each context is usable, is on the device asked for, and has handles of its own',
    async run(rig) {
      const { contexts } = await groupOfTwo(rig);
      for (const [member, context] of contexts.entries()) {
        const asked = rig.devices[member] ?? rig.device;
        const current = new Int32Array(1).fill(-1);
        context.whileCurrent(() => rig.driver.cuCtxGetDevice(current));
        checkEqual(
          [context.device.ordinal, current[0]],
          [asked.ordinal, asked.handle],
          'Its device',
        );
        await checkUsable(rig, context);
      }
      const [a, b] = contexts;
      check(a.handle !== b.handle, 'Both have the same context handle');
      check(a.stream.handle !== b.stream.handle, 'Both have the same stream handle');
      const [first, second] = contexts.map((context) => launchBasic.load(rig, context));
      check(first.handle !== second.handle, 'Both have the same module handle');
    },
  }),
  ...onPairsAndContexts({
    id: 'cublas',
    name: 'Each context has a cuBLAS handle of its own, which multiplies its own matrices',
    needs: [needs.cublas],
    async run(rig) {
      const { contexts } = await groupOfTwo(rig);
      const handles = contexts.map((context) => getBlas(context));
      check(handles[0].handle !== handles[1].handle, 'Both have the same cuBLAS handle');
      const [m, n, k] = [5, 7, 9];
      for (const blas of handles) {
        // Small whole numbers make the product exact in any order.
        const matrix = (length: number) => Float32Array.from(rig.random.integers(length, 16));
        const [left, right] = [matrix(m * k), matrix(k * n)];
        const a = await rig.upload(left, blas.context);
        const b = await rig.upload(right, blas.context);
        const c = rig.zeros(f32, m * n, blas.context);
        blas.gemm({ m, n, k, a, b, c });
        const dot = (row: number, column: number) =>
          range(k).reduce((sum, i) => sum + left[row * k + i] * right[i * n + column], 0);
        const product = range(m).flatMap((row) => range(n).map((column) => dot(row, column)));
        checkEqual(await c.download(), product, `The product in ${blas.context}`);
      }
    },
  }),
  ...onPairsAndContexts({
    id: 'separate-data',
    name: '256 floats in each context come back unchanged',
    async run(rig) {
      const group = await groupOfTwo(rig);
      const inputs = [0, 1000].map((base) => Float32Array.from(range(256), (i) => base + i));
      const arrays = await group.run((context, member) => rig.upload(inputs[member], context));
      for (const [member, array] of arrays.entries()) {
        checkEqual(await array.download(), inputs[member], `The floats in ${array.context}`);
      }
    },
  }),
  ...onPairsAndContexts({
    id: 'undisturbed',
    name: "A sum in one context leaves the other's memory as it was",
    async run(rig) {
      const [first, second] = (await groupOfTwo(rig)).contexts;
      const bystander = await rig.upload(filled(512, 1), second);
      const a = await rig.upload(filled(512, 1), first);
      const b = await rig.upload(filled(512, 1), first);
      const sum = rig.zeros(f32, 512, first);
      launchBasic(rig, 'addFloats', { ...covering(512), stream: first.stream }, sum, a, b, 512);
      checkEqual(await sum.download(), filled(512, 2), 'The sum');
      checkEqual(await bystander.download(), filled(512, 1), "The other context's memory");
    },
  }),
  ...onPairsAndContexts({
    id: 'foreign-memory',
    name: "A kernel is refused the other context's memory, and outlives that context",
    async run(rig) {
      const [, foreign] = await seeded(rig, 64, rig.peer);
      const [, own] = await seeded(rig, 64);
      const reach = () => step(rig, own, foreign, 0);
      await checkThrows(reach, 'UNREACHABLE_MEMORY', `${rig.context}`, `${rig.peer}`);
      await rig.peer[Symbol.asyncDispose]();
      await checkUsable(rig);
    },
  }),
]);
