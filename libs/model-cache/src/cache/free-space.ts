import { SortedList } from './sorted-list';

export interface Hole {
  readonly start: number;
  readonly bytes: number;
}

/** The unused parts of a line of bytes. Holes that touch are one hole. */
export class FreeSpace {
  bytes = 0;
  readonly #byStart = new SortedList<Hole>();
  readonly #bySize = new SortedList<Hole>((hole) => hole.start);

  /** The smallest hole that is large enough. */
  bestFit(bytes: number): Hole | undefined {
    return this.#bySize.atOrAfter(bytes);
  }

  /** The last hole that starts by `position`. */
  atOrBefore(position: number): Hole | undefined {
    return this.#byStart.atOrBefore(position);
  }

  give(start: number, bytes: number): void {
    let end = start + bytes;
    const after = this.#byStart.atOrBefore(end);
    if (after?.start === end) end += this.#remove(after).bytes;
    const before = this.#byStart.atOrBefore(start);
    if (before && before.start + before.bytes === start) start = this.#remove(before).start;
    this.#add(start, end);
  }

  /** Takes from one end of the smallest hole that is large enough, and returns the start. */
  take(bytes: number, fromTop: boolean): number | undefined {
    const hole = this.bestFit(bytes);
    if (!hole) return undefined;
    const start = fromTop ? hole.start + hole.bytes - bytes : hole.start;
    this.#carve(hole, start, bytes);
    return start;
  }

  /** Takes exactly these bytes, if all are free. */
  takeAt(start: number, bytes: number): boolean {
    const hole = this.#byStart.atOrBefore(start);
    if (!hole || hole.start + hole.bytes < start + bytes) return false;
    this.#carve(hole, start, bytes);
    return true;
  }

  #carve(hole: Hole, start: number, bytes: number): void {
    this.#remove(hole);
    this.#add(hole.start, start);
    this.#add(start + bytes, hole.start + hole.bytes);
  }

  #add(start: number, end: number): void {
    if (start === end) return;
    const hole = { start, bytes: end - start };
    this.#byStart.add(start, hole);
    this.#bySize.add(hole.bytes, hole);
    this.bytes += hole.bytes;
  }

  #remove(hole: Hole): Hole {
    this.#byStart.delete(hole.start, hole);
    this.#bySize.delete(hole.bytes, hole);
    this.bytes -= hole.bytes;
    return hole;
  }
}
