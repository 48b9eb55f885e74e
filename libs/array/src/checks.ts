import { inspect } from 'node:util';
import { ArgumentError } from '@warpline/cuda-core';

export function refusal(message: string, value?: unknown): ArgumentError {
  return new ArgumentError('INVALID_ARGUMENT', message, value);
}

export function invalid(what: string, expected: string, value: unknown): ArgumentError {
  const shown = inspect(value, { depth: 1, maxArrayLength: 12, maxStringLength: 60 });
  return refusal(`${what} must be ${expected}, not ${shown}`, value);
}

export function toCount(value: number, what: string, least = 0): number {
  if (Number.isSafeInteger(value) && value >= least) return value;
  throw invalid(what, `an integer of at least ${least}`, value);
}

/** Refuses `sum(x, 1)` and `{ keepDims }`, which would otherwise be passed over in silence. */
export function toOptions<T extends object>(options: T | undefined, ...known: (keyof T)[]): T {
  if (options === undefined) return {} as T;
  const plain = typeof options === 'object' && options !== null && !Array.isArray(options);
  if (plain && Object.keys(options).every((key) => known.includes(key as keyof T))) return options;
  throw invalid('The options', `an object with any of ${known.join(', ')}`, options);
}

export function outOfRange(index: number | bigint, size: number | bigint): ArgumentError {
  const message = `Index ${index} is out of range for an axis of size ${size}`;
  return new ArgumentError('OUT_OF_BOUNDS', message, index, size);
}
