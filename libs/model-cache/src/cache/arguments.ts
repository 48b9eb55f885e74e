import {
  ArgumentError,
  checkOptions,
  type Context,
  invalidArgument,
  Stream,
  toSize,
} from '@warpline/cuda-core';
import type { AcquireOptions, WaitOptions } from './options';

/** The streams that a lease is for. */
export function streamsOf(options: AcquireOptions): Stream[] {
  checkOptions(options);
  const { stream = [] } = options;
  const streams = Array.isArray(stream) ? [...(stream as Stream[])] : [stream as Stream];
  if (streams.every((stream) => stream instanceof Stream)) return streams;
  const message = 'The stream must be a stream, or an array of them';
  throw new ArgumentError('INVALID_ARGUMENT', message, options.stream);
}

export function assertWaitOptions(options: WaitOptions): void {
  checkOptions(options);
  const { timeout = 0, label = '' } = options;
  if (typeof timeout !== 'number' || !(timeout >= 0))
    throw invalidArgument('The timeout', 'a number of milliseconds', timeout);
  if (typeof label !== 'string') throw invalidArgument('The label', 'a string', label);
}

export function assertContexts(contexts: readonly Context[]): void {
  const isValid =
    contexts.length > 0 &&
    new Set(contexts).size === contexts.length &&
    contexts.every((context) => context?.device);
  if (isValid) return;
  const message = 'Expected one or more different contexts, such as device.primaryContext()';
  throw new ArgumentError('INVALID_ARGUMENT', message, contexts);
}

/** A budget may be a fraction of something, or unlimited. */
export function toBudget(bytes: number | bigint, what = 'A budget'): number {
  if (bytes === Infinity) return bytes;
  return toSize(typeof bytes === 'number' ? Math.floor(bytes) : bytes, what, Infinity);
}
