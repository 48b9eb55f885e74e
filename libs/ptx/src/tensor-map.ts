/** A tensor in global memory, and the box of it that one copy moves. Axes go innermost first. */
export interface TensorMap {
  /** The address of its first element. */
  readonly address: number;
  /** The size of an element. */
  readonly elementBytes: number;
  /** Its extents, for up to five axes. */
  readonly shape: readonly number[];
  /** The bytes between neighbours along each axis. */
  readonly strides: readonly number[];
  /** The extents of the box. */
  readonly box: readonly number[];
  /** Along each axis, every how many elements of the box one is moved. */
  readonly steps: readonly number[];
  /** The width of the swizzle pattern in shared memory, or 16 for none. */
  readonly swizzleBytes: number;
  /** Whether elements outside the tensor are read as NaN rather than zero. */
  readonly fillsWithNaN: boolean;
}

export const TENSOR_MAP_BYTES = 128;
const MAGIC = 0x70616d74;
const [FIRST_AXIS, AXIS_BYTES] = [16, 20];

/** The 128 bytes that the tensor copy instructions take. Their layout is not the hardware's. */
export function encodeTensorMap(map: TensorMap): Uint8Array {
  const bytes = Buffer.alloc(TENSOR_MAP_BYTES);
  bytes.writeUInt32LE(MAGIC);
  bytes.set([map.shape.length, map.elementBytes, map.swizzleBytes, +map.fillsWithNaN], 4);
  bytes.writeDoubleLE(map.address, 8);
  map.shape.forEach((extent, axis) => {
    const at = FIRST_AXIS + axis * AXIS_BYTES;
    bytes.writeDoubleLE(extent, at);
    bytes.writeDoubleLE(map.strides[axis], at + 8);
    bytes.writeUInt16LE(map.box[axis], at + 16);
    bytes.writeUInt16LE(map.steps[axis], at + 18);
  });
  return bytes;
}

/** @internal */
export function decodeTensorMap(bytes: Buffer): TensorMap | undefined {
  const [rank, elementBytes, swizzleBytes, fillsWithNaN] = bytes.subarray(4, 8);
  if (bytes.readUInt32LE() !== MAGIC || rank > 5) return undefined;
  const axes = Array.from({ length: rank }, (_, axis) => FIRST_AXIS + axis * AXIS_BYTES);
  return {
    address: bytes.readDoubleLE(8),
    elementBytes,
    shape: axes.map((at) => bytes.readDoubleLE(at)),
    strides: axes.map((at) => bytes.readDoubleLE(at + 8)),
    box: axes.map((at) => bytes.readUInt16LE(at + 16)),
    steps: axes.map((at) => bytes.readUInt16LE(at + 18)),
    swizzleBytes,
    fillsWithNaN: fillsWithNaN !== 0,
  };
}
