/** The least multiple of `step` that is no less than `value`. */
export const roundUp = (value: number, step: number): number => Math.ceil(value / step) * step;
