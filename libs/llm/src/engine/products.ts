import { type Device, type DeviceSlice, roundUp, type Stream } from '@warpline/cuda-core';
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

/** The uses of a layer's experts, as the route kernel sorts them: up to `count` groups of up to `size`. */
export interface Grouping {
  readonly groups: DeviceSlice;
  readonly uses: DeviceSlice;
  readonly size: number;
  readonly count: number;
}

/** The bits of float16 activations, a row for each token. */
export interface Rows {
  readonly values: DeviceSlice<'u16'>;
  readonly stride: number;
  /** If set, a row is a use of an expert, and is multiplied by that expert's `matrix`: gate 0, up 1, down 2. */
  readonly routing?: Grouping & { readonly matrix: number };
}

/** As the kernels take it. */
function routingOf({ routing }: Rows) {
  const { groups = null, uses = null, matrix = 0 } = routing ?? {};
  return { groups, uses, matrix };
}

/** A product in float32, as `count` terms that the next kernel adds: [count][tokens][stride]. */
export interface Shares {
  readonly values: DeviceSlice<'f32'> | null;
  readonly count: number;
  readonly tokens: number;
  readonly stride: number;
}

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
  const { routing } = input;
  const columns = matrices[0].shape[1];
  const rows = matrices.map((matrix) => matrix.shape[0]);
  const tiles = activation
    ? Math.ceil(rows[0] / 8)
    : rows.reduce((sum, count) => sum + Math.ceil(count / 16), 0);
  const [weights0, weights1 = null, weights2 = null] = matrices.map((matrix) =>
    routing ? null : queue.weights(matrix),
  );
  const [rows0, rows1 = 0, rows2 = 0] = rows;
  const product = {
    ...{ weights0, weights1, weights2, rows0, rows1, rows2, columns, tokens, activation },
    ...{ input: input.values, inputStride: input.stride, routing: routingOf(input) },
    ...{ output: output.values, outputStride: output.stride },
  };

  const kernels = queue.kernels.products(dtype);
  const size = {
    tiles,
    columns,
    tokens: routing?.size ?? tokens,
    groups: routing?.count ?? 1,
    mostShares,
  };
  if (size.tokens <= 8) {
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
export function matrixOf(tensor: Tensor, weights: DeviceSlice<'u8'> | null) {
  const [rows, columns] = tensor.shape;
  return { weights, format: formatOf(tensor.dtype).id, rows, columns };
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
  const { routing } = input;
  const tuned = isTuned(queue.kernels, first);
  const other = tuned ? matrices.findIndex(({ dtype }) => dtype !== first.dtype) : 1;
  const together = other < 0 ? matrices : matrices.slice(0, other);
  const stride = outputWidth(together);

  let count = 1;
  if (tuned)
    count = launch(queue, together, input, tokens, { values: output, stride }, { mostShares });
  else {
    const { size = tokens, count: groups = 1 } = routing ?? {};
    const grid = [Math.ceil(first.shape[0] / 4), Math.ceil(size / 4), groups] as const;
    const { product } = queue.kernels.portable();
    const matrix = matrixOf(first, routing ? null : queue.weights(first));
    product.launch(
      { grid, block: [32, 4], ...queue.order },
      matrix,
      routingOf(input),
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
  const next = {
    ...input,
    routing: routing && { ...routing, matrix: routing.matrix + together.length },
  };
  return [
    ...results,
    ...multiply(queue, matrices.slice(together.length), next, tokens, rest, mostShares),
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
