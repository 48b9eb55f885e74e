import { choose, invalid, checkOptions } from '../../base/checks';
import { ArgumentError, UnsupportedError } from '../../base/errors';
import { CUtensorMapDataType } from '../../driver/generated/enums';
import { addressOf } from '../../native/host-memory';
import { allocationOf, type DeviceSlice } from '../memory/device-slice';
import type { ParameterType } from './parameter-type';
import type { ScalarName } from './scalar';

/** A tensor in device memory, and the tiles in which kernels copy it. Axes go outermost first. */
export interface TensorMapOptions {
  /** The tensor's length along each of one to five axes, such as `[rows, columns]`. */
  readonly shape: readonly number[];
  /** A tile's length along each axis, up to 256. Its rows must be a multiple of 16 bytes. */
  readonly box: readonly number[];
  /** Elements from one index to the next, for every axis but the last. By default there are no gaps. */
  readonly strides?: readonly number[];
  /** The span in bytes over which a tile's rows are swizzled in shared memory. No row may be longer. */
  readonly swizzle?: 0 | 32 | 64 | 128;
  /** How many bytes the L2 cache fetches at a time. By default the device decides. */
  readonly l2Bytes?: 0 | 64 | 128 | 256;
  /** What a tile reads beyond the tensor's edge: `zero` (the default), or for floats `nan`. */
  readonly fill?: 'zero' | 'nan';
}

const BYTES = 128;
const ALIGN = 64;
/** Addresses, strides and a tile's rows are all multiples of this many bytes. */
const UNIT = 16;
const MAX_AXES = 5;

/** Copies move bits, so a signed type with no code of its own uses the unsigned one's. */
const DATA_TYPES = {
  ...{ i8: 'UINT8', u8: 'UINT8', i16: 'UINT16', u16: 'UINT16' },
  ...{ i32: 'INT32', u32: 'UINT32', i64: 'INT64', u64: 'UINT64' },
  ...{ f16: 'FLOAT16', bf16: 'BFLOAT16', f32: 'FLOAT32', f64: 'FLOAT64' },
} satisfies Record<ScalarName, string>;

/** Checks a list of `count` lengths, and gives it innermost first, as the driver takes it. */
function inward(name: string, lengths: readonly number[] | undefined, count: number, most: number) {
  const fits = (length: number) => Number.isInteger(length) && length >= 1 && length <= most;
  if (lengths?.length === count && Array.from(lengths).every(fits)) return lengths.toReversed();
  throw invalid(`A tensor map's ${name}`, `${count} integers from 1 to ${most}`, lengths, most);
}

function layoutOf({ type, length, position }: DeviceSlice, options: Partial<TensorMapOptions>) {
  const axes = Math.min(options.shape?.length || 1, MAX_AXES);
  const shape = inward('shape', options.shape, axes, 2 ** 32);
  const box = inward('box', options.box, axes, 256);
  let dense = 1;
  const strides = options.strides
    ? inward('strides', options.strides, axes - 1, 2 ** 40 / type.bytes - 1)
    : shape.slice(0, -1).map((extent) => (dense *= extent));
  const end = strides.reduce((sum, stride, axis) => sum + stride * (shape[axis + 1] - 1), shape[0]);
  if (end > length) {
    const message = `The tensor spans ${end} elements, but its memory has ${length}`;
    throw new ArgumentError('OUT_OF_BOUNDS', message, end, length);
  }

  const [rowBytes, ...strideBytes] = [box[0], ...strides].map((count) => count * type.bytes);
  const aligned = { address: [position], strides: strideBytes, "box's rows": [rowBytes] };
  for (const [name, sizes] of Object.entries(aligned)) {
    const odd = sizes.find((size) => size % UNIT !== 0);
    if (odd) throw invalid(`A tensor map's ${name}`, `a multiple of ${UNIT} bytes`, odd);
  }
  if (options.swizzle && rowBytes > options.swizzle) {
    throw invalid("A swizzled box's rows", `at most ${options.swizzle} bytes`, rowBytes);
  }
  if (options.fill === 'nan' && !type.name.includes('f')) {
    throw invalid(`The fill of a tensor of ${type.name}`, 'zero', options.fill);
  }
  return { shape, box, strideBytes };
}

/**
 * A `CUtensorMap`, with which a kernel copies tiles by `cp.async.bulk.tensor`. It needs no disposal,
 * and stops working when its memory is disposed. It needs compute capability 9.0.
 *
 * @example
 * ```ts
 * const tiles = new TensorMap(matrix, { shape: [rows, columns], box: [64, 64], swizzle: 128 });
 * module.kernel('multiply', [tensorMap]).launch(shape, tiles);
 * ```
 */
export class TensorMap {
  /** The memory that it describes. */
  readonly memory: DeviceSlice;
  readonly #bytes: Uint8Array;
  readonly #encode: (address: number) => void;
  #address: number;

  constructor(memory: DeviceSlice, options: TensorMapOptions) {
    allocationOf(memory, "A tensor map's memory").assertAlive();
    const { device, state } = memory.context;
    if (device.computeCapability.major < 9) {
      const message = `Tensor maps need compute capability 9.0, which device ${device.ordinal} lacks`;
      throw new UnsupportedError('tensor maps', message);
    }
    const { swizzle = 0, l2Bytes = 0, fill = 'zero' } = checkOptions(options);
    const modes = [
      choose({ 0: 0, 32: 1, 64: 2, 128: 3 }, String(swizzle), 'swizzle'),
      choose({ 0: 0, 64: 1, 128: 2, 256: 3 }, String(l2Bytes), 'l2Bytes'),
      choose({ zero: 0, nan: 1 }, fill, 'fill'),
    ] as const;
    const { shape, box, strideBytes } = layoutOf(memory, checkOptions(options));
    const room = new Uint8Array(new ArrayBuffer(BYTES + ALIGN));
    const start = ALIGN - (addressOf(room) % ALIGN);
    this.memory = memory;
    this.#bytes = room.subarray(start, start + BYTES);
    const dataType = `CU_TENSOR_MAP_DATA_TYPE_${DATA_TYPES[memory.type.name]}`;
    this.#encode = (address) =>
      state.call(
        'cuTensorMapEncodeTiled',
        this.#bytes,
        CUtensorMapDataType[dataType as keyof typeof CUtensorMapDataType],
        shape.length,
        address,
        BigUint64Array.from(shape, BigInt),
        // With one axis there are no strides, but the driver still refuses a null pointer.
        BigUint64Array.from([...strideBytes, 0], BigInt),
        Uint32Array.from(box),
        new Uint32Array(shape.length).fill(1),
        0,
        ...modes,
      );
    this.#encode((this.#address = memory.position));
  }

  /** Its 128 bytes, for a kernel that finds it in device memory. */
  get bytes(): Uint8Array {
    // New memory may move until its first use.
    const { pointer } = this.memory;
    if (pointer !== this.#address) this.#encode((this.#address = pointer));
    return this.#bytes;
  }
}

/** A `const __grid_constant__ CUtensorMap` parameter. A launch keeps the map's memory alive. */
export const tensorMap: ParameterType<TensorMap> = {
  name: 'tensorMap',
  bytes: BYTES,
  align: ALIGN,
  ptxTypes: [],
  write(to, offset, value, timeline) {
    if (!(value instanceof TensorMap)) return 'a TensorMap';
    value.memory.allocation.use(timeline);
    new Uint8Array(to.buffer, to.byteOffset).set(value.bytes, offset);
    return undefined;
  },
};
