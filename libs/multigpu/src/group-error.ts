import { inspect, types } from 'node:util';
import { WarplineError } from '@warpline/cuda-core';

/** What went wrong for one member of a group. */
export interface MemberFailure {
  /** The member's place in the group. */
  readonly member: number;
  /** The ordinal of its device. */
  readonly device: number;
  /** What was thrown. */
  readonly error: unknown;
}

/** Work that was given to several members failed on some. `cause` is the first failure's error. */
export class GroupError extends WarplineError<'MEMBER_FAILED'> {
  /** Every failure, in the order that the work was given out. */
  readonly failures: readonly MemberFailure[];
  /** What each piece of the work gave, in that order, with `undefined` for those that failed. */
  readonly results: readonly unknown[];

  /** @internal */
  constructor(failures: readonly MemberFailure[], results: readonly unknown[] = []) {
    super('MEMBER_FAILED', failures.map(describe).join('\n'), { cause: failures[0].error });
    this.failures = failures;
    this.results = results;
  }
}

function describe({ member, device, error }: MemberFailure): string {
  const reason = types.isNativeError(error) ? error.message : inspect(error);
  return `Member ${member} (device ${device}) failed: ${reason}`;
}
