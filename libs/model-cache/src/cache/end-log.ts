import { firstWhere } from '@warpline/cuda-core';

/** When claims ended, so that each end need not visit the waiters for which it is progress. */
export class EndLog {
  /** Both fields rise, since an end makes the earlier ends of younger claims irrelevant. */
  readonly #ends: { serial: number; at: number }[] = [];

  get length(): number {
    return this.#ends.length;
  }

  add(serial: number, at: number): void {
    const ends = this.#ends;
    while (ends.length > 0 && ends[ends.length - 1].serial > serial) ends.pop();
    ends.push({ serial, at });
  }

  /** When a claim older than `serial` last ended. */
  lastBefore(serial: number): number {
    const ends = this.#ends;
    const older = firstWhere(ends, (end) => end.serial >= serial);
    return older > 0 ? ends[older - 1].at : -Infinity;
  }

  clear(): void {
    this.#ends.length = 0;
  }
}
