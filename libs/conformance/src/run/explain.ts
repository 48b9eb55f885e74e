import { WarplineError } from '@warpline/cuda-core';
import { inspect, types } from 'node:util';

/** Why a case failed, from whatever it threw. */
export function explain(thrown: unknown): string {
  if (!types.isNativeError(thrown)) return `It threw ${inspect(thrown)}`;
  // When disposal fails as well, `using` wraps the first error, which is the cause.
  if ('suppressed' in thrown) return explain(thrown.suppressed);
  if (thrown instanceof WarplineError) return thrown.message;
  const origin = thrown.stack?.match(/^\s+(at .*)$/m)?.[1];
  return [`${thrown.name}: ${thrown.message}`, origin].filter(Boolean).join('\n');
}
