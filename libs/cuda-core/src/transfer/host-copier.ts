import { Fifo } from '../base/fifo';
import type { Interest, Pollable, Poller } from '../engine/poller';
import { CopyThread } from '../native/copy-thread';
import { hasGlibc, libc } from '../native/libc';
import { Batch } from './batch';
import type { Done } from './transfer';
import { tuning } from './tuning';

interface Copy {
  /** Asked for when the copy starts, so that it can notice a buffer that has gone. */
  ends: () => [to: number, from: number];
  /** How far from both ends it starts. */
  at: number;
  bytes: number;
  batch: Batch;
}

/** Copies host memory: small amounts at once, and large ones in shares on threads. */
export class HostCopier implements Pollable {
  readonly #waiting = new Fifo<Copy>();
  readonly #idle: CopyThread[] = [];
  readonly #running = new Map<CopyThread, Batch>();

  constructor(private readonly poller: Poller) {}

  get interest(): Interest {
    return this.#running.size > 0 ? 'foreground' : 'none';
  }

  poll(): void {
    for (const [thread, batch] of [...this.#running]) {
      if (!thread.ended()) continue;
      this.#running.delete(thread);
      this.#idle.push(thread);
      this.#startWaiting();
      batch.endShare();
    }
  }

  copy(ends: Copy['ends'], bytes: number, done: Done): void {
    if (bytes <= tuning.inlineCopyBytes || !hasGlibc()) {
      libc().memcpy(...ends(), bytes);
      return done();
    }
    const shareBytes =
      this.#running.size < tuning.threads ? tuning.shareBytes : tuning.busyShareBytes;
    const batch = new Batch(done);
    for (let at = 0; at < bytes; at += shareBytes) {
      batch.addShare();
      this.#waiting.push({ ends, at, bytes: Math.min(shareBytes, bytes - at), batch });
    }
    this.#startWaiting();
  }

  #startWaiting(): void {
    for (let copy; this.#running.size < tuning.threads && (copy = this.#waiting.shift());) {
      try {
        this.#start(copy);
      } catch (error) {
        copy.batch.endShare(error as Error);
      }
    }
  }

  #start({ ends, at, bytes, batch }: Copy): void {
    const [to, from] = ends();
    const thread = this.#idle.pop() ?? new CopyThread();
    if (thread.start(to + at, from + at, bytes)) {
      this.#running.set(thread, batch);
      return this.poller.watch(this);
    }
    // The process may start no more threads.
    this.#idle.push(thread);
    libc().memcpy(to + at, from + at, bytes);
    batch.endShare();
  }
}
