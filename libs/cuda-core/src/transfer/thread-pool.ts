import * as timers from 'node:timers';
import { Fifo } from '../base/fifo';
import type { Interest, Pollable, Poller } from '../engine/poller';
import { HostThread, MAX_CALLS } from '../native/host-thread';
import type { Done } from './transfer';
import { tuning } from './tuning';

// Taken at load, so that fake timers installed by a user's tests never reach it.
const { setTimeout } = timers;

/** What one thread does of a job at a time. Each of its methods may throw, which fails the job. */
export interface Share {
  readonly bytes: number;
  /** Queues one call. */
  start(thread: HostThread): void;
  /** Called when that has ended. Gives what is left to do, if anything. */
  finish?(thread: HostThread): Share | undefined;
  /** Does it all on the calling thread, for when no other can be had. */
  runHere(): void;
}

/** Work that has been given to a pool. */
export interface Queued {
  /** How many of its shares no thread has yet. */
  readonly waiting: number;
}

/** A job ends with the last of its shares, giving the first error. */
interface Job extends Queued {
  waiting: number;
  left: number;
  error: Error | undefined;
  readonly done: Done;
}

interface Task {
  readonly share: Share;
  readonly job: Job;
}

/** A thread, and what it has been given. */
interface Lane {
  readonly thread: HostThread;
  readonly tasks: Task[];
  bytes: number;
}

/** Shares jobs among host threads, which it starts on demand, and polls for their ends. */
export class ThreadPool implements Pollable {
  readonly #waiting = new Fifo<Task>();
  readonly #lanes: Lane[] = [];
  #running = 0;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(private readonly poller: Poller) {}

  get interest(): Interest {
    return this.#running > 0 ? 'foreground' : 'none';
  }

  /** `done` is called once, when no thread is touching the job's memory any more. */
  run(shares: readonly Share[], done: Done): Queued {
    const job: Job = { waiting: 0, left: shares.length, error: undefined, done };
    for (const share of shares) this.#wait(share, job);
    this.#startWaiting();
    if (this.#running > 0) this.poller.watch(this);
    return job;
  }

  /** Hot path. */
  poll(): void {
    if (this.#running === 0) return;
    this.#lanes.forEach(this.#collect);
    this.#startWaiting();
    if (this.#running > 0) return;
    this.#idleTimer ??= setTimeout(() => this.#stopIfIdle(), tuning.idleMs).unref();
    this.#idleTimer.refresh();
  }

  readonly #collect = (lane: Lane): void => {
    while (lane.tasks.length > 0 && lane.thread.collect()) this.#finish(lane);
  };

  #finish(lane: Lane): void {
    const { share, job } = lane.tasks.shift() as Task;
    lane.bytes -= share.bytes;
    this.#running--;
    try {
      const rest = share.finish?.(lane.thread);
      if (rest) return this.#wait(rest, job);
    } catch (error) {
      job.error ??= error as Error;
    }
    endShare(job);
  }

  #wait(share: Share, job: Job): void {
    job.waiting++;
    this.#waiting.push({ share, job });
  }

  #startWaiting(): void {
    while (this.#waiting.length > 0) {
      const lane = this.#leastBusy();
      // A thread has its next share at hand. The rest go to whichever turns out to be quickest.
      if (!lane && this.#lanes.length > 0) return;
      this.#start(this.#waiting.shift() as Task, lane);
    }
  }

  #start(task: Task, lane: Lane | undefined): void {
    const { share, job } = task;
    job.waiting--;
    try {
      if (lane && !job.error) {
        share.start(lane.thread);
        lane.tasks.push(task);
        lane.bytes += share.bytes;
        this.#running++;
        return;
      }
      if (!job.error) share.runHere();
    } catch (error) {
      job.error = error as Error;
    }
    endShare(job);
  }

  /** Gives nothing if every thread is full, or none can be had. */
  #leastBusy(): Lane | undefined {
    let best = this.#lanes.reduce(lessBusy, undefined);
    if (best?.bytes === 0 || this.#lanes.length === tuning.threads) return best;
    const thread = HostThread.start();
    if (thread) this.#lanes.push((best = { thread, tasks: [], bytes: 0 }));
    return best;
  }

  #stopIfIdle(): void {
    if (this.#running === 0) stopAll(this.#lanes.splice(0).map(({ thread }) => thread));
  }
}

function lessBusy(best: Lane | undefined, lane: Lane): Lane | undefined {
  return isFull(lane) || (best && best.bytes <= lane.bytes) ? best : lane;
}

function isFull({ tasks, bytes }: Lane): boolean {
  return tasks.length === MAX_CALLS || (tasks.length > 1 && bytes >= tuning.laneBytes);
}

function endShare(job: Job): void {
  if (--job.left === 0) job.done(job.error);
}

function stopAll(threads: HostThread[]): void {
  const left = threads.filter((thread) => !thread.stop());
  if (left.length > 0) setTimeout(stopAll, 10, left).unref();
}

/** Cuts `bytes` into parts that several threads can work on at once. */
export function inShares(
  bytes: number,
  shareBytes: number,
  shareOf: (at: number, bytes: number) => Share,
): Share[] {
  const shares: Share[] = [];
  for (let at = 0; at < bytes; at += shareBytes) {
    shares.push(shareOf(at, Math.min(shareBytes, bytes - at)));
  }
  return shares;
}
