import { Fifo } from '../base/fifo';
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
export class HostCopier {
  readonly #waiting = new Fifo<Copy>();
  readonly #idle: CopyThread[] = [];
  #running = 0;

  copy(ends: Copy['ends'], bytes: number, done: Done): void {
    if (bytes <= tuning.inlineCopyBytes || !hasGlibc()) {
      libc().memcpy(...ends(), bytes);
      return done();
    }
    const shareBytes = this.#running < tuning.copies ? tuning.shareBytes : tuning.busyShareBytes;
    const batch = new Batch(done);
    for (let at = 0; at < bytes; at += shareBytes) {
      batch.addShare();
      this.#waiting.push({ ends, at, bytes: Math.min(shareBytes, bytes - at), batch });
    }
    this.#startWaiting();
  }

  #startWaiting(): void {
    for (let copy; this.#running < tuning.copies && (copy = this.#waiting.shift());) {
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
    const finish = () => {
      this.#running--;
      this.#idle.push(thread);
      this.#startWaiting();
      batch.endShare();
    };
    this.#running++;
    if (thread.start(to + at, from + at, bytes, finish)) return;
    // The process may start no more threads.
    libc().memcpy(to + at, from + at, bytes);
    finish();
  }
}
