import { AbortError } from '@warpline/cuda-core';
import { addAbortListener } from 'node:events';

/** Waits for some work, or throws as soon as a signal is aborted. */
export async function unlessAborted(work: Promise<unknown>, signal: AbortSignal): Promise<void> {
  let abort!: () => void;
  const aborted = new Promise<void>((resolve) => (abort = resolve));
  using _ = addAbortListener(signal, abort);
  await Promise.race([work, aborted]);
  if (signal.aborted) throw new AbortError(signal);
}
