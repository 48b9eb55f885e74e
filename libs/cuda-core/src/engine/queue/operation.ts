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
export function singleStep(
  submit: () => void,
  isReady?: () => boolean,
  makeReady?: () => void,
): Operation {
  return {
    advance() {
      if (isReady && !isReady()) return false;
      submit();
      return true;
    },
    finishSync() {
      makeReady?.();
      submit();
    },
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
  return singleStep(
    () => {
      if (sharesFailure) source.context.assertHealthy();
      if (source.completed < sequence) {
        waiter.context.call('cuStreamWaitEvent', waiter.handle, source.eventFor(sequence), 0);
        if (sharesFailure) source.addFollower(sequence, follower);
      }
      // What follows would read the results of work that never ran.
      const failure = sharesFailure && source.failures.at(sequence);
      if (failure) throw failure;
    },
    () => source.submitted >= sequence,
    () => source.flushSync(sequence),
  );
}
