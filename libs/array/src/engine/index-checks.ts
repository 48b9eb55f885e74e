import { type DeviceSlice, i64, type PinnedArray, type Stream } from '@warpline/cuda-core';
import { outOfRange } from '../checks';

/**
 * Whether every index behind a result was in range, which is known once its kernels have ended.
 * Results inherit it from their inputs, so that only those that a bad index reached are refused.
 */
export class Doubt {
  /** The bad index, and the size of its axis. */
  fault: [bigint, bigint] | undefined;
  settled = false;

  constructor(
    public parents: Doubt[],
    readonly slot?: number,
  ) {}

  throwIfBad(): void {
    if (!this.fault) return;
    const [index, size] = this.fault;
    throw outOfRange(Number.isSafeInteger(Number(index)) ? Number(index) : index, Number(size));
  }
}

const SLOTS = 8192;

/**
 * A ring of slots in pinned memory. A kernel that meets a bad index writes it to its slot, with the
 * size of the axis plus one.
 */
export class IndexChecks {
  #ring: PinnedArray<'i64'> | undefined;
  #issued = 0;
  #cleared = 0;
  /** In the order of the stream. */
  #pending: Doubt[] = [];
  /** While a graph is captured: the slot that all its kernels share, and their inputs' doubts. */
  graph: { slot: DeviceSlice<'i64'>; doubts: Set<Doubt>; used: boolean } | undefined;

  constructor(readonly stream: Stream) {}

  /** The doubt of a result that is made from both. */
  join(a: Doubt | undefined, b: Doubt | undefined): Doubt | undefined {
    if (!b || a === b || (b.settled && !b.fault)) return a;
    if (this.graph) return void this.graph.doubts.add(b);
    if (!a || (a.settled && !a.fault)) return b;
    return this.#add(new Doubt([a, b]));
  }

  /** A slot for the kernel that is queued next, and the doubt of its result. */
  open(inherited: Doubt | undefined): [DeviceSlice<'i64'>, Doubt | undefined] {
    if (this.graph) {
      this.graph.used = true;
      return [this.graph.slot, inherited];
    }
    if (!this.#ring) (this.#ring = this.stream.context.allocPinned(i64, 2 * SLOTS)).view.fill(0n);
    if (this.#issued - this.#cleared === SLOTS) this.settleSync();
    const slot = 2 * (this.#issued++ % SLOTS);
    const doubt = this.#add(new Doubt(inherited ? [inherited] : [], slot));
    return [this.#ring.slice(slot, slot + 2), doubt];
  }

  /** The latest doubt, to be settled when the work queued so far has ended. */
  get latest(): Doubt | undefined {
    return this.#pending.at(-1);
  }

  settleSync(): void {
    this.stream.synchronizeSync();
    this.settle(this.latest);
  }

  /** Settles every doubt up to one whose kernels have ended. */
  settle(last: Doubt | undefined): void {
    if (!last || last.settled || !this.#ring) return;
    const { view } = this.#ring;
    for (const doubt of this.#pending.splice(0, this.#pending.indexOf(last) + 1)) {
      const { slot, parents } = doubt;
      doubt.fault = parents.find(({ fault }) => fault)?.fault;
      doubt.parents = [];
      doubt.settled = true;
      if (slot === undefined) continue;
      if (view[slot + 1] !== 0n) doubt.fault ??= [view[slot], view[slot + 1] - 1n];
      view[slot + 1] = 0n;
      this.#cleared++;
    }
  }

  #add(doubt: Doubt): Doubt {
    this.#pending.push(doubt);
    return doubt;
  }
}
