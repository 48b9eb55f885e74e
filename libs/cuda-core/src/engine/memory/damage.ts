import { firstWhere } from '../../base/first-where';
import { isHeard } from '../queue/failures';

/** Bytes that failed work should have written. */
export interface Range {
  readonly start: number;
  readonly end: number;
  readonly error: Error;
}

/** Ranges that do not overlap, in order. A failed read of a model spoils tens of thousands at once. */
class Ranges {
  readonly all: Range[] = [];

  first(start: number, end: number): Range | undefined {
    const range = this.all.at(this.#indexFrom(start));
    return range && start < end && range.start < end ? range : undefined;
  }

  add(range: Range): void {
    this.cut(range.start, range.end);
    if (range.start < range.end) this.all.splice(this.#indexFrom(range.start), 0, range);
  }

  /** Takes out, and gives, what lies between two offsets and passes the test. */
  cut(start: number, end: number, test = (_: Range) => true): Range[] {
    const taken: Range[] = [];
    for (let i = this.#indexFrom(start); start < end && this.all[i]?.start < end; i++) {
      const range = this.all[i];
      if (!test(range)) continue;
      const sides = [
        { ...range, end: start },
        { ...range, start: end },
      ].filter((side) => side.start < side.end);
      this.all.splice(i, 1, ...sides);
      i += sides.length - 1;
      taken.push({ ...range, start: Math.max(start, range.start), end: Math.min(end, range.end) });
    }
    return taken;
  }

  #indexFrom(offset: number): number {
    return firstWhere(this.all, ({ end }) => end > offset);
  }
}

/** The bytes of one allocation that failed work should have written, by their offsets. */
export class Damage {
  /** A copy or a fill of these failed, and no call was told. */
  readonly #certain = new Ranges();
  /** A kernel's arguments are only in doubt: it may just read them. */
  readonly #doubtful = new Ranges();

  get isEmpty(): boolean {
    return this.#certain.all.length + this.#doubtful.all.length === 0;
  }

  add(start: number, bytes: number, error: Error, certain: boolean): void {
    (certain ? this.#certain : this.#doubtful).add({ start, end: start + bytes, error });
  }

  errorIn(start: number, bytes: number): Error | undefined {
    const end = start + bytes;
    return (this.#certain.first(start, end) ?? this.#doubtful.first(start, end))?.error;
  }

  overwrite(start: number, bytes: number): void {
    for (const ranges of [this.#certain, this.#doubtful]) ranges.cut(start, start + bytes);
  }

  /** A program that has heard of a failure and launches again is taken to be redoing the work. Gives what that clears. */
  retry(start: number, bytes: number): Range[] {
    return this.#doubtful.cut(start, start + bytes, ({ error }) => isHeard(error));
  }
}
