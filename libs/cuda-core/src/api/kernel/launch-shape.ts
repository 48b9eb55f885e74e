import { LimitError } from '../../base/errors';
import { invalid } from '../../base/checks';

/** An extent in one, two or three dimensions: `256`, or `[16, 16]`. */
export type Dim3 = number | readonly [x: number, y?: number, z?: number];

/** @internal A checked extent. It is rewritten for each launch, so that launching allocates nothing. */
export class Extent3 {
  x = 1;
  y = 1;
  z = 1;

  constructor(
    private readonly what: string,
    private readonly limits: readonly [number, number, number],
    private readonly least: 0 | 1 = 1,
  ) {}

  get volume(): number {
    return this.x * this.y * this.z;
  }

  set(value: Dim3): this {
    if (typeof value === 'number') {
      this.x = this.#axis(value, 0);
      this.y = this.z = 1;
    } else if (typeof value === 'object' && value?.length <= 3) {
      this.x = this.#axis(value[0], 0);
      this.y = this.#axis(value[1] ?? 1, 1);
      this.z = this.#axis(value[2] ?? 1, 2);
    } else throw invalid(this.what, 'a number, or an array of up to three', value);
    return this;
  }

  #axis(value: number, axis: number): number {
    const { least } = this;
    const limit = this.limits[axis];
    if (typeof value === 'number' && value >= least && value <= limit && (value | 0) === value) {
      return value;
    }
    const what = `${this.what} in ${'xyz'[axis]}`;
    if (!Number.isInteger(value) || value < least) {
      throw invalid(what, least === 0 ? 'an integer from 0 up' : 'a positive integer', value);
    }
    throw new LimitError(`${what} is ${value}, but the limit is ${limit}`, value, limit);
  }
}
