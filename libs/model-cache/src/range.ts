import { roundUp } from '@warpline/cuda-core';
import { quote } from './errors';

/** A run of bytes in a model's address space. */
export interface ByteRange {
  /** Where it starts, counted over the model's files laid end to end. */
  readonly offset: number;
  /** Its length. */
  readonly bytes: number;
}

/** A range, whose numbers may be bigints, or the exact name of a tensor. */
export type RangeLike =
  | string
  | {
      /** Where it starts in the model's address space. */
      readonly offset: number | bigint;
      /** Its length. */
      readonly bytes: number | bigint;
    };

/** One range or several. */
export type Ranges = RangeLike | Iterable<RangeLike>;

/** Every cached range starts at a multiple of this, as memory from `cuMemAlloc` does. */
export const ALIGNMENT = 256;

/** The device memory that a range of this length takes. */
export function padded(bytes: number): number {
  return roundUp(bytes, ALIGNMENT);
}

/** The device memory that these ranges or tensors take in a cache, as a budget counts it. */
export function paddedBytes(ranges: readonly Pick<ByteRange, 'bytes'>[]): number {
  return sumOf(ranges, ({ bytes }) => padded(bytes));
}

/** The first offset after a range. */
export function endOf(range: ByteRange): number {
  return range.offset + range.bytes;
}

/** Orders ranges by offset, each before those that it contains. */
export function outermostFirst(a: ByteRange, b: ByteRange): number {
  return a.offset - b.offset || b.bytes - a.bytes;
}

/** Adds up a measure of some items. */
export function sumOf<T>(items: readonly T[], measure: (item: T, index: number) => number): number {
  let total = 0;
  for (let index = 0; index < items.length; index++) total += measure(items[index], index);
  return total;
}

/** Names a range in a message. */
export function describeRange(range: Exclude<RangeLike, string>): string {
  const place = `${range.bytes} bytes at ${range.offset}`;
  return 'name' in range ? `tensor ${quote(String(range.name))} (${place})` : place;
}
