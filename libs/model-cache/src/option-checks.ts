import { ArgumentError } from '@warpline/cuda-core';
import { inspect } from 'node:util';

/** Whether a value is an object of named settings, and not a list, a signal, a resource or the like. */
export function isSettings(value: unknown): value is object {
  const isOrdinary = Object.prototype.toString.call(value) === '[object Object]';
  return isOrdinary && !(Symbol.dispose in (value as object));
}

/** A signal, a budget or a context passed by itself would pass for options, and be quietly ignored. */
export function assertOptions(options: unknown, example: string): void {
  if (!isSettings(options)) throw invalid(`options such as ${example}`, options);
  const { signal, onProgress } = options as { signal?: AbortSignal; onProgress?: unknown };
  if (signal && typeof signal.addEventListener !== 'function') {
    throw invalid('an AbortSignal', signal);
  }
  if (onProgress && typeof onProgress !== 'function') {
    throw invalid('a function for onProgress', onProgress);
  }
}

/** The refusal of an argument of the wrong kind. */
export function invalid(expected: string, value: unknown): ArgumentError {
  const message = `Expected ${expected}, not ${inspect(value, { depth: -1 })}`;
  return new ArgumentError('INVALID_ARGUMENT', message, value);
}
