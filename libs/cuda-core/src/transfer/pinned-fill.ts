import type { HostViews } from '../engine/memory/host-views';
import type { Span } from '../engine/memory/queued-writes';
import type { Timeline } from '../engine/queue/timeline';
import type { Share, ThreadPool } from './thread-pool';
import { Transfer } from './transfer';
import { tuning } from './tuning';

/** The address on the host of a span of pinned memory. */
export const hostAddressOf = ({ allocation, offset }: Span): number =>
  (allocation.root.views as HostViews).address + offset;

/** Has threads write straight into pinned memory, once the stream's earlier work has ended. */
export class PinnedFill extends Transfer {
  #started = 0;
  #bytesUnderWay = 0;

  constructor(
    timeline: Timeline,
    private readonly targets: readonly Span[],
    private readonly threads: ThreadPool,
    private readonly shares: readonly Share[],
  ) {
    super(timeline, true);
  }

  /** A fault ends the stream's work at once, while threads may still be writing. */
  override async start(signal: AbortSignal | undefined): Promise<void> {
    const allocations = new Set(this.targets.map(({ allocation }) => allocation));
    for (const allocation of allocations) allocation.hold();
    try {
      await super.start(signal);
    } finally {
      for (const allocation of allocations) allocation.letGo();
    }
  }

  /** Keeps the threads busy, but leaves little for an abort or another transfer to wait for. */
  advance(): boolean {
    const most = 2 * tuning.threads * tuning.shareBytes;
    while (this.#hasMore && this.#bytesUnderWay < most && !this.stalled) this.#startNext();
    return this.#bytesUnderWay === 0 && !this.#hasMore;
  }

  finishSync(): void {
    this.timeline.context.call('cuStreamSynchronize', this.timeline.handle);
    while (this.#hasMore) this.#startNext();
    while (this.#bytesUnderWay > 0) this.threads.poll();
  }

  get #hasMore(): boolean {
    return !this.error && this.#started < this.shares.length;
  }

  #startNext(): void {
    const share = this.shares[this.#started++];
    this.#bytesUnderWay += share.bytes;
    this.hostJob(
      (done) => this.threads.run([share], done),
      () => {
        this.#bytesUnderWay -= share.bytes;
        if (!this.error) this.onCopied?.(share.bytes);
      },
    );
  }
}
