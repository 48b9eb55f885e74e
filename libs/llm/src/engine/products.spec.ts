import { f16, f32, roundUp, u16, u8 } from '@warpline/cuda-core';
import { openModel } from '@warpline/model-cache';
import { WEIGHT_TYPES } from '../model/spec';
import { dequantize } from '../testing/dequantize';
import { backend, distance, openContext, own } from '../testing/engine-rig';
import { GGML } from '../testing/model-files';
import { seededModel } from '../testing/seeded-model';
import { kernelsOf } from './kernels';
import { multiply } from './products';

/** The error of a product with an embedding of this shape. */
async function errorOf(
  type: string,
  rows: number,
  columns: number,
  counts: number[],
  hasTensorCores = true,
) {
  const context = openContext();
  const model = own(
    await openModel(
      seededModel({ layers: 0, tied: true, types: [type], vocabulary: rows, width: columns }),
    ),
  );
  const tensor = model.tensor('token_embd.weight');
  const bytes = await model.read(tensor);
  const exact = await dequantize(context, type, bytes, rows * columns);
  // compute-sanitizer takes a partial `cp.async` to read all 16 bytes. The simulator checks the exact end.
  const room = own(context.alloc(u8, roundUp(bytes.length, backend === 'cuda' ? 16 : 1)));
  const weights = room.slice(0, bytes.length);
  await weights.upload(bytes);
  const kernels = { ...kernelsOf(context, own), hasTensorCores };
  const order = { stream: context.stream, programmatic: true };
  const queue = { kernels, device: context.device, order, weights: () => weights };
  const stride = roundUp(columns, 256);

  let worst = 0;
  for (const tokens of counts) {
    const x = new Float32Array(tokens * stride).map((_, i) => (((i * 7919) % 257) - 128) / 64);
    const values = own(context.alloc(u16, x.length));
    await values.upload(Uint16Array.from(x, f16.encode));
    const output = own(context.zeros(f32, 4 * tokens * roundUp(rows, 4)));
    const [shares] = multiply(queue, [tensor], { values, stride }, tokens, output);
    const sums = await output.download();
    const errors = new Float64Array(tokens * rows).map((_, i) => {
      const [token, row] = [(i / rows) | 0, i % rows];
      let error = 0;
      for (let share = 0; share < shares.count; share++)
        error += sums[(share * tokens + token) * shares.stride + row];
      for (let k = 0; k < columns; k++) error -= exact[row * columns + k] * x[token * stride + k];
      return error;
    });
    worst = Math.max(worst, distance(errors, new Float64Array(errors.length)));
  }
  return worst;
}

describe.each(WEIGHT_TYPES)('%s weights', (type) => {
  // An odd number of blocks, so that rows start at every alignment and end inside a chunk.
  const columns = GGML[type][2] === 256 ? 768 : 352;

  it('multiply in each tensor-core kernel', async () => {
    expect(await errorOf(type, 21, columns, [3, 9, 65])).toBeLessThan(0.006);
  });

  it('multiply without tensor cores', async () => {
    expect(await errorOf(type, 5, columns, [5], false)).toBeLessThan(1e-5);
  });

  if (backend === 'cuda') {
    it('multiply where blocks fill the device and share long rows', async () => {
      expect(await errorOf(type, 531, 8448, [1, 8, 33])).toBeLessThan(0.008);
      expect(await errorOf(type, 531, 1280, [300])).toBeLessThan(0.008);
    });
  }
});

it.each(['F32', 'F16', 'BF16'])('multiplies %s rows of an odd length', async (type) => {
  expect(await errorOf(type, 7, 173, [2])).toBeLessThan(1e-5);
});

it('shares long rows among blocks', async () => {
  expect(await errorOf('Q4_K', 16, 8448, [1])).toBeLessThan(0.008);
});
