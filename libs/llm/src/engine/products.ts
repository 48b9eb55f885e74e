import type { Device, DeviceSlice, Stream } from '@warpline/cuda-core';
import type { Tensor } from '@warpline/model-cache';
import { formatOf } from './formats';
import type { Kernels } from './kernels';
import { narrowShape, tiledShape } from './product-shapes';

/** Where launches go. */
export interface Queue {
  readonly kernels: Kernels;
  readonly device: Device;
  /** Options of every launch. */
  readonly order: { readonly stream: Stream; readonly programmatic: boolean };
  /** A tensor's memory. */
  weights(tensor: Tensor): DeviceSlice<'u8'>;
}

/** The bits of float16 activations, a row for each token. */
export interface Rows {
  readonly values: DeviceSlice<'u16'>;
  readonly stride: number;
}

/** A product in float32, as `count` terms that the next kernel adds: [count][tokens][stride]. */
export interface Shares {
  readonly values: DeviceSlice<'f32'> | null;
  readonly count: number;
  readonly tokens: number;
  readonly stride: number;
}

export const roundUp = (value: number, unit: number) => Math.ceil(value / unit) * unit;

/** Whether tensor cores can take a matrix. */
export function isTuned(kernels: Kernels, { shape }: Tensor): boolean {
  return kernels.hasTensorCores && shape[1] % 32 === 0;
}

/** Launches a tensor-core product, and gives the number of its shares. */
function launch(
  queue: Queue,
  matrices: readonly Tensor[],
  input: Rows,
  tokens: number,
  output: { values: DeviceSlice; stride: number },
  { activation = 0, mostShares = 1 },
): number {
  const [{ dtype }] = matrices;
  const columns = matrices[0].shape[1];
  const rows = matrices.map((matrix) => matrix.shape[0]);
  const tiles = activation
    ? Math.ceil(rows[0] / 8)
    : rows.reduce((sum, count) => sum + Math.ceil(count / 16), 0);
  const [weights0, weights1 = null, weights2 = null] = matrices.map((matrix) =>
    queue.weights(matrix),
  );
  const [rows0, rows1 = 0, rows2 = 0] = rows;
  const product = {
    ...{ weights0, weights1, weights2, rows0, rows1, rows2, columns, tokens, activation },
    ...{ input: input.values, inputStride: input.stride },
    ...{ output: output.values, outputStride: output.stride },
  };

  const kernels = queue.kernels.products(dtype);
  const size = { tiles, columns, tokens, mostShares };
  if (tokens <= 8) {
    const { chunk } = formatOf(dtype);
    const shape = narrowShape(
      queue.device,
      chunk,
      (matrices[0].bytes * chunk) / (rows0 * columns),
      size,
    );
    kernels[8].launch({ ...shape, ...queue.order }, product);
    return shape.grid[2];
  }
  const { width, ...shape } = tiledShape(queue.device, formatOf(dtype), size);
  kernels[width].launch({ ...shape, ...queue.order }, product);
  return shape.grid[2];
}

/** A matrix as the kernels that read any format take it. */
export function matrixOf(queue: Queue, tensor: Tensor) {
  const [rows, columns] = tensor.shape;
  return { weights: queue.weights(tensor), format: formatOf(tensor.dtype).id, rows, columns };
}

/** The float32 values that {@link multiply} needs for each token and share. */
export function outputWidth(matrices: readonly Tensor[]): number {
  return matrices.reduce((sum, { shape }) => sum + roundUp(shape[0], 4), 0);
}

/**
 * Multiplies up to three matrices by one input, into `output`, which holds float32. Neighbours of one
 * type share a launch, and the columns are shared among blocks where that fills the device.
 */
export function multiply(
  queue: Queue,
  matrices: readonly Tensor[],
  input: Rows,
  tokens: number,
  output: DeviceSlice<'f32'>,
  mostShares = Math.floor(output.length / (tokens * outputWidth(matrices))),
): Shares[] {
  const [first] = matrices;
  if (!first) return [];
  const tuned = isTuned(queue.kernels, first);
  const other = tuned ? matrices.findIndex(({ dtype }) => dtype !== first.dtype) : 1;
  const together = other < 0 ? matrices : matrices.slice(0, other);
  const stride = outputWidth(together);

  let count = 1;
  if (tuned)
    count = launch(queue, together, input, tokens, { values: output, stride }, { mostShares });
  else {
    const grid = [Math.ceil(first.shape[0] / 4), Math.ceil(tokens / 4)] as const;
    const { product } = queue.kernels.portable();
    const matrix = matrixOf(queue, first);
    product.launch(
      { grid, block: [32, 4], ...queue.order },
      matrix,
      input.values,
      input.stride,
      tokens,
      output,
      stride,
    );
  }

  let column = 0;
  const results = together.map(({ shape }) => {
    const values = output.slice(column);
    column += shape[0];
    return { values, count, tokens, stride };
  });
  const rest = output.slice(count * tokens * stride);
  return [
    ...results,
    ...multiply(queue, matrices.slice(together.length), input, tokens, rest, mostShares),
  ];
}

/** Writes `activation(gate · input) * (up · input)` with one launch. Both are tuned, and of one type. */
export function multiplyGated(
  queue: Queue,
  matrices: readonly [gate: Tensor, up: Tensor],
  activation: number,
  input: Rows,
  tokens: number,
  output: Rows,
): void {
  launch(queue, matrices, input, tokens, output, { activation });
}
