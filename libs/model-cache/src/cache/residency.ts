import type { ByteRange } from '../range';
import type { Chores } from './chores';
import { widestGapBetween } from './edges';
import { type Entry, isResident } from './entry';
import { IdleList } from './idle-list';
import { Lookups } from './lookups';
import { RangeIndex } from './range-index';
import { Shell } from './shell';
import type { Slabs } from './slabs';

/** What one device holds, why it holds each range, and what becomes of one that nothing needs. */
export class Residency {
  readonly index = new RangeIndex<Entry>();
  readonly idle = new IdleList();
  readonly lookups = new Lookups(this.index, this.idle);
  /** The memory that only `release` can free. */
  pinnedBytes = 0;
  evictions = 0;
  /** Hosts that would be idle but for their guests. */
  readonly #idleHosts = new Set<Entry>();
  #entriesListed = 0;
  #widestGap: number | undefined;

  constructor(
    readonly slabs: Slabs,
    readonly chores: Chores,
  ) {}

  /** The largest range that the budget could hold if everything but the pins were gone. */
  get widestGap(): number {
    if (this.pinnedBytes === 0) return this.slabs.budget;
    return (this.#widestGap ??= widestGapBetween(
      this.index.filter(({ pinned }) => pinned),
      this.slabs.budget,
    ));
  }

  list(entry: Entry): void {
    entry.listed = true;
    entry.serial = entry.host?.serial ?? this.#entriesListed++;
    entry.mayOverlap = entry.offset < this.index.reach;
    this.index.add(entry);
  }

  /** Takes an entry out of sight. Its memory is the caller's to deal with. */
  unlist(entry: Entry): void {
    entry.listed = false;
    this.index.delete(entry);
    this.#markNeeded(entry);
  }

  hold(entry: Entry): void {
    entry.holds++;
    this.#markNeeded(entry);
  }

  letGo(entries: readonly Entry[]): void {
    entries.forEach((entry) => {
      if (--entry.holds === 0 && !entry.pinned) this.settle(entry);
    });
  }

  /** Pins a range that lies aligned in a resident entry. */
  pin(range: ByteRange, found: Entry): void {
    let entry = found;
    if (entry.bytes !== range.bytes) {
      // Another batch may have made the same guest since `found` was chosen.
      entry = this.index.findAligned(range.offset, range.bytes, isResident) ?? found;
    }
    if (entry.bytes !== range.bytes) {
      const host = entry.host ?? entry;
      entry = host.part(range);
      entry.host = host;
      (host.guests ??= new Set()).add(entry);
      host.shell?.add(entry);
      this.list(entry);
      this.settle(host);
    }
    if (entry.pins++ === 0) this.#countPinned(entry, 1);
    this.#markNeeded(entry);
  }

  /** Takes a pin from each entry that is exactly one of these ranges, and drops those left with none. */
  release(ranges: readonly ByteRange[]): number {
    let released = 0;
    for (const { offset, bytes } of ranges) {
      const entry = this.index.find(offset, bytes);
      if (entry?.bytes !== bytes || !isResident(entry) || !(entry.pinned || entry.cached)) continue;
      released++;
      if (entry.pinned && --entry.pins === 0) this.#countPinned(entry, -1);
      if (entry.pinned) continue;
      this.lookups.forget(entry);
      entry.cached = false;
      this.settle(entry);
    }
    return released;
  }

  /** Puts an entry where it belongs, after a reason to keep it has gone. */
  settle(entry: Entry): void {
    if (entry.holds > 0 || entry.pinned || !entry.listed) return;
    if (entry.flight) return entry.flight.interrupt();
    if (!entry.cached || entry.host) return this.retire(entry);
    this.#markNeeded(entry);
    if (entry.guests?.size) this.#idleHosts.add(entry);
    else this.idle.touch(entry);
  }

  /** Removes an entry at once, and frees its memory when no queued work uses it. */
  retire(entry: Entry): void {
    this.unlist(entry);
    const { window } = entry;
    if (!window?.inUse) {
      window?.dispose();
      return this.#free(entry);
    }
    this.chores.add(window[Symbol.asyncDispose](), () => this.#free(entry));
  }

  evict(entry: Entry): void {
    this.evictions++;
    this.retire(entry);
  }

  /** Evicts all but the pinned parts of the hosts that nothing else needs. */
  evictIdleHosts(): boolean {
    const any = this.#idleHosts.size > 0;
    for (const host of this.#idleHosts) this.evict(host);
    return any;
  }

  #markNeeded(entry: Entry): void {
    this.idle.delete(entry);
    if (entry.guests) this.#idleHosts.delete(entry);
  }

  /** A guest's memory is counted with its host's, until that has gone. */
  #countPinned(entry: Entry, sign: 1 | -1): void {
    this.#widestGap = undefined;
    const bytes = entry.host ? (entry.host.shell?.countPinned(entry, sign) ?? 0) : entry.size;
    this.pinnedBytes += sign * bytes;
    entry.slab.pinned += sign * bytes;
  }

  #free(entry: Entry): void {
    const { host, guests } = entry;
    if (host) {
      host.guests?.delete(entry);
      if (!host.shell) return this.settle(host);
      host.shell.delete(entry);
      this.#vacateUnused(entry, host.shell);
    } else if (guests?.size) {
      entry.shell = new Shell();
      for (const guest of guests) {
        entry.shell.add(guest);
        if (guest.pinned) this.#countPinned(guest, 1);
      }
      this.#vacateUnused(entry, entry.shell);
    } else {
      this.slabs.vacate(entry.slab, entry.position, entry.size);
    }
  }

  #vacateUnused(entry: Entry, shell: Shell): void {
    for (const { offset, bytes } of shell.unusedIn(entry))
      this.slabs.vacate(entry.slab, offset, bytes);
  }
}
