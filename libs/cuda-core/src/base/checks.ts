import { inspect } from 'node:util';
import { AbortError, ArgumentError } from './errors';

/** A count of bytes or elements: a safe integer, as a number or a bigint. */
export type Size = number | bigint;

/** A value as an error message shows it. */
export function show(value: unknown): string {
  const brief = { depth: 0, maxArrayLength: 4, maxStringLength: 60 };
  return inspect(value, { ...brief, compact: true, breakLength: Infinity });
}

/** The `INVALID_ARGUMENT` error for a `what` that should have been `expected`. */
export function invalid(
  what: string,
  expected: string,
  value: unknown,
  limit?: number,
): ArgumentError {
  const message = `${what} must be ${expected}, not ${show(value)}`;
  return new ArgumentError('INVALID_ARGUMENT', message, value, limit);
}

/** Checks a size or an offset, and gives it as an exact number no greater than `limit`. */
export function toSize(value: Size, what: string, limit = Number.MAX_SAFE_INTEGER): number {
  if ((typeof value !== 'bigint' && !Number.isInteger(value)) || value < 0) {
    throw invalid(what, 'a whole number that is not negative', value);
  }
  if (value > limit) {
    const message = `${what} is ${value}, beyond the limit of ${limit}`;
    throw new ArgumentError('OUT_OF_BOUNDS', message, value, limit);
  }
  return Number(value);
}

/** The entry of `table` that a user's string names. */
export function choose<V>(table: Readonly<Record<string, V>>, key: string, what: string): V {
  if (Object.hasOwn(table, key)) return table[key];
  throw invalid(what, `one of ${Object.keys(table).join(', ')}`, key);
}

/** A name that is safe to hand to C, which would cut it at a NUL. */
export function toName(name: string, what: string): string {
  if (typeof name !== 'string' || name === '' || name.includes('\0')) {
    throw invalid(what, 'a name', name);
  }
  return name;
}

/** Resources, lists, fences and promises, memory, signals and types. Spelt out, since it is a hot path. */
const isNotSettings = (value: object) =>
  Symbol.dispose in value ||
  Symbol.iterator in value ||
  'then' in value ||
  'length' in value ||
  'aborted' in value ||
  'HostArray' in value;

const NO_OPTIONS = Object.freeze({});

/**
 * Checks a function's options, which may be left out. A stream, memory, signal or list given in their
 * place would read as no options, and so quietly put work on the wrong stream. A `signal` must be an
 * `AbortSignal`, and an `onProgress` a function.
 *
 * @param keys - Where given, any other key is refused.
 */
export function checkOptions<Options extends object>(
  options: Options | undefined,
  keys?: readonly (keyof Options)[],
): Partial<Options> {
  if (options === undefined) return NO_OPTIONS;
  const isBare = typeof options !== 'object' || !options || isNotSettings(options);
  if (isBare) throw invalid('The options', 'an object of named settings', options);
  const { signal, onProgress } = options as { signal?: AbortSignal; onProgress?: unknown };
  if (signal && typeof signal.addEventListener !== 'function') {
    throw invalid('The signal', 'an AbortSignal', signal);
  }
  if (onProgress && typeof onProgress !== 'function') {
    throw invalid('onProgress', 'a function', onProgress);
  }
  const stray = keys && Object.keys(options).find((key) => !keys.includes(key as keyof Options));
  if (stray !== undefined) throw invalid('An option', `one of ${keys?.join(', ')}`, stray);
  return options;
}

/** Throws an {@link AbortError} if the signal has been aborted. */
export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new AbortError(signal);
}
