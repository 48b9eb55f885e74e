// What generated code calls just before a `yield` that waits for nobody in particular.
import { completeCopies } from './async-copies';
import { leaveBarriers } from './barriers';
import { leaveCollectives } from './collectives';
import type { Thread } from './thread';

/** Goes to the back of the queue. */
export function pause(thread: Thread): void {
  thread.cluster.wake(thread);
}

/** Pauses, and counts as idle if the thread is looking at the same thing yet again. */
export function poll(thread: Thread, subject: number): void {
  thread.cluster.hasPolled = true;
  if (subject === thread.polled || subject === thread.polledBefore) thread.cluster.busyInPass--;
  else {
    thread.polledBefore = thread.polled;
    thread.polled = subject;
  }
  thread.cluster.wake(thread);
}

/** Ends a thread. Nobody waits for it any longer, so this may release others. */
export function exitThread(thread: Thread): void {
  const { warp, block, cluster } = thread;
  if (thread.copies) completeCopies(thread, -1);
  thread.coroutine = undefined;
  thread.exited = true;
  warp.live &= ~(1 << thread.lane);
  if (warp.live === 0) block.liveWarps--;
  cluster.liveThreads--;
  if (warp.inCollective !== 0) leaveCollectives(warp);
  if (warp.atBarrier !== 0 || warp.live === 0 || cluster.arrived > 0) leaveBarriers(thread);
}
