import type { Span } from '../engine/memory/queued-writes';
import type { Timeline } from '../engine/queue/timeline';
import type { Slot } from './staging-ring';
import { type Done, Transfer } from './transfer';
import { tuning } from './tuning';

/** Where the bytes of a transfer from the device end up. */
export interface Sink {
  /** Takes bytes out of a slot, which stays valid until `done`. */
  drain(address: number, offset: number, bytes: number, done: Done): void;
  /** Takes bytes that were fetched while the thread could block. They are the sink's to keep. */
  drainSync(bytes: Uint8Array, offset: number): void;
  /** Whether it would keep slots until other work has ended. */
  readonly stalled?: boolean;
}

/** Moves device memory to a sink, draining some slots while others are being filled. */
export class Outbound extends Transfer {
  #offset = 0;

  constructor(
    timeline: Timeline,
    private readonly source: Span,
    private readonly sink: Sink,
  ) {
    super(timeline, source.allocation.kind === 'pinned');
  }

  override get stalled(): boolean {
    return super.stalled || this.sink.stalled === true;
  }

  advance(): boolean {
    this.startChunks(
      () => this.#nextBytes,
      (slot) => this.#fetch(slot),
    );
    return this.error !== undefined || this.#nextBytes === 0;
  }

  finishSync(): void {
    for (let bytes; !this.error && (bytes = this.#nextBytes) > 0; this.#offset += bytes) {
      const buffer = Buffer.allocUnsafeSlow(bytes);
      this.#copy(buffer, this.#offset, bytes);
      this.timeline.context.call('cuStreamSynchronize', this.timeline.handle);
      this.sink.drainSync(buffer, this.#offset);
    }
  }

  get #nextBytes(): number {
    return Math.min(tuning.slotBytes, this.source.bytes - this.#offset);
  }

  #copy(to: number | Uint8Array, offset: number, bytes: number): void {
    const { context, handle } = this.timeline;
    context.call('cuMemcpyDtoHAsync', to, this.source.pointer + offset, bytes, handle);
  }

  #fetch(slot: Slot): void {
    const [offset, bytes] = [this.#offset, this.#nextBytes];
    this.#offset += bytes;
    this.deviceJob(
      () => {
        slot.buffer.pin();
        this.#copy(slot.buffer.address, offset, bytes);
      },
      () => {
        if (this.error) return slot.release();
        this.hostJob(
          (done) => this.sink.drain(slot.buffer.address, offset, bytes, done),
          slot.release,
        );
      },
    );
  }
}
