import type { Device, DeviceSlice, Stream } from '@warpline/cuda-core';
import type { Tensor } from '@warpline/model-cache';
import { type Format, formatOf } from './formats';
import type { Kernels } from './kernels';

/** Where launches go. */
export interface Queue {
  readonly kernels: Kernels;
  readonly device: Device;
  /** Options of every launch. */
  readonly order: { readonly stream: Stream; readonly programmatic: boolean };
  /** A tensor's memory. */
  weights(tensor: Tensor): DeviceSlice;
}

/** float16 activations, a row for each token. */
export interface Rows {
  readonly values: DeviceSlice;
  readonly stride: number;
}

/** A product in float32, as `count` terms that the next kernel adds: [count][tokens][stride]. */
export interface Shares {
  readonly values: DeviceSlice | null;
  readonly count: number;
  readonly tokens: number;
  readonly stride: number;
}

export const roundUp = (value: number, unit: number) => Math.ceil(value / unit) * unit;

/** Whether tensor cores can take a matrix. */
export function isTuned(kernels: Kernels, { shape }: Tensor): boolean {
  return kernels.hasTensorCores && shape[1] % 32 === 0;
}

/** What starting and ending a block costs, as a number of columns. */
const BLOCK_OVERHEAD = 384;

/** The kernel and launch shape for `tiles` tiles of 16 rows. kernels/product.cuh explains the sizes. */
export function planProduct(
  device: Device,
  { chunk, pitch }: Format,
  {
    tiles,
    columns,
    tokens,
    mostShares,
  }: Record<'tiles' | 'columns' | 'tokens' | 'mostShares', number>,
) {
  const chunks = Math.ceil(columns / chunk);
  if (tokens <= 8) {
    const warps = Math.min(8, chunks);
    const shares = Math.max(
      1,
      Math.min(mostShares, Math.floor(chunks / 16), Math.floor((3 * device.sms) / tiles)),
    );
    return {
      width: 8,
      grid: [tiles, 1, shares],
      block: 32 * warps,
      sharedBytes: warps * 32 * pitch,
    } as const;
  }

  const width = tokens <= 64 ? 32 : 128;
  const step = Math.min(8192 / width, chunk);
  const inputSlots = width === 32 ? 2 : 3;
  const weightSlots = step < chunk ? 2 : inputSlots;
  const bytesFor = (warps: number) =>
    inputSlots * width * step * 2 + warps * weightSlots * 32 * pitch;
  let warps = width === 32 ? 4 : 8;
  while (warps > 1 && (bytesFor(warps) > device.limits.sharedBytesPerBlock || warps >= tiles))
    warps /= 2;

  const [across, down] = [Math.ceil(tokens / width), Math.ceil(tiles / (2 * warps))];
  const atOnce = device.sms * (width === 32 ? 2 : 1);
  const cost = (shares: number) =>
    Math.ceil((across * down * shares) / atOnce) *
    (Math.ceil(chunks / shares) * chunk + BLOCK_OVERHEAD);
  let shares = 1;
  for (let more = 2; more <= Math.min(mostShares, chunks, 8); more++)
    if (cost(more) < cost(shares)) shares = more;
  return {
    width,
    grid: [across, down, shares],
    block: 32 * warps,
    sharedBytes: bytesFor(warps),
  } as const;
}

function launch(
  queue: Queue,
  matrices: readonly Tensor[],
  input: Rows,
  tokens: number,
  output: Rows,
  { activation = 0, mostShares = 1 },
): number {
  const [{ dtype, shape }] = matrices;
  const columns = shape[1];
  const rows = matrices.map((matrix) => matrix.shape[0]);
  const tiles = activation
    ? Math.ceil(rows[0] / 8)
    : rows.reduce((sum, count) => sum + Math.ceil(count / 16), 0);
  const { width, ...plan } = exports.planProduct(queue.device, formatOf(dtype), {
    tiles,
    columns,
    tokens,
    mostShares,
  }) as ReturnType<typeof planProduct>;
  const [weights0, weights1 = null, weights2 = null] = matrices.map((matrix) =>
    queue.weights(matrix),
  );
  const [rows0, rows1 = 0, rows2 = 0] = rows;
  queue.kernels.products(dtype)[width].launch(
    { ...plan, ...queue.order },
    {
      ...{ weights0, weights1, weights2, rows0, rows1, rows2, columns, tokens, activation },
      ...{
        input: input.values,
        inputStride: input.stride,
        output: output.values,
        outputStride: output.stride,
      },
    },
  );
  return plan.grid[2];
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
  output: DeviceSlice,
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
