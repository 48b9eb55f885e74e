import { ArgumentError, type Context, Stream } from '@warpline/cuda-core';
import { assertOptions } from '../option-checks';
import { toSize } from '../range';
import type { AcquireOptions, ModelCacheOptions } from './options';

/** The streams that a lease is for. */
export function streamsOf(options: AcquireOptions): Stream[] {
  assertOptions(options, '{ stream } or { context }');
  const streams = [options.stream ?? []].flat();
  if (streams.every((stream) => stream instanceof Stream)) return streams;
  const message = 'The stream must be a stream, or an array of them';
  throw new ArgumentError('INVALID_ARGUMENT', message, options.stream);
}

/** Checks the contexts, and gives the budget of each. */
export function budgetsFor(
  contexts: readonly Context[],
  budget: ModelCacheOptions['budget'],
): number[] {
  if (
    contexts.length === 0 ||
    new Set(contexts).size < contexts.length ||
    !contexts.every((context) => context?.device)
  ) {
    const message = 'A cache needs one or more different contexts, such as device.primaryContext()';
    throw new ArgumentError('INVALID_ARGUMENT', message, contexts);
  }
  const budgets =
    typeof budget === 'object' && budget ? budget : contexts.map(() => budget ?? Infinity);
  if (budgets.length !== contexts.length) {
    const message = `There are ${budgets.length} budgets for ${contexts.length} contexts`;
    throw new ArgumentError('INVALID_ARGUMENT', message, budget, contexts.length);
  }
  return budgets.map((bytes) =>
    bytes === Infinity
      ? bytes
      : toSize(typeof bytes === 'number' ? Math.floor(bytes) : bytes, 'A budget'),
  );
}
