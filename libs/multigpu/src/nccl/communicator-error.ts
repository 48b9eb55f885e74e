import { WarplineError } from '@warpline/cuda-core';
import { type Nccl, ncclResult_t } from '@warpline/cuda-core/driver';

/** A communicator could not be joined, or has failed and cannot be used again. */
export class CommunicatorError extends WarplineError<'RANK_TIMEOUT' | 'COMMUNICATION_FAILED'> {
  /** The rank that reports it, which need not be the one at fault. */
  readonly rank: number;

  /** @internal */
  constructor(code: CommunicatorError['code'], rank: number, problem: string, cause?: unknown) {
    super(code, `Rank ${rank} ${problem}`, cause === undefined ? undefined : { cause });
    this.rank = rank;
  }
}

/** @internal */
export function ncclFailure(
  nccl: Nccl,
  rank: number,
  during: string,
  result: number,
): CommunicatorError {
  const name = Object.keys(ncclResult_t)[result] ?? `error ${result}`;
  const detail = nccl.lastError().trim() || 'NCCL_DEBUG=INFO tells more';
  return new CommunicatorError('COMMUNICATION_FAILED', rank, `got ${name} ${during}: ${detail}`);
}

/** @internal */
export function timeoutFailure(rank: number, timeout: number, what: string): CommunicatorError {
  return new CommunicatorError('RANK_TIMEOUT', rank, `waited ${timeout} ms for ${what}`);
}
