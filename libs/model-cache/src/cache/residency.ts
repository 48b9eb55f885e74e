import { type ByteRange, endOf, outermostFirst, padded, sumOf } from '../range';
import type { Chores } from './chores';
import { widestGapBetween } from './edges';
import { Entry, isAlignedAt, isResident } from './entry';
import { IdleList } from './idle-list';
import { Lookups } from './lookups';
import { RangeIndex } from './range-index';
import type { Slab, Slabs } from './slabs';

const isResidentAndAligned = (entry: Entry, offset: number): boolean =>
  isResident(entry) && isAlignedAt(entry, offset);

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
  /**
   * Unlisted hosts whose memory is exactly what their guests cover, or covered when last trimmed, and
   * how much of each is pinned. A released guest may live on for a lease or for queued work.
   */
  readonly #shells = new Map<Entry, number>();
  readonly #toTrim = new Set<Entry>();
  #widestGap: number | undefined;

  constructor(
    readonly slabs: Slabs,
    readonly chores: Chores,
  ) {}

  /** The largest range that the budget could hold if everything but the pins were gone. */
  get widestGap(): number {
    if (this.pinnedBytes === 0) return this.slabs.budget;
    return (this.#widestGap ??= widestGapBetween(
      this.index.overlapping({ offset: 0, bytes: this.index.reach }).filter(({ pinned }) => pinned),
      this.slabs.budget,
    ));
  }

  list(entry: Entry): void {
    entry.listed = true;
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
    this.#trimHosts();
  }

  /** Pins a range that lies aligned in a resident entry. */
  pin(range: ByteRange, found: Entry): void {
    let entry = found;
    if (entry.bytes !== range.bytes) {
      // Another batch may have made the same guest since `found` was chosen.
      entry = this.index.find(range.offset, range.bytes, isResidentAndAligned) ?? found;
    }
    if (entry.bytes !== range.bytes) {
      const host = entry.host ?? entry;
      entry = host.part(range);
      entry.host = host;
      (host.guests ??= new Set()).add(entry);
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
      const entry = this.index.find(offset, bytes, isResident);
      if (entry?.bytes !== bytes || !(entry.pinned || entry.cached)) continue;
      released++;
      if (entry.pinned && --entry.pins === 0) this.#countPinned(entry, -1);
      if (entry.pinned) continue;
      this.lookups.forget(entry);
      entry.cached = false;
      this.settle(entry);
    }
    this.#trimHosts();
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
    this.chores.add(window[Symbol.asyncDispose](), () => {
      this.#free(entry);
      this.#trimHosts();
    });
  }

  evict(entry: Entry): void {
    this.evictions++;
    this.retire(entry);
  }

  /** Evicts all but the pinned parts of the hosts that nothing else needs. */
  evictIdleHosts(): boolean {
    const any = this.#idleHosts.size > 0;
    for (const host of this.#idleHosts) this.evict(host);
    this.#trimHosts();
    return any;
  }

  #markNeeded(entry: Entry): void {
    this.idle.delete(entry);
    if (entry.guests) this.#idleHosts.delete(entry);
  }

  /** A guest's memory is counted with its host's. */
  #countPinned({ host, slab, size }: Entry, sign: 1 | -1): void {
    this.#widestGap = undefined;
    if (!host) this.#addPinnedBytes(slab, sign * size);
    else if (this.#shells.has(host)) this.#toTrim.add(host);
  }

  #addPinnedBytes(slab: Slab, bytes: number): void {
    this.pinnedBytes += bytes;
    slab.pinned += bytes;
  }

  #free(entry: Entry): void {
    const { host } = entry;
    if (host) {
      host.guests?.delete(entry);
      if (this.#shells.has(host)) this.#toTrim.add(host);
      else this.settle(host);
    } else if (entry.guests?.size) {
      this.#toTrim.add(entry);
    } else {
      this.slabs.vacate(entry.slab, entry.position, entry.size);
    }
  }

  /** Runs once for a whole batch, since it costs as much as a host has guests. */
  #trimHosts(): void {
    for (const host of this.#toTrim) this.#trim(host);
    this.#toTrim.clear();
  }

  /** Replaces an unlisted host with a shell around each run of overlapping guests. */
  #trim(host: Entry): void {
    this.#addPinnedBytes(host.slab, -(this.#shells.get(host) ?? 0));
    this.#shells.delete(host);
    let freeFrom = host.position;
    const vacateUpTo = (end: number): void => {
      if (end > freeFrom) this.slabs.vacate(host.slab, freeFrom, end - freeFrom);
    };
    for (const { offset, end, guests } of overlappingRuns(host.guests ?? [])) {
      const shell = host.part({ offset, bytes: end - offset });
      shell.guests = guests;
      for (const guest of guests) guest.host = shell;
      const pinnedRuns = overlappingRuns([...guests].filter(({ pinned }) => pinned));
      const pinnedBytes = sumOf(pinnedRuns, (run) => padded(run.end - run.offset));
      this.#shells.set(shell, pinnedBytes);
      this.#addPinnedBytes(shell.slab, pinnedBytes);
      vacateUpTo(shell.position);
      freeFrom = shell.position + shell.size;
    }
    vacateUpTo(host.position + host.size);
  }
}

function overlappingRuns(entries: Iterable<Entry>) {
  const runs: { offset: number; end: number; guests: Set<Entry> }[] = [];
  for (const entry of [...entries].sort(outermostFirst)) {
    const run = runs.at(-1);
    if (run && entry.offset < run.end) {
      run.guests.add(entry);
      run.end = Math.max(run.end, endOf(entry));
    } else {
      runs.push({ offset: entry.offset, end: endOf(entry), guests: new Set([entry]) });
    }
  }
  return runs;
}
