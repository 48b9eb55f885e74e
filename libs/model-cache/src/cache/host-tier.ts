import type { Context, PinnedArray, Stream } from '@warpline/cuda-core';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Model } from '../model';
import { type ByteRange, endOf, sumOf } from '../range';
import { append, type Piece } from '../sources/storage';
import { Evictable, EvictionOrder } from './eviction-order';

const LARGEST_PAGE = 2 * 2 ** 20;
const SMALLEST_PAGE = 256;
/** Pages that are pinned together. More would hold up the event loop, and fewer shorten the copies. */
const PAGES_IN_BUFFER = 8;
/** Half of libuv's threads, which others need too. */
const READERS = 2;

/** Ordinary memory, pinned in place, so that it outlives the context that pinned it. */
class PinnedBuffer {
  #pinned: PinnedArray<'u8'> | undefined;

  constructor(readonly view: Uint8Array) {}

  pinnedIn(context: Context): PinnedArray<'u8'> {
    if (!this.#pinned || this.#pinned.disposed) this.#pinned = context.register(this.view);
    return this.#pinned;
  }

  dispose(): void {
    this.#pinned?.dispose();
  }
}

/** Room for one page. */
interface Slot {
  readonly buffer: PinnedBuffer;
  readonly at: number;
}

/** One of the equal parts that a model's address space is cut into. */
class Page extends Evictable {
  /** The copies, or the one read, that are using its slot. */
  holds = 1;
  filled = false;

  constructor(
    readonly owner: HostPages,
    readonly number: number,
    readonly slot: Slot,
    readonly size: number,
  ) {
    super();
  }

  get key(): string {
    return `${this.owner.model.id} ${this.number}`;
  }
}

/** Pinned memory that models share. Its slots are all alike, so it cannot fragment. */
export class HostTier {
  readonly pageBytes: number;
  readonly slotCount: number;
  readonly order: EvictionOrder<Page>;
  readonly users = new Set<HostPages>();
  readonly free: Slot[] = [];
  readonly #buffers: PinnedBuffer[] = [];
  #slotsMade = 0;

  constructor(budget: number) {
    const fitting = 2 ** Math.floor(Math.log2(budget / 16));
    this.pageBytes = Math.max(SMALLEST_PAGE, Math.min(LARGEST_PAGE, fitting));
    this.slotCount = Math.floor(budget / this.pageBytes);
    this.order = new EvictionOrder(budget);
  }

  get pinnedBytes(): number {
    return this.#slotsMade * this.pageBytes;
  }

  /** A slot, if one is free, can be pinned, or can be had by evicting. */
  takeSlot(context: Context): Slot | undefined {
    if (this.free.length === 0 && !this.#grow(context)) {
      const page = this.order.next();
      if (page) this.order.noteEviction(page);
      page?.owner.drop(page);
    }
    return this.free.pop();
  }

  /** Memory is kept for other models until the last has gone, since unpinning waits for an idle device. */
  leave(user: HostPages): void {
    this.users.delete(user);
    if (this.users.size > 0) return;
    for (const buffer of this.#buffers.splice(0)) buffer.dispose();
    this.free.length = this.#slotsMade = 0;
  }

  #grow(context: Context): boolean {
    const count = Math.min(PAGES_IN_BUFFER, this.slotCount - this.#slotsMade);
    if (count === 0) return false;
    let buffer: PinnedBuffer;
    try {
      buffer = new PinnedBuffer(new Uint8Array(count * this.pageBytes));
      buffer.pinnedIn(context);
    } catch {
      // The host has no more to pin, so the tier makes do with what it has.
      return false;
    }
    this.#buffers.push(buffer);
    this.#slotsMade += count;
    for (let i = count - 1; i >= 0; i--) this.free.push({ buffer, at: i * this.pageBytes });
    return true;
  }
}

/** Bytes that go from the tier to a device in one copy. */
interface HostCopy extends Slot {
  readonly piece: Piece;
  readonly offset: number;
  bytes: number;
}

/** The part of some pieces that the tier has. Dispose it once its copies have ended. */
export interface HostHits extends Disposable {
  readonly bytes: number;
  /** The other part. */
  readonly missing: Piece[];
  /** Queues the copies, which the CPU has no part in. */
  upload(stream: Stream): void;
}

/** One model's pages in a host tier. They are read from its files, so no kernel can spoil them. */
export class HostPages {
  readonly #pages = new Map<number, Page>();
  readonly #wanted = new Set<number>();
  readonly #readers = new Set<Promise<void>>();
  #closed = false;

  constructor(
    readonly tier: HostTier,
    readonly model: Model,
    readonly context: Context,
  ) {
    tier.users.add(this);
  }

  get bytes(): number {
    return this.#pages.size * this.tier.pageBytes;
  }

  find(pieces: readonly Piece[]): HostHits {
    const { pageBytes } = this.tier;
    const held = new Set<Page>();
    const copies: HostCopy[] = [];
    const missing: Piece[] = [];
    for (const piece of pieces) {
      for (let offset = piece.offset, bytes; offset < endOf(piece); offset += bytes) {
        const page = this.#pages.get(Math.floor(offset / pageBytes));
        bytes = Math.min(pageBytes - (offset % pageBytes), endOf(piece) - offset);
        if (!page?.filled) {
          append(missing, { ...piece, offset, bytes, at: piece.at + offset - piece.offset });
          continue;
        }
        held.add(page);
        const { buffer } = page.slot;
        const at = page.slot.at + (offset % pageBytes);
        const last = copies.at(-1);
        const runsOn = last?.piece === piece && last.buffer === buffer && endOf(last) === offset;
        if (runsOn && last.at + last.bytes === at) last.bytes += bytes;
        else copies.push({ piece, offset, bytes, buffer, at });
      }
    }
    for (const page of held) this.#hold(page);
    return {
      bytes: sumOf(copies, ({ bytes }) => bytes),
      missing,
      upload(stream) {
        for (const { piece, offset, bytes, buffer, at } of copies) {
          const to = piece.at + offset - piece.offset;
          const from = buffer.pinnedIn(stream.context).slice(at, at + bytes);
          piece.memory.slice(to, to + bytes).copyFrom(from, { stream });
        }
      },
      [Symbol.dispose]: () => held.forEach((page) => this.#letGo(page)),
    };
  }

  /** Reads ranges into the tier in the background, or as many of them as it can hold. */
  keep(ranges: readonly ByteRange[]): void {
    const { pageBytes, slotCount } = this.tier;
    for (const range of this.#closed ? [] : ranges) {
      let number = Math.floor(range.offset / pageBytes);
      for (; number * pageBytes < endOf(range) && this.#wanted.size < slotCount; number++) {
        if (!this.#pages.has(number)) this.#wanted.add(number);
      }
    }
    while (this.#wanted.size > 0 && this.#readers.size < READERS) {
      const reader = this.#readWanted().finally(() => this.#readers.delete(reader));
      // Unless `stage` is waiting, the next load meets the same fault in the file, and reports it.
      reader.catch(() => this.#wanted.clear());
      this.#readers.add(reader);
    }
  }

  /** Resolves once all that it was asked to keep has been read. */
  async settled(): Promise<void> {
    do {
      this.keep([]);
      await Promise.all(this.#readers);
    } while (this.#wanted.size > 0);
  }

  drop(page: Page): void {
    if (page.list) this.tier.order.delete(page);
    this.#pages.delete(page.number);
    this.tier.free.push(page.slot);
  }

  /** Gives up its pages once some copies, which may be using them, have ended. */
  async dispose(copies: Promise<unknown>): Promise<void> {
    this.#closed = true;
    this.#wanted.clear();
    await Promise.allSettled([copies, ...this.#readers]);
    for (const page of this.#pages.values()) this.drop(page);
    this.tier.leave(this);
  }

  async #readWanted(): Promise<void> {
    const { tier, model } = this;
    // The load that asked for this has its turn first.
    await nextTurn();
    for (const number of this.#wanted) {
      this.#wanted.delete(number);
      const slot = tier.takeSlot(this.context);
      if (!slot) continue;
      const page = new Page(this, number, slot, tier.pageBytes);
      const offset = number * tier.pageBytes;
      const bytes = Math.min(tier.pageBytes, model.bytes - offset);
      this.#pages.set(number, page);
      try {
        const into = slot.buffer.view.subarray(slot.at, slot.at + bytes);
        await Promise.all([model.storage.read(offset, into), nextTurn()]);
      } catch (error) {
        this.drop(page);
        throw error;
      }
      page.filled = true;
      this.#letGo(page);
    }
  }

  #hold(page: Page): void {
    if (page.holds++ === 0) this.tier.order.delete(page);
  }

  #letGo(page: Page): void {
    if (--page.holds > 0) return;
    this.tier.order.use(page);
    this.tier.order.add(page);
  }
}
