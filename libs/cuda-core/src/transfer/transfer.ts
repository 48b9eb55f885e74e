import { AbortError } from '../base/errors';
import type { Allocation, Arrival } from '../engine/memory/allocation';
import type { Span } from '../engine/memory/queued-writes';
import { markHeard } from '../engine/queue/failures';
import type { Operation } from '../engine/queue/operation';
import type { Point, Timeline } from '../engine/queue/timeline';
import type { Listener } from '../engine/queue/waiters';
import { facilitiesOf } from './facilities';
import type { Slot, SlotUser } from './staging-ring';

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
  #targets: readonly Span[] = [];
  readonly #arrivals = new Map<Allocation, Arrival>();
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

  /** It reports its own failure, but whatever reads these spans after it must fail too. */
  writing(targets: readonly Span[]): this {
    this.#targets = targets;
    for (const span of targets) {
      const { root } = span.allocation;
      const arrival: Arrival = this.#arrivals.get(root) ?? { parts: [], readers: new Map() };
      arrival.parts.push(span);
      this.#arrivals.set(root, arrival);
      (root.arrivals ??= new Set()).add(arrival);
      span.allocation.watchReads();
    }
    return this;
  }

  start(signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const abort = () => this.abandon(new AbortError(signal as AbortSignal));
      this.#settle = () => {
        signal?.removeEventListener('abort', abort);
        this.#forgetArrivals();
        if (this.error) reject(markHeard(this.error));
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
    if (!(error instanceof AbortError)) this.#failReaders(error);
    this.onFailed?.(error);
    this.#settleIfQuiet();
    return true;
  }

  #failReaders(error: Error): void {
    for (const { allocation, offset, bytes } of this.#targets)
      allocation.spoil(offset, bytes, error, false);
    for (const { readers } of this.#arrivals.values()) {
      for (const [timeline, sequence] of readers) timeline.noteFailure(sequence, error);
    }
  }

  #forgetArrivals(): void {
    for (const [root, arrival] of this.#arrivals) {
      root.arrivals?.delete(arrival);
      if (root.arrivals?.size === 0) root.arrivals = undefined;
    }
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
