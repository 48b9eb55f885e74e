import type { ContextState } from '../engine/context/context-state';
import type { Timeline } from '../engine/queue/timeline';
import { PagePool } from '../native/pages';
import { StagingBuffer } from './staging-buffer';
import { tuning } from './tuning';

/** A buffer on loan to one chunk of a transfer. */
export interface Slot {
  readonly buffer: StagingBuffer;
  release(): void;
}

/** A transfer, as the ring sees it. */
export interface SlotUser {
  readonly timeline: Timeline;
  /** Whether it waits behind other work, which may never end. */
  readonly stalled: boolean;
  readonly wantsSlots: boolean;
}

/** What a stream may hold of the large slots while its transfer is stalled. */
const STALLED_SLOTS = 2;

const smallPages = new PagePool(tuning.smallSlotBytes, tuning.smallSlots, 'small copies');
const largePages = new PagePool(tuning.slotBytes, tuning.slots, 'copies');

/** A fixed number of buffers of one size, made on demand and kept. */
class SlotPool {
  #free: StagingBuffer[] = [];
  #lent = 0;
  #lentStalled = 0;
  readonly #held = new Map<Timeline, number>();
  /** Those who found none, in the order that they will be served. */
  readonly #line = new Set<SlotUser>();

  constructor(
    private readonly pages: PagePool,
    private readonly capacity: number,
    private readonly streamShare: number,
    private readonly stalledShare: number,
  ) {}

  take(user: SlotUser): Slot | undefined {
    const { timeline, stalled } = user;
    const held = this.#held.get(timeline) ?? 0;
    // Half are kept for transfers that can go on, or a resident kernel could starve them.
    if (stalled && (held >= this.stalledShare || this.#lentStalled >= this.capacity / 2))
      return undefined;
    if (held >= Math.min(this.streamShare, this.capacity / Math.max(1, this.#held.size)))
      return undefined;
    if (!this.#isTurnOf(user)) {
      if (held === 0 && !stalled) this.#line.add(user);
      return undefined;
    }
    // A copy of ordinary memory would block behind the work that it waits for.
    const index = this.#free.findLastIndex(
      ({ owner, pinned }) => !owner.device.fault && (pinned || !stalled),
    );
    if (index < 0 && stalled) return undefined;
    const buffer = index < 0 ? this.#grow(timeline.context) : this.#free.splice(index, 1)[0];
    buffer.owner.lifetime.hold();
    this.#line.delete(user);
    this.#held.set(timeline, held + 1);
    this.#lent++;
    if (stalled) this.#lentStalled++;
    return { buffer, release: () => this.#release(buffer, timeline, stalled) };
  }

  #isTurnOf(user: SlotUser): boolean {
    let left = this.capacity - this.#lent;
    for (const other of this.#line) {
      if (other === user || left === 0) break;
      if (other.wantsSlots) left--;
      else this.#line.delete(other);
    }
    return left > 0;
  }

  /** For a context that is closing, and so has lent out nothing. */
  readonly #freeAllOf = (context: ContextState): void => {
    const doomed = this.#free.filter(({ owner }) => owner === context);
    this.#free = this.#free.filter(({ owner }) => owner !== context);
    for (const buffer of doomed) buffer.free();
  };

  #grow(owner: ContextState): StagingBuffer {
    const buffer = new StagingBuffer(owner, this.pages);
    owner.lifetime.cleanup.blocksOn = owner.runtime;
    owner.onClose.add(this.#freeAllOf);
    return buffer;
  }

  #release(buffer: StagingBuffer, timeline: Timeline, stalled: boolean): void {
    const held = (this.#held.get(timeline) ?? 0) - 1;
    if (held > 0) this.#held.set(timeline, held);
    else this.#held.delete(timeline);
    this.#lent--;
    if (stalled) this.#lentStalled--;
    this.#free.push(buffer);
    buffer.owner.lifetime.letGo();
  }
}

/** The host memory that all staged transfers of one driver share, however many streams there are. */
export class StagingRing {
  readonly #small = new SlotPool(smallPages, tuning.smallSlots, Infinity, Infinity);
  readonly #large = new SlotPool(largePages, tuning.slots, tuning.streamSlots, STALLED_SLOTS);

  /** A slot of at least `bytes`, unless the transfer must wait for one. */
  take(user: SlotUser, bytes: number): Slot | undefined {
    return (bytes <= tuning.smallSlotBytes ? this.#small : this.#large).take(user);
  }
}
