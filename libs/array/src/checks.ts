import { ArgumentError, checkOptions, invalidArgument } from '@warpline/cuda-core';

export const invalid = invalidArgument;

export function refusal(message: string, value?: unknown): ArgumentError {
  return new ArgumentError('INVALID_ARGUMENT', message, value);
}

export function toCount(value: number, what: string, least = 0): number {
  if (Number.isSafeInteger(value) && value >= least) return value;
  throw invalid(what, `an integer of at least ${least}`, value);
}

/** Refuses `sum(x, [1])` and `{ keepDims }`, which would otherwise be passed over in silence. */
export function toOptions<T extends object>(options: T | undefined, ...known: (keyof T)[]): T {
  return checkOptions(options, known) as T;
}

export function outOfRange(index: number | bigint, size: number | bigint): ArgumentError {
  const message = `Index ${index} is out of range for an axis of size ${size}`;
  return new ArgumentError('OUT_OF_BOUNDS', message, index, size);
}
