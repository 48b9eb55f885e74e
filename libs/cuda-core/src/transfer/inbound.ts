import { addressOf } from '../native/host-memory';
import type { Timeline } from '../engine/queue/timeline';
import type { Slot } from './staging-ring';
import type { Queued } from './thread-pool';
import { type Done, Transfer } from './transfer';

/** Bytes that go from `at` in a slot to `pointer` on the device. */
export interface SlotCopy {
  at: number;
  pointer: number;
  bytes: number;
}

/** One slot's worth of a transfer to the device. */
export interface Chunk {
  readonly bytes: number;
  readonly copies: readonly SlotCopy[];
  fill(address: number, done: Done): Queued | undefined;
  fillSync(address: number): void;
}

/**
 * Moves chunks to the device, filling some slots while others are being copied. It takes a slot only when
 * the threads have all of the last, so that the few in use stay in the CPU's cache.
 */
export class Inbound extends Transfer {
  readonly #filling = new Set<Chunk>();
  #next: Chunk | undefined;
  #latest: Queued | undefined;

  constructor(
    timeline: Timeline,
    onHost: boolean,
    private readonly chunks: Iterator<Chunk, undefined>,
  ) {
    super(timeline, onHost);
    this.#next = chunks.next().value;
  }

  advance(): boolean {
    this.startChunks(
      () => (this.#latest?.waiting ? 0 : (this.#next?.bytes ?? 0)),
      (slot) => this.#fill(this.#take() as Chunk, slot),
    );
    return this.error !== undefined || (!this.#next && this.#filling.size === 0);
  }

  /** The threads that fill slots report through the event loop, so their chunks are done over. */
  finishSync(): void {
    const { context, handle } = this.timeline;
    const begun = [...this.#filling];
    this.#filling.clear();
    for (let chunk; !this.error && (chunk = begun.pop() ?? this.#take());) {
      const buffer = Buffer.allocUnsafeSlow(chunk.bytes);
      chunk.fillSync(addressOf(buffer));
      for (const { at, pointer, bytes } of chunk.copies) {
        context.call('cuMemcpyHtoDAsync', pointer, buffer.subarray(at), bytes, handle);
      }
      context.call('cuStreamSynchronize', handle);
      this.#report(chunk);
    }
  }

  #take(): Chunk | undefined {
    const chunk = this.#next;
    this.#next = this.chunks.next().value;
    return chunk;
  }

  #fill(chunk: Chunk, slot: Slot): void {
    const { context, handle } = this.timeline;
    const copy = () => {
      slot.buffer.pin();
      for (const { at, pointer, bytes } of chunk.copies) {
        context.call('cuMemcpyHtoDAsync', pointer, slot.buffer.address + at, bytes, handle);
      }
    };
    this.#filling.add(chunk);
    this.hostJob(
      (done) => (this.#latest = chunk.fill(slot.buffer.address, done)),
      () => {
        if (!this.#filling.delete(chunk) || this.error) return slot.release();
        this.deviceJob(copy, () => {
          slot.release();
          // A full ring takes longer to drain than the poller stays eager.
          this.timeline.runtime.poller.wake();
          this.#report(chunk);
        });
      },
    );
  }

  #report({ copies }: Chunk): void {
    if (!this.error) this.onCopied?.(copies.reduce((sum, { bytes }) => sum + bytes, 0));
  }
}
