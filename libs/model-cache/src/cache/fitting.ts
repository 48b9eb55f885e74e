import { sumOf } from '../range';
import { type Edge, edgesFor } from './edges';
import type { Entry } from './entry';
import type { Residency } from './residency';
import { layOut } from './slabs';

/** Why a batch is wanted. */
export type Purpose = 'load' | 'acquire' | 'prefetch';

/**
 * Gives memory to every one of some new entries, or to none. It may allocate up to `room` bytes.
 * Throws what the driver throws, and then too nothing has changed.
 */
export function fit(
  residency: Residency,
  entries: Entry[],
  purpose: Purpose,
  room: number,
): boolean {
  const needed = sumOf(entries, (entry) => entry.size);
  if (needed > residency.slabs.free.bytes + residency.idle.bytes + room) return false;
  if (needed === 0) return true;
  const attempt = (inOrder: Entry[], edge?: Edge) =>
    new Fitting(residency, purpose, room).attempt(inOrder, needed, edge);
  if (edgesFor(residency, entries, purpose).some((edge) => attempt(entries, edge))) return true;
  if (attempt(entries)) return true;
  // The file's order keeps copies long, but small ranges may have spoilt the holes for large ones.
  const largestFirst = entries.toSorted((a, b) => b.size - a.size);
  return entries.length > 1 && attempt(largestFirst);
}

/**
 * One try at finding room. Idle entries lend their memory to the free space, oldest first, until the
 * batch fits. Only those whose memory it then takes are evicted: a hole in the wrong place, or a
 * try that fails, costs nothing that is cached.
 */
class Fitting {
  readonly #lenders: Entry[] = [];
  readonly #taken: { position: number; size: number }[] = [];
  #needSlabs: Entry[] = [];
  #nextLender: Entry | undefined;
  #room: number;

  constructor(
    readonly residency: Residency,
    readonly purpose: Purpose,
    room: number,
  ) {
    this.#nextLender = residency.idle.oldest;
    this.#room = room;
  }

  attempt(entries: Entry[], needed: number, edge?: Edge): boolean {
    const { slabs } = this.residency;
    let fits = false;
    try {
      if (edge ? this.#placeAt(edge, entries, needed) : this.#placeAll(entries, needed)) {
        slabs.grow(this.#needSlabs, this.purpose !== 'load');
        slabs.occupy(entries);
        fits = true;
      }
    } finally {
      if (!fits) for (const { position, size } of this.#taken) slabs.free.give(position, size);
      this.#repayLenders();
    }
    return fits;
  }

  #placeAt({ position, occupants }: Edge, entries: Entry[], needed: number): boolean {
    if (occupants.some((entry) => this.#spares(entry))) return false;
    for (const entry of occupants) this.#borrow(entry);
    if (!this.residency.slabs.free.takeAt(position, needed)) return false;
    this.#taken.push({ position, size: needed });
    layOut(entries, position);
    return true;
  }

  #placeAll(entries: Entry[], needed: number): boolean {
    const { free } = this.residency.slabs;
    while (free.bytes + this.#room < needed) if (!this.#borrowMore()) return false;
    if (free.bytes === 0) {
      this.#needSlabs = entries;
      return true;
    }
    const position = this.#take(needed);
    if (position === undefined) return entries.every((entry) => this.#place(entry));
    layOut(entries, position);
    return true;
  }

  #place(entry: Entry): boolean {
    do {
      const position = this.#take(entry.size);
      if (position !== undefined) {
        entry.position = position;
        return true;
      }
      if (entry.size <= this.#room) {
        this.#room -= entry.size;
        this.#needSlabs.push(entry);
        return true;
      }
    } while (this.#borrowMore());
    return false;
  }

  /** Under a budget, pins gather at the top, so as not to cut in two what the rest must share. */
  #take(size: number): number | undefined {
    const { free, budget } = this.residency.slabs;
    const position = free.take(size, this.purpose === 'load' && budget < Infinity);
    if (position !== undefined) this.#taken.push({ position, size });
    return position;
  }

  /** A prefetch that pushed out an earlier one would lose what is needed sooner. */
  #spares({ window, awaitingUse }: Entry): boolean {
    return window?.inUse || (awaitingUse && this.purpose === 'prefetch');
  }

  #borrowMore(): boolean {
    let entry = this.#nextLender;
    while (entry && this.#spares(entry)) entry = entry.newer;
    this.#nextLender = entry?.newer;
    if (entry) this.#borrow(entry);
    return entry !== undefined;
  }

  #borrow(entry: Entry): void {
    this.#lenders.push(entry);
    this.residency.slabs.free.give(entry.position, entry.size);
  }

  #repayLenders(): void {
    const { residency } = this;
    for (const lender of this.#lenders) {
      if (residency.slabs.free.takeAt(lender.position, lender.size)) continue;
      residency.unlist(lender);
      residency.evictions++;
      lender.window?.dispose();
      lender.slab.used -= lender.size;
    }
  }
}
