import type { Timeline } from './timeline';

/** Work that waits in a stream's host-side queue. */
export interface Operation {
  /** Hands the driver what it can without blocking. True once nothing is left to hand over. */
  advance(): boolean;
  /** Hands the driver all the rest, blocking as needed. */
  finishSync(): void;
  /** Whether it waits for a promise, so that `finishSync` cannot end it. */
  readonly needsEventLoop?: boolean;
  /** The operation will not be advanced again. Returns whether it reports the error itself. */
  abandon?(error: Error): boolean;
}

/** An operation that is handed over in one go, once `isReady` holds. */
export function singleStep(submit: () => void, isReady?: () => boolean): Operation {
  return {
    advance() {
      if (isReady && !isReady()) return false;
      submit();
      return true;
    },
    finishSync: submit,
  };
}

/** Makes `waiter` wait on the device for an operation of `source`, which may still be on the host. */
export function crossStreamWait(
  waiter: Timeline,
  source: Timeline,
  sequence: number,
  sharesFailure: boolean,
): Operation {
  source.pin(sequence);
  const follower = { timeline: waiter, sequence: waiter.issued + 1 };
  // Where the driver refuses to wait, the host does, or what follows would race with the source.
  let refused = false;
  const handOver = (): boolean => {
    try {
      waiter.context.call('cuStreamWaitEvent', waiter.handle, source.eventFor(sequence), 0);
      if (sharesFailure) source.addFollower(sequence, follower);
    } catch {
      refused = true;
    }
    return !refused;
  };
  const finish = (): true => {
    waiter.context.assertHealthy();
    if (!sharesFailure) return true;
    source.context.assertHealthy();
    // What follows would read the results of work that never ran.
    const failure = source.failures.at(sequence);
    if (failure) throw failure;
    return true;
  };
  return {
    advance() {
      if (source.submitted < sequence) return false;
      const ordered =
        source.completed >= sequence || (refused ? source.isDone(sequence) : handOver());
      return ordered && finish();
    },
    finishSync() {
      source.flushSync(sequence);
      if (source.completed < sequence && !handOver()) {
        source.context.call('cuStreamSynchronize', source.handle);
      }
      finish();
    },
  };
}
