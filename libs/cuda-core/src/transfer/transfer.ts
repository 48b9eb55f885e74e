import { AbortError } from '../base/errors';
import type { Span } from '../engine/memory/queued-writes';
import type { Operation } from '../engine/queue/operation';
import type { Point, Timeline } from '../engine/queue/timeline';
import type { Listener } from '../engine/queue/waiters';
import { facilitiesOf } from './facilities';
import type { Slot, SlotUser } from './staging-ring';

/** A transfer reports its own failure, but work that is queued on its destination must fail too. */
export function failDependents({ timeline, sequence }: Transfer, to: Span, error: Error): void {
  if (error instanceof AbortError || to.allocation.lastUseOn(timeline) <= sequence) return;
  timeline.noteFailure(sequence + 1, error);
}

/** @internal Reports the end of a job on the host. */
export type Done = (error?: Error) => void;

/**
 * @internal A copy in chunks through the staging ring. It holds its stream's queue until the last
 * chunk is with the driver, and settles only when no thread touches the caller's memory or files.
 */
export abstract class Transfer implements Operation, SlotUser {
  readonly sequence: number;
  /** Told of the first failure. */
  onFailed: ((error: Error) => void) | undefined;
  /** Told how many more bytes have arrived. */
  onCopied: ((bytes: number) => void) | undefined;
  protected error: Error | undefined;
  /** What to do once the device is past the copies that could not be given a marker. */
  readonly #unmarked: (() => void)[] = [];
  readonly #prefix: readonly Point[];
  #hostJobs = 0;
  #ended = false;
  #settle: (() => void) | undefined;

  /** `onHost`: the far end is host memory, whose copies would block behind the stream's work. */
  constructor(
    readonly timeline: Timeline,
    private readonly onHost: boolean,
  ) {
    this.sequence = timeline.issued + 1;
    this.#prefix = timeline.prefix;
  }

  get stalled(): boolean {
    if (this.timeline.completed < this.sequence - 1) return true;
    return this.#prefix.some(({ timeline, sequence }) => !timeline.isDone(sequence));
  }

  get wantsSlots(): boolean {
    return !this.error && this.timeline.submitted < this.sequence;
  }

  abstract advance(): boolean;
  abstract finishSync(): void;

  start(signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const abort = () => this.abandon(new AbortError(signal as AbortSignal));
      this.#settle = () => {
        signal?.removeEventListener('abort', abort);
        if (this.error) reject(this.error);
        else resolve();
      };
      this.timeline.enqueue(this);
      if (!this.error) signal?.addEventListener('abort', abort);
      this.timeline.after(this.sequence, this.#onEnded, true);
    });
  }

  readonly #onEnded: Listener = (error) => {
    this.#ended = true;
    if (error) this.abandon(error);
    for (const then of this.#unmarked.splice(0)) then();
    this.#settleIfQuiet();
  };

  abandon(error: Error): true {
    if (this.error) return true;
    this.error = error;
    this.#onEnded.deaf = true;
    this.onFailed?.(error);
    this.#settleIfQuiet();
    return true;
  }

  /** Starts chunks for as long as there are slots. `nextBytes` gives 0 when there are no more. */
  protected startChunks(nextBytes: () => number, start: (slot: Slot) => void): void {
    const { timeline } = this;
    const { poller } = timeline.runtime;
    const { ring } = facilitiesOf(timeline.runtime);
    if (this.onHost && this.stalled) return;
    for (let bytes; !this.error && (bytes = nextBytes()) > 0;) {
      const slot = ring.take(this, bytes);
      if (!slot) return;
      const wasPinned = slot.buffer.pinned;
      start(slot);
      poller.wake();
      // Pinning untouched pages takes milliseconds, so the event loop gets a turn after each.
      if (slot.buffer.pinned !== wasPinned) return;
    }
  }

  /** Runs a job on the host. `then` runs after it, whether or not it failed. */
  protected hostJob(job: (done: Done) => void, then: () => void): void {
    this.#hostJobs++;
    const done: Done = (error) => {
      if (error) this.abandon(error);
      then();
      this.#hostJobs--;
      this.timeline.runtime.poller.wake();
      this.#settleIfQuiet();
    };
    try {
      job(done);
    } catch (error) {
      done(error as Error);
    }
  }

  /** Submits copies, and calls `then` once the device is past them, whether or not they failed. */
  protected deviceJob(submit: () => void, then: () => void): void {
    try {
      submit();
    } catch (error) {
      this.abandon(error as Error);
    }
    try {
      this.timeline.markers.record(this.sequence - 1, then);
    } catch (error) {
      this.#unmarked.push(then);
      this.abandon(error as Error);
    }
  }

  #settleIfQuiet(): void {
    if (this.#hostJobs === 0 && (this.#ended || this.error)) this.#settle?.();
  }
}
