import { inspect } from 'node:util';
import { ArgumentError, Stream } from '@warpline/cuda-core';

/** The error for a `what` that should have been `expected`. */
export function refusal(what: string, expected: string, value: unknown): ArgumentError {
  const shown = inspect(value, { depth: 0, maxArrayLength: 8, maxStringLength: 60, compact: true });
  return new ArgumentError('INVALID_ARGUMENT', `${what} must be ${expected}, not ${shown}`, value);
}

/** A stream, a signal or an array given in place of the options would read as none. */
export function checkOptions<Options extends object>(
  options: Options | undefined,
  expected = 'an object of named settings',
): Partial<Options> {
  if (options === undefined) return {};
  const isObject = typeof options === 'object' && options !== null;
  if (isObject && !(options instanceof Stream || 'length' in options || 'aborted' in options)) {
    return options;
  }
  throw refusal('The options', expected, options);
}
