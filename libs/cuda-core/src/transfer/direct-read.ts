import type { Timeline } from '../engine/queue/timeline';
import type { HostViews } from '../engine/memory/host-views';
import { facilitiesOf } from './facilities';
import type { CheckedRange } from './file-chunks';
import { type Read, sharesOf } from './file-reader';
import { Transfer } from './transfer';
import { tuning } from './tuning';

/** Reads files straight into pinned memory, once the stream's earlier work has ended. */
export class DirectRead extends Transfer {
  readonly #reads: Iterator<Read, undefined>;
  #next: Read | undefined;
  #bytesUnderWay = 0;

  constructor(
    timeline: Timeline,
    private readonly ranges: readonly CheckedRange[],
  ) {
    super(timeline, true);
    this.#reads = readsOf(ranges);
    this.#next = this.#reads.next().value;
  }

  /** A fault ends the stream's work at once, while threads may still be writing. */
  override async start(signal: AbortSignal | undefined): Promise<void> {
    const allocations = new Set(this.ranges.map(({ into }) => into.allocation));
    for (const allocation of allocations) allocation.hold();
    try {
      await super.start(signal);
    } finally {
      for (const allocation of allocations) allocation.letGo();
    }
  }

  /** Keeps the threads busy, but leaves little for an abort or another transfer to wait for. */
  advance(): boolean {
    const most = tuning.threads * tuning.laneBytes;
    while (this.#next && !this.error && this.#bytesUnderWay < most && !this.stalled) {
      this.#start(this.#next);
      this.#next = this.#reads.next().value;
    }
    return this.#bytesUnderWay === 0 && (!this.#next || this.error !== undefined);
  }

  finishSync(): void {
    const { context, handle, runtime } = this.timeline;
    context.call('cuStreamSynchronize', handle);
    while (this.#bytesUnderWay > 0) facilitiesOf(runtime).fileThreads.poll();
    for (; this.#next && !this.error; this.#next = this.#reads.next().value) {
      for (const share of sharesOf([this.#next])) share.runHere();
      this.onCopied?.(this.#next.bytes);
    }
  }

  #start(read: Read): void {
    this.#bytesUnderWay += read.bytes;
    this.hostJob(
      (done) => facilitiesOf(this.timeline.runtime).fileThreads.run(sharesOf([read]), done),
      () => {
        this.#bytesUnderWay -= read.bytes;
        if (!this.error) this.onCopied?.(read.bytes);
      },
    );
  }
}

function* readsOf(ranges: readonly CheckedRange[]): Generator<Read, undefined> {
  for (const { fd, fileOffset, into } of ranges) {
    const start = (into.allocation.root.views as HostViews).address + into.offset;
    for (let at = 0; at < into.bytes; at += tuning.shareBytes) {
      const bytes = Math.min(tuning.shareBytes, into.bytes - at);
      yield { fd, fileOffset: fileOffset + at, bytes, address: start + at };
    }
  }
}
