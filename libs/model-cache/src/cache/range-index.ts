import { ALIGNMENT, type ByteRange } from '../range';
import { type Cover, type DatedRange, RangeTree } from './range-tree';
import { SortedList } from './sorted-list';

/** Lengths within one class differ by less than this factor. */
const CLASS_RATIO = 4;

/** A range that would have this many near it in its class is part of a crowd. */
const CROWDED = 16;

type Test<T> = (range: T) => boolean;
const acceptsAny = () => true;

interface SizeClass<T> {
  /** No range in the class is longer. */
  readonly longest: number;
  readonly byOffset: SortedList<T>;
}

/**
 * Finds ranges by what they contain. Ranges may overlap, but no two are equal. They are kept in
 * classes of similar length, which bounds how far before a place a range that covers it can start.
 * Where so many overlap that walking back that far would be slow, the newcomers go in trees instead.
 */
export class RangeIndex<T extends DatedRange> {
  /** Only classes that have ranges, shortest first. */
  #classes: SizeClass<T>[] = [];
  #latest: SizeClass<T> | undefined;
  #crowd: RangeTree<T> | undefined;
  /** The crowd again, by the remainder of the offset, so that a search meets only aligned ranges. */
  readonly #crowdByPhase: (RangeTree<T> | undefined)[] = [];

  /**
   * No range ends after this. It spares a sorted batch a search for each range. Starting as a small
   * integer would make V8 throw away the code that reads it when it passes 2^31.
   */
  reach = -Infinity;

  add(range: T): void {
    const { offset, bytes } = range;
    const sizeClass = this.#classOf(range);
    if (offset < this.reach && isCrowdedAt(sizeClass, offset)) {
      (this.#crowd ??= new RangeTree()).add(range);
      (this.#crowdByPhase[offset % ALIGNMENT] ??= new RangeTree()).add(range);
    } else {
      sizeClass.byOffset.add(offset, range);
    }
    this.reach = Math.max(this.reach, offset + bytes);
  }

  delete(range: T): void {
    if (this.#crowd?.equalTo(range)) {
      this.#crowdByPhase[range.offset % ALIGNMENT]?.delete(range);
      this.#crowd.delete(range);
      if (this.#crowd.empty) this.#crowd = undefined;
      return;
    }
    const { byOffset } = this.#classOf(range);
    byOffset.delete(range.offset, range);
    if (!byOffset.empty) return;
    this.#classes = this.#classes.filter((kept) => !kept.byOffset.empty);
    this.#latest = undefined;
  }

  clear(): void {
    this.#classes = [];
    this.#latest = this.#crowd = undefined;
    this.#crowdByPhase.length = 0;
  }

  /** A range that contains the given one and passes a test: the equal one first. Hot path. */
  find(offset: number, bytes: number, accepts: Test<T> = acceptsAny): T | undefined {
    return offset + bytes > this.reach
      ? undefined
      : this.#find(offset, bytes, accepts, 1, this.#crowd);
  }

  /** As `find`, among the ranges that the given one lies aligned in. */
  findAligned(offset: number, bytes: number, accepts: Test<T> = acceptsAny): T | undefined {
    if (offset + bytes > this.reach) return undefined;
    return this.#find(offset, bytes, accepts, ALIGNMENT, this.#crowdByPhase[offset % ALIGNMENT]);
  }

  /** The cover of `offset` by ranges whose serials are below `before`. */
  coverOf(offset: number, before: number): Cover<T> {
    let best: Cover<T> = { range: undefined, end: offset };
    for (const { longest, byOffset } of this.#classes) {
      let range = byOffset.atOrBefore(offset);
      for (; range && byOffset.key + longest > best.end; range = byOffset.previous()) {
        const end = range.offset + range.bytes;
        if (end > best.end && (range.serial ?? 0) < before) best = { range, end };
      }
    }
    return this.#crowd?.coverOf(offset, before, best) ?? best;
  }

  /** The first offset after this one at which a range starts, or `Infinity`. */
  startAfter(offset: number): number {
    return this.#classes.reduce(
      (start, { byOffset }) => Math.min(start, byOffset.atOrAfter(offset + 1)?.offset ?? start),
      this.#crowd?.startAfter(offset) ?? Infinity,
    );
  }

  /** The ranges that pass a test, in no order. */
  filter(accepts: (range: T) => boolean): T[] {
    const found: T[] = [];
    const collect = (range: T): false => {
      if (accepts(range)) found.push(range);
      return false;
    };
    for (const { byOffset } of this.#classes) {
      for (let range = byOffset.atOrBefore(this.reach); range; range = byOffset.previous()) {
        collect(range);
      }
    }
    this.#crowd?.find(Infinity, 0, collect);
    return found;
  }

  #find(
    offset: number,
    bytes: number,
    accepts: Test<T>,
    alignment: number,
    crowd?: RangeTree<T>,
  ): T | undefined {
    const end = offset + bytes;
    const equal = crowd?.equalTo({ offset, bytes });
    if (equal && accepts(equal)) return equal;
    for (const { longest, byOffset } of this.#classes) {
      if (longest < bytes) continue;
      let range = byOffset.atOrBefore(offset);
      // Even testing a range for truth would read it.
      for (; range !== undefined && byOffset.key + longest >= end; range = byOffset.previous()) {
        const { key, tie } = byOffset;
        const isAligned = key === offset || (offset - key) % alignment === 0;
        if (key - tie >= end && isAligned && accepts(range)) return range;
      }
    }
    return crowd?.find(offset, end, accepts);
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

function isCrowdedAt<T>({ longest, byOffset }: SizeClass<T>, offset: number): boolean {
  let near = 0;
  let range = byOffset.atOrBefore(offset + longest);
  for (; range !== undefined && byOffset.key + longest >= offset; range = byOffset.previous()) {
    if (++near === CROWDED) return true;
  }
  return false;
}
