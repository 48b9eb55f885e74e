import { ArgumentError, type Context, UnsupportedError } from '@warpline/cuda-core';
import { GroupError, type MemberFailure } from './group-error';

/** The contexts of a group, and what can be said of them as a whole. */
export class Members {
  readonly contexts: readonly Context[];

  constructor(contexts: Context[]) {
    this.contexts = Object.freeze(contexts);
  }

  /** The place of a context in the group. `what` is the thing of the user's that it owns. */
  indexOf(context: Context, what: string): number {
    const index = this.contexts.indexOf(context);
    if (index >= 0) return index;
    const message = `${what} belongs to the ${context}, which is not a member of the group`;
    throw new ArgumentError('INVALID_ARGUMENT', message, context);
  }

  /** The member that should own managed memory, which all of them must support. */
  managedOwner(): number {
    const devices = this.contexts.map(({ device }) => device);
    const lacking = devices.findIndex((device) => !device.attribute('MANAGED_MEMORY'));
    if (lacking >= 0) {
      const message = `Member ${lacking} (device ${devices[lacking].ordinal}) has no managed memory`;
      throw new UnsupportedError('managed memory', message);
    }
    // The host is kept off the memory while kernels run only if the owner's device needs that.
    const exclusive = devices.findIndex((device) => !device.attribute('CONCURRENT_MANAGED_ACCESS'));
    return Math.max(exclusive, 0);
  }

  /** Waits for every task, then gives the results or names the member behind each failure. */
  async settle<T>(tasks: readonly Promise<T>[], memberOf = (task: number) => task): Promise<T[]> {
    const failures: MemberFailure[] = [];
    const results = (await Promise.allSettled(tasks)).map((outcome, task) => {
      if (outcome.status === 'fulfilled') return outcome.value;
      const member = memberOf(task);
      failures.push({
        member,
        device: this.contexts[member].device.ordinal,
        error: outcome.reason,
      });
      return undefined;
    });
    if (failures.length > 0) throw new GroupError(failures, results);
    return results as T[];
  }
}
