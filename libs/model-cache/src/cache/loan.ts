import type { DeviceArray } from '@warpline/cuda-core';

/** A part of the cache's memory that can be invalidated by itself, and knows whether work uses it. */
export type Loan = DeviceArray<'u8'>;

/** Invalidates a loan. If something still uses it, it is among `draining` until the promise resolves. */
export function endLoan(loan: Loan, draining: Set<Loan>): Promise<unknown> | undefined {
  if (!loan.inUse) return void loan.dispose();
  draining.add(loan);
  return loan.unused().finally(() => draining.delete(loan));
}

/**
 * Waits for the queued work on ended loans, and then for `freed`, unless a graph or a worker keeps one.
 * Only the program can end those, and it may mean to do so after this wait.
 */
export async function unlessKept(loans: Loan[], freed: Promise<unknown> | undefined) {
  const outcomes = await Promise.allSettled(loans.map((loan) => loan[Symbol.asyncDispose]()));
  if (outcomes.every(({ status }) => status === 'fulfilled')) await freed;
}
