import type { Metadata } from '../metadata';
import type { Tensor } from '../tensor';

/** The most tensors that one file may hold. The largest real models have about 500,000 in all. */
export const MAX_TENSORS = 4_000_000;

/** The most dimensions that a tensor may have. */
export const MAX_DIMENSIONS = 64;

/** The deepest that arrays and objects may nest in a header. */
export const MAX_NESTING = 64;

const HEAD_BYTES = 32 * 1024;

/** What the header readers need of a file or a buffer. */
export interface ByteSource {
  readonly path: string;
  readonly bytes: number;
  /** Fills `into` from `fileOffset` on, or throws. */
  read(fileOffset: number, into: Uint8Array): Promise<void>;
}

/** A tensor with no `modelId`, whose `offset` is its `fileOffset`, until its file gets a place in a model. */
export type TensorRecord = { -readonly [Field in keyof Tensor]: Tensor[Field] };

/** What one file says of itself. */
export interface Header {
  readonly format: 'gguf' | 'safetensors' | 'raw';
  readonly byteOrder: 'little' | 'big';
  readonly metadata: Metadata;
  /** In the order of their data. */
  readonly tensors: TensorRecord[];
}

/** Reads up to `bytes` bytes into a new buffer. */
export async function readBytes(source: ByteSource, start: number, bytes: number): Promise<Buffer> {
  const buffer = Buffer.allocUnsafe(Math.min(bytes, source.bytes - start));
  await source.read(start, buffer);
  return buffer;
}

/** A file's first bytes. They say what it is, and hold the whole header of most safetensors files. */
export function readHead(source: ByteSource): Promise<Buffer> {
  return readBytes(source, 0, HEAD_BYTES);
}

/** Orders tensors by their data, empty ones first. */
export function inFileOrder(a: Tensor, b: Tensor): number {
  return a.offset - b.offset || a.bytes - b.bytes;
}
