import { isHeard } from '../queue/failures';

interface Range {
  readonly start: number;
  readonly end: number;
  readonly error: Error;
  /** A copy or a fill of it failed. A kernel's arguments are only in doubt: it may just read them. */
  readonly certain: boolean;
}

/** The bytes of one allocation that failed work should have written, by their offsets. */
export class Damage {
  #ranges: Range[] = [];

  get isEmpty(): boolean {
    return this.#ranges.length === 0;
  }

  add(start: number, bytes: number, error: Error, certain: boolean): void {
    this.#remove(start, bytes, (range) => certain || !range.certain);
    this.#ranges.push({ start, end: start + bytes, error, certain });
  }

  errorIn(start: number, bytes: number): Error | undefined {
    return this.#ranges.find((range) => range.start < start + bytes && start < range.end)?.error;
  }

  overwrite(start: number, bytes: number): void {
    this.#remove(start, bytes, () => true);
  }

  /** A program that has heard of a failure and launches again is taken to be redoing the work. */
  retry(start: number, bytes: number): void {
    this.#remove(start, bytes, ({ certain, error }) => !certain && isHeard(error));
  }

  #remove(start: number, bytes: number, test: (range: Range) => boolean): void {
    const end = start + bytes;
    this.#ranges = this.#ranges.flatMap((range) => {
      if (range.start >= end || start >= range.end || !test(range)) return range;
      const sides = [
        { ...range, end: start },
        { ...range, start: end },
      ];
      return sides.filter((side) => side.start < side.end);
    });
  }
}
