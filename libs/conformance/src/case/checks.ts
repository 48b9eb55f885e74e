import { WarplineError } from '@warpline/cuda-core';
import { inspect, isDeepStrictEqual, types } from 'node:util';

/** A machine gave a wrong answer. */
export class CheckError extends WarplineError<'CHECK_FAILED'> {
  /** Makes a failure with the given account. */
  constructor(message: string) {
    super('CHECK_FAILED', message);
  }
}

/** Says what is being checked: a phrase, or one for each index of an array. */
export type Subject = string | ((index: number) => string);

/** Fails with `message` unless `condition` holds. */
export function check(condition: unknown, message: string): asserts condition {
  if (!condition) throw new CheckError(message);
}

function show(value: unknown): string {
  const text = inspect(value, { breakLength: Infinity });
  const isWord = typeof value === 'bigint' || Number.isSafeInteger(value);
  return isWord && Number(value) > 9 ? `${value} (0x${(value as number).toString(16)})` : text;
}

const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || types.isTypedArray(value);

function haveSameBytes(a: unknown, b: unknown): boolean {
  if (!types.isTypedArray(a) || !types.isTypedArray(b)) return false;
  const [left, right] = [a, b].map((x) => Buffer.from(x.buffer, x.byteOffset, x.byteLength));
  return a[Symbol.toStringTag] === b[Symbol.toStringTag] && left.equals(right);
}

function checkElements<T>(
  actual: ArrayLike<T>,
  expected: ArrayLike<T>,
  subject: Subject,
  agree: (actual: T, expected: T) => boolean,
): void {
  const about = (index: number) => (typeof subject === 'string' ? subject : subject(index));
  if (actual.length !== expected.length) {
    throw new CheckError(`${about(0)}: expected ${expected.length} values, got ${actual.length}`);
  }
  let first = -1;
  let wrong = 0;
  for (let i = 0; i < actual.length; i++) {
    if (!agree(actual[i], expected[i]) && wrong++ === 0) first = i;
  }
  if (wrong === 0) return;
  throw new CheckError(
    `${about(first)}: at index ${first}, expected ${show(expected[first])}, ` +
      `got ${show(actual[first])}. ${wrong} of ${actual.length} differ`,
  );
}

const same = (a: unknown, b: unknown) => Object.is(a, b) || isDeepStrictEqual(a, b);

/**
 * Fails unless two values are the same. For arrays, typed or not, it gives the first index that
 * differs with both values. All NaNs are the same, and the two zeros differ.
 */
export function checkEqual<T>(actual: ArrayLike<T>, expected: ArrayLike<T>, what?: Subject): void;
/** Fails unless two values are the same. */
export function checkEqual<T>(actual: T, expected: T, what?: string): void;
export function checkEqual(actual: unknown, expected: unknown, what: Subject = 'The result'): void {
  if (haveSameBytes(actual, expected)) return;
  if (isList(actual) && isList(expected)) return checkElements(actual, expected, what, same);
  if (same(actual, expected)) return;
  throw new CheckError(`${String(what)}: expected ${show(expected)}, got ${show(actual)}`);
}

/** How far a value may be from its reference: the sum of both allowances. */
export interface Tolerance {
  /** A fixed allowance. */
  readonly absolute?: number;
  /** An allowance as a fraction of the reference. */
  readonly relative?: number;
}

/** As {@link checkEqual}, within a tolerance. */
export function checkClose(
  actual: ArrayLike<number>,
  expected: ArrayLike<number>,
  { absolute = 0, relative = 0 }: Tolerance,
  what: Subject = 'The result',
): void {
  checkElements(actual, expected, what, (got, wanted) =>
    Number.isFinite(wanted)
      ? Math.abs(got - wanted) <= absolute + relative * Math.abs(wanted)
      : Object.is(got, wanted),
  );
}

/**
 * Fails unless `action` throws or rejects with the given `code`, and a message that holds each fact.
 * A number must stand whole in the message: 48 is not found in 148. Resolves to the error.
 */
export async function checkThrows(
  action: () => unknown,
  code: string,
  ...facts: (string | number | bigint)[]
): Promise<WarplineError> {
  try {
    await action();
  } catch (thrown) {
    const error = thrown as WarplineError;
    check(
      error?.code === code,
      `Expected the error ${code}, got ${error?.code}: ${error?.message}`,
    );
    const numbers: string[] = error.message.match(/\d+/g) ?? [];
    for (const fact of facts) {
      const found = (typeof fact === 'string' ? error.message : numbers).includes(String(fact));
      check(found, `The message should mention ${fact}: ${error.message}`);
    }
    return error;
  }
  throw new CheckError(`Expected the error ${code}, but there was none`);
}
