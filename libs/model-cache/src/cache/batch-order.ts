import { type ByteRange, outermostFirst } from '../range';

/** Below this length, a plain sort costs less than making the keys. */
const LEAST_KEYED = 64;

/** A range that its caller can no longer change. */
class RangeCopy implements ByteRange {
  readonly offset: number;
  readonly bytes: number;

  // In a literal, the first offset past 2^31 would make V8 rebuild every earlier copy.
  constructor({ offset, bytes }: ByteRange) {
    this.offset = offset;
    this.bytes = bytes;
  }
}

/** Copies of ranges that end by `limit`, outermost first, leaving out repeats and empty ones. */
export function distinctInOrder(ranges: readonly ByteRange[], limit: number): ByteRange[] {
  const copies =
    ranges.length < LEAST_KEYED
      ? ranges.map((range) => new RangeCopy(range))
      : copiesByOffset(ranges, limit);
  let offset = -1;
  const isStrictlyInOrder = copies.every(
    (range) => range.bytes > 0 && offset < (offset = range.offset),
  );
  if (isStrictlyInOrder) return copies;
  return copies
    .sort(outermostFirst)
    .filter(
      (range, i) => range.bytes > 0 && (i === 0 || outermostFirst(copies[i - 1], range) !== 0),
    );
}

/**
 * Sorts numbers that hold an offset above an index, which calls no JavaScript and so is ten times as
 * fast in a new process. Where both do not fit in 53 bits, close offsets may stay out of order.
 */
function copiesByOffset(ranges: readonly ByteRange[], limit: number): ByteRange[] {
  const places = 2 ** Math.ceil(Math.log2(ranges.length));
  const unit = Math.max(1, Math.ceil((limit * places) / 2 ** 52));
  const keys = new Float64Array(ranges.length);
  ranges.forEach(({ offset }, i) => (keys[i] = Math.floor(offset / unit) * places + i));
  keys.sort();
  return ranges.map((_, i) => new RangeCopy(ranges[keys[i] & (places - 1)]));
}
