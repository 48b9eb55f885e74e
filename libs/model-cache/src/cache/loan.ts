import type { DeviceArray } from '@warpline/cuda-core';

/** A part of the cache's memory that can be invalidated by itself, and knows whether work uses it. */
export type Loan = DeviceArray<'u8'>;

/** Disposed loans and streams that something still uses. */
export type Draining = Set<AsyncDisposable>;

/** Keeps a disposed loan or stream among those that are draining, until it has `ended`. */
export function drain(
  one: AsyncDisposable,
  ended: Promise<void>,
  draining: Draining,
): Promise<void> {
  draining.add(one);
  return ended.finally(() => draining.delete(one));
}

/** Invalidates a loan. If something still uses it, gives a promise of the end of that. */
export function endLoan(loan: Loan, draining: Draining): Promise<void> | undefined {
  if (loan.inUse) return drain(loan, loan.unused(), draining);
  loan.dispose();
  return undefined;
}

/**
 * Waits for the queued work on what is draining, and then for `freed`, unless a graph or a worker keeps a loan.
 * Only the program can end those, and it may mean to do so after this wait.
 */
export async function unlessKept(draining: AsyncDisposable[], freed: Promise<unknown> | undefined) {
  const outcomes = await Promise.allSettled(draining.map((one) => one[Symbol.asyncDispose]()));
  if (outcomes.every(({ status }) => status === 'fulfilled')) await freed;
}
