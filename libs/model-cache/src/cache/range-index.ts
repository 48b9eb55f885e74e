import { type ByteRange, endOf } from '../range';
import { SortedList } from './sorted-list';

/** Lengths within one class differ by less than this factor. */
const CLASS_RATIO = 4;

interface SizeClass<T> {
  /** No range in the class is longer. */
  readonly longest: number;
  readonly byOffset: SortedList<T>;
}

/**
 * Finds ranges by what they contain. Ranges may overlap, but no two are equal. They are kept in
 * classes of similar length, which bounds how far before a place a range that covers it can start.
 */
export class RangeIndex<T extends ByteRange> {
  /** Only classes that have ranges, shortest first. */
  #classes: SizeClass<T>[] = [];
  #latest: SizeClass<T> | undefined;

  /** No range ends after this. It spares a sorted batch a search for each range. */
  reach = 0;

  /** The list in which `find` stopped. It is at the range that was tested or returned. */
  cursor = new SortedList<T>();

  add(range: T): void {
    this.reach = Math.max(this.reach, range.offset + range.bytes);
    this.#classOf(range).byOffset.add(range.offset, range);
  }

  delete(range: T): void {
    const { byOffset } = this.#classOf(range);
    byOffset.delete(range.offset, range);
    if (!byOffset.empty) return;
    this.#classes = this.#classes.filter((kept) => !kept.byOffset.empty);
    this.#latest = undefined;
  }

  /** A range that contains the given one and passes a test: the equal one first. Hot path. */
  find(
    offset: number,
    bytes: number,
    accepts: (range: T, offset: number) => boolean,
  ): T | undefined {
    const end = offset + bytes;
    if (end > this.reach) return undefined;
    for (const { longest, byOffset } of this.#classes) {
      if (longest < bytes) continue;
      let range = byOffset.atOrBefore(offset);
      this.cursor = byOffset;
      // Even testing a range for truth would read it.
      for (; range !== undefined && byOffset.key + longest >= end; range = byOffset.previous()) {
        if (byOffset.key - byOffset.tie >= end && accepts(range, offset)) return range;
      }
    }
    return undefined;
  }

  /** The ranges that share a byte with the given one, in no order. */
  overlapping(wanted: ByteRange): T[] {
    const found: T[] = [];
    for (const { longest, byOffset } of this.#classes) {
      let range = byOffset.atOrBefore(endOf(wanted) - 1);
      for (; range && range.offset + longest > wanted.offset; range = byOffset.previous()) {
        if (endOf(range) > wanted.offset) found.push(range);
      }
    }
    return found;
  }

  #classOf({ bytes }: ByteRange): SizeClass<T> {
    const latest = this.#latest;
    if (latest && bytes <= latest.longest && bytes * CLASS_RATIO > latest.longest) return latest;
    let longest = 1;
    while (longest < bytes) longest *= CLASS_RATIO;
    for (const known of this.#classes) if (known.longest === longest) return (this.#latest = known);
    // The tie is minus the length, so among ranges with one offset a backward walk meets the shortest first.
    const added = { longest, byOffset: new SortedList<T>((range) => -range.bytes) };
    this.#classes = [...this.#classes, added].sort((a, b) => a.longest - b.longest);
    return added;
  }
}
