import { libc } from '../native/libc';
import { Fifo } from '../base/fifo';
import type { Poller } from '../engine/poller';
import { Batch } from './batch';
import { CopyCrew } from './copy-crew';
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

/** Copies host memory: small amounts at once, large ones on libuv's threads or a crew of its own. */
export class HostCopier {
  readonly crew: CopyCrew;
  readonly #waiting = new Fifo<Copy>();
  #onLibuv = 0;

  constructor(poller: Poller) {
    this.crew = new CopyCrew(poller);
  }

  /** Gets ready for a transfer of this size. The crew joins in once it has started. */
  expect(bytes: number): void {
    if (bytes >= tuning.crewBytes) this.crew.muster(tuning.crew);
  }

  copy(ends: Copy['ends'], bytes: number, done: Done): void {
    if (bytes <= tuning.inlineCopyBytes) {
      libc().memcpy(...ends(), bytes);
      return done();
    }
    const { shareBytes } = tuning;
    const batch = new Batch(done);
    for (let at = 0; at < bytes; at += shareBytes) {
      batch.addShare();
      this.#waiting.push({ ends, at, bytes: Math.min(shareBytes, bytes - at), batch });
    }
    this.#startWaiting();
  }

  #startWaiting(): void {
    const { crew } = this;
    while (this.#waiting.head) {
      const byCrew = crew.ready;
      if (byCrew ? !crew.hasRoom : this.#onLibuv >= tuning.threadedCopies) return;
      const { ends, at, bytes, batch } = this.#waiting.shift() as Copy;
      const finish = (error?: unknown) => {
        if (!byCrew) this.#onLibuv--;
        this.#startWaiting();
        batch.endShare((error ?? undefined) as Error | undefined);
      };
      try {
        const [to, from] = ends();
        if (byCrew) crew.copy(to + at, from + at, bytes, finish);
        else libc().memcpy.async(to + at, from + at, bytes, finish);
        if (!byCrew) this.#onLibuv++;
      } catch (error) {
        batch.endShare(error as Error);
      }
    }
  }
}
