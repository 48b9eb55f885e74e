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

  get largest(): number {
    return this.#bySize.atOrBefore(Number.MAX_SAFE_INTEGER)?.bytes ?? 0;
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

  /** Takes from the smallest hole that is large enough, and returns the start. */
  take(bytes: number): number | undefined {
    const hole = this.#bySize.atOrAfter(bytes);
    if (hole) this.#carve(hole, hole.start, bytes);
    return hole?.start;
  }

  /** Takes whichever of these bytes are free. */
  remove(start: number, bytes: number): void {
    for (
      let hole;
      (hole = this.atOrBefore(start + bytes - 1)) && hole.start + hole.bytes > start;
    ) {
      this.#carve(hole, start, bytes);
    }
  }

  #carve(hole: Hole, start: number, bytes: number): void {
    this.#remove(hole);
    this.#add(hole.start, start);
    this.#add(start + bytes, hole.start + hole.bytes);
  }

  #add(start: number, end: number): void {
    if (start >= end) return;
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
