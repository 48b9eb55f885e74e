import type { ContextState } from '../engine/context/context-state';
import type { Timeline } from '../engine/queue/timeline';
import { driverBuffer, latePinnedBuffer, type StagingBuffer } from './staging-buffer';
import { tuning } from './tuning';

/** A buffer on loan to one chunk of a transfer. */
export interface Slot {
  readonly buffer: StagingBuffer;
  release(): void;
}

/** What a stream may hold while its transfer waits behind other work. */
const STALLED_SLOTS = 2;

/** Pinned buffers of one size, grown on demand and kept. */
class SlotPool {
  #free: StagingBuffer[] = [];
  #count = 0;
  readonly #held = new Map<Timeline, number>();

  constructor(
    private readonly bytes: number,
    private readonly capacity: number,
    private readonly allocate: (owner: ContextState, bytes: number) => StagingBuffer,
  ) {}

  /** Whether as many streams hold slots as there should be slots, and none is free. */
  get crowded(): boolean {
    return this.#held.size >= this.capacity && this.#free.length === 0;
  }

  take(timeline: Timeline, stalled: boolean): Slot | undefined {
    const { context } = timeline;
    const held = this.#held.get(timeline) ?? 0;
    const share = stalled ? STALLED_SLOTS : this.capacity / Math.max(1, this.#held.size);
    if (held >= share) return undefined;
    const index = this.#free.findLastIndex(
      ({ owner }) => owner === context || !(owner.lifetime.disposed || owner.device.fault),
    );
    // Every stream gets one, or those stuck behind a resident kernel could starve the rest.
    if (index < 0 && held > 0 && this.#count >= this.capacity) return undefined;
    const buffer = index < 0 ? this.#grow(context) : this.#free.splice(index, 1)[0];
    buffer.owner.lifetime.hold();
    this.#held.set(timeline, held + 1);
    return { buffer, release: () => this.#release(buffer, timeline) };
  }

  /** For a context that is closing, and so has lent out nothing. */
  readonly #freeAllOf = (context: ContextState): void => {
    const doomed = this.#free.filter(({ owner }) => owner === context);
    this.#free = this.#free.filter(({ owner }) => owner !== context);
    this.#count -= doomed.length;
    for (const buffer of doomed) buffer.free();
  };

  #grow(owner: ContextState): StagingBuffer {
    const buffer = this.allocate(owner, this.bytes);
    owner.lifetime.cleanup.blocksOn = owner.runtime;
    owner.onClose.add(this.#freeAllOf);
    this.#count++;
    return buffer;
  }

  #release(buffer: StagingBuffer, timeline: Timeline): void {
    const held = (this.#held.get(timeline) ?? 0) - 1;
    if (held > 0) this.#held.set(timeline, held);
    else this.#held.delete(timeline);
    this.#free.push(buffer);
    buffer.owner.lifetime.letGo();
  }
}

/** The pinned memory that all staged transfers of one driver share. */
export class StagingRing {
  readonly #small = new SlotPool(tuning.smallSlotBytes, tuning.smallSlots, driverBuffer);
  readonly #large = new SlotPool(tuning.slotBytes, tuning.slots, latePinnedBuffer);
  /** By size. A crowd of streams with modest copies would otherwise pin a large slot each. */
  readonly #fitted = new Map<number, SlotPool>();

  /** A slot of at least `bytes`, unless the stream has its share already. */
  take(timeline: Timeline, bytes: number, stalled: boolean): Slot | undefined {
    if (bytes <= tuning.smallSlotBytes) return this.#small.take(timeline, false);
    const fit = bytes <= tuning.slotBytes / 2 && this.#large.crowded;
    return (fit ? this.#fittedTo(bytes) : this.#large).take(timeline, stalled);
  }

  #fittedTo(bytes: number): SlotPool {
    const size = 2 ** Math.ceil(Math.log2(bytes));
    const pool = this.#fitted.get(size) ?? new SlotPool(size, 1, driverBuffer);
    this.#fitted.set(size, pool);
    return pool;
  }
}
