import { inspect } from 'node:util';
import { ArgumentError } from '@warpline/cuda-core';

/** The error for a `what` that should have been `expected`. */
export function refusal(what: string, expected: string, value: unknown): ArgumentError {
  const shown = inspect(value, { depth: 0, maxArrayLength: 8, maxStringLength: 60, compact: true });
  return new ArgumentError('INVALID_ARGUMENT', `${what} must be ${expected}, not ${shown}`, value);
}
