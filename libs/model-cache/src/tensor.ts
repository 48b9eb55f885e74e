import { ArgumentError, toSize } from '@warpline/cuda-core';
import { quote } from './errors';
import { type ByteRange } from './range';

/** A named range of a model. It is plain data. */
export interface Tensor extends ByteRange {
  /** Its name in the file. */
  readonly name: string;
  /** The format's name for its element type, such as `F16` or `Q4_K`. */
  readonly dtype: string;
  /** Its dimensions, outermost first in both formats. A scalar has none. It is frozen. */
  readonly shape: readonly number[];
  /** Its model's {@link Model.id}. Other models refuse it. */
  readonly modelId: string;
  /** The path of the file that holds it. */
  readonly file: string;
  /** Where it starts in that file. */
  readonly fileOffset: number;
  /** The layer that its name puts it in, if any. */
  readonly layer: number | undefined;
  /**
   * False for a GGUF tensor of an unknown type. Its exact size is then unknown too, `bytes` is the
   * distance to the next tensor, and loading it is refused.
   */
  readonly loadable: boolean;
}

/** The number of elements in a shape. It is inexact past 2^53, where no file can hold them. */
export function elementsOf(shape: readonly number[]): number {
  return shape.includes(0) ? 0 : shape.reduce((product, length) => product * length, 1);
}

const recentShapes = new Array<readonly number[] | undefined>(251);

/**
 * A frozen shape, which is usually one given out before. Half a million tensors have only a few
 * shapes, and arrays of their own would double the objects that the collector has to move.
 */
export function sharedShape(shape: number[]): readonly number[] {
  const slot = shape.reduce((hash, length) => (hash * 31 + length) % recentShapes.length, 0);
  const known = recentShapes[slot];
  const isSame = known?.length === shape.length && shape.every((length, i) => length === known[i]);
  return isSame ? known : (recentShapes[slot] = Object.freeze(shape.slice()));
}

/** Entries `start` up to `end` of the outermost dimension, given the elements in a whole block. */
export function sliceTensor(tensor: Tensor, start: number, end: number, block: number): Tensor {
  const name = quote(tensor.name);
  if (tensor.shape.length === 0) {
    throw new ArgumentError('INVALID_ARGUMENT', `Tensor ${name} is a scalar`, tensor.name);
  }
  const [length, ...inner] = tensor.shape;
  if (toSize(start, 'start') > toSize(end, 'end') || end > length) {
    const message = `Slice ${start} to ${end} is outside tensor ${name}, whose outermost dimension is ${length}`;
    throw new ArgumentError('OUT_OF_BOUNDS', message, end, length);
  }
  const byteAt = (index: number): number => {
    if (index === 0) return 0;
    // The product can pass 2^53 even though the quotient cannot.
    const scaled = BigInt(index) * BigInt(tensor.bytes);
    if (scaled % BigInt(length) !== 0n || (index * elementsOf(inner)) % block !== 0) {
      const message = `Index ${index} of tensor ${name} falls inside a block of ${tensor.dtype}`;
      throw new ArgumentError('INVALID_ARGUMENT', message, index);
    }
    return Number(scaled / BigInt(length));
  };
  const skipped = byteAt(start);
  return {
    ...tensor,
    shape: sharedShape([end - start, ...inner]),
    offset: tensor.offset + skipped,
    fileOffset: tensor.fileOffset + skipped,
    bytes: byteAt(end) - skipped,
  };
}
