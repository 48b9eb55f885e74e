import { type Context, type Device, type PinnedArray, u8 } from '@warpline/cuda-core';
import { availableHostBytes } from '@warpline/cuda-core/linux';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ALIGNMENT } from '../range';
import { FreeSpace, type Hole } from './free-space';

const MIB = 2 ** 20;
/** A slab holds one range, or as many as fit in this. The driver registers each in one blocking call. */
export const SLAB_BYTES = 128 * MIB;
const SMALLEST_SLAB = 2 * MIB;
/** The share of the host's available memory that one step of growth may take. */
const SHARE_OF_HOST = 0.9;

/** How far past its limit it may go while a busy device puts off unpinning its old slabs. */
const OVERSHOOT = 0.25;

/** One pinned allocation. Ranges are placed in it at once, and it is pinned when the first is read. */
export class Slab {
  ranges = 0;
  memory: PinnedArray<'u8'> | undefined;
  pinning: Promise<unknown> | undefined;

  /** `base` is where it starts on the heap's line of positions, on which no two touch. */
  constructor(
    readonly base: number,
    readonly bytes: number,
  ) {}
}

/** Where a range lies in a heap. */
export interface Place {
  readonly slab: Slab;
  readonly position: number;
}

/** Pinned memory in slabs, which it keeps, since unpinning waits for an idle device. */
export class HostHeap {
  /** The size of its slabs. */
  bytes = 0;
  /** The size of those that it has given up, and that the driver has yet to unpin. */
  unpinningBytes = 0;
  /** Settles when the driver has. */
  unpinned: Promise<unknown> = Promise.resolve();
  readonly #holes = new FreeSpace();
  /** In the order of their bases. */
  #slabs: Slab[] = [];
  #nextBase = 0;
  #context: Context | undefined;

  constructor(readonly limit: number) {}

  /** How much it may grow by. */
  get room(): number {
    if (this.bytes === this.limit) return 0;
    const planned = this.#slabs.reduce((sum, slab) => sum + (slab.memory ? 0 : slab.bytes), 0);
    const room = Math.min(this.limit - this.bytes, availableHostBytes() * SHARE_OF_HOST - planned);
    return Math.max(0, Math.floor(room / ALIGNMENT) * ALIGNMENT);
  }

  /** What is left of the limit and its allowance, counting what has yet to be unpinned. */
  get slack(): number {
    const slack = this.limit * (1 + OVERSHOOT) - this.bytes - this.unpinningBytes;
    return Math.floor(slack / ALIGNMENT) * ALIGNMENT;
  }

  get largestHole(): number {
    return this.#holes.largest;
  }

  /** The memory belongs to an owner of its own, so that it outlives the context of any one cache. */
  contextOn(device: Device): Context {
    return (this.#context ??= device.primaryContext());
  }

  /** Takes from the smallest hole that is large enough. */
  take(bytes: number): Place | undefined {
    const position = this.#holes.take(bytes);
    if (position === undefined) return undefined;
    const slab = this.#slabAt(position);
    slab.ranges++;
    return { slab, position };
  }

  /** Takes free bytes of a slab. */
  takeAt({ slab, position }: Place, bytes: number): void {
    this.#holes.remove(position, bytes);
    slab.ranges++;
  }

  /** Frees a place, and gives the hole that it is then part of. */
  give({ slab, position }: Place, bytes: number): Hole {
    this.#holes.give(position, bytes);
    const hole = this.#holes.atOrBefore(position) as Hole;
    if (--slab.ranges === 0 && !slab.memory) this.#drop([slab]);
    return hole;
  }

  /**
   * Adds a slab of at least `bytes`, which must be within `room`. With `spare`, a small one is enlarged to
   * a quarter of the heap, which keeps slabs few when ranges come one by one.
   */
  grow(bytes: number, room: number, spare: boolean): void {
    const quarter = Math.floor(this.bytes / 4 / SMALLEST_SLAB) * SMALLEST_SLAB;
    const ample = Math.min(Math.max(quarter, SMALLEST_SLAB), SLAB_BYTES, room);
    const slab = new Slab(this.#nextBase, spare && bytes <= ample / 4 ? ample : bytes);
    this.#nextBase += slab.bytes + ALIGNMENT;
    this.#slabs.push(slab);
    this.#holes.give(slab.base, slab.bytes);
    this.bytes += slab.bytes;
  }

  /** Resolves once a slab has its memory. */
  async pin(slab: Slab, context: Context): Promise<PinnedArray<'u8'>> {
    if (!slab.memory) {
      await (slab.pinning ??= context
        .allocPinnedAsync(u8, slab.bytes)
        .then((memory) => (slab.memory = memory))
        .finally(() => (slab.pinning = undefined)));
    }
    return slab.memory as PinnedArray<'u8'>;
  }

  /** Gives up the slabs that hold nothing. Says whether there were any. */
  trim(): boolean {
    const empty = this.#slabs.filter(({ ranges }) => ranges === 0);
    this.#drop(empty);
    if (empty.length > 0) void this.#unpin(empty);
    return empty.length > 0;
  }

  /** Frees all its memory, which must hold nothing. It can be used again afterwards. */
  async close(): Promise<void> {
    const [slabs, context] = [this.#slabs, this.#context];
    this.#drop(slabs);
    this.#context = undefined;
    await this.#unpin(slabs);
    context?.dispose();
  }

  /** Unpins one slab in each turn of the event loop, and resolves once it has asked for all. */
  async #unpin(slabs: Slab[]): Promise<void> {
    for (const { bytes } of slabs) this.unpinningBytes += bytes;
    const freed: Promise<unknown>[] = [this.unpinned];
    const asked = (async () => {
      for (const { memory, bytes } of slabs) {
        const free = Promise.resolve(memory?.[Symbol.asyncDispose]());
        freed.push(free.finally(() => (this.unpinningBytes -= bytes)));
        await nextTurn();
      }
    })();
    this.unpinned = asked.then(() => Promise.allSettled(freed)).then(() => undefined);
    await asked;
  }

  #drop(slabs: Slab[]): void {
    const dropped = new Set(slabs);
    this.#slabs = this.#slabs.filter((slab) => !dropped.has(slab));
    for (const { base, bytes } of slabs) {
      this.#holes.remove(base, bytes);
      this.bytes -= bytes;
    }
  }

  #slabAt(position: number): Slab {
    return this.#slabs.findLast(({ base }) => base <= position) as Slab;
  }
}
