import { setTimeout as delay } from 'node:timers/promises';
import { CapacityError } from '../errors';
import { ALIGNMENT, type ByteRange, endOf, padded, sumOf } from '../range';
import { Cancellable } from './cancellable';
import type { HostCache } from './host-cache';
import type { HostEntry } from './host-tier';
import { describeLease, inTheWay } from './lease';

/** A claim on ranges of one model in the host tier, from asking for them until its lease has ended. */
export class HostClaim extends Cancellable {
  entries: HostEntry[] = [];
  bytesRead = 0;
  /** The lease that holds it, until that is disposed. */
  handle: Disposable | undefined = undefined;

  /** `ranges` are distinct and in order, outermost first. */
  constructor(
    readonly cache: HostCache,
    readonly ranges: readonly ByteRange[],
    private readonly label: string | undefined,
    private readonly first: ByteRange | undefined,
  ) {
    super();
  }

  /** Takes its room. It waits for queued work and the tier's own copies, but never for a lease. */
  async admit(timeout: number): Promise<void> {
    const { tier } = this.cache;
    const deadline = performance.now() + timeout;
    for (let isCleared = false; ;) {
      if (this.#bytesNeeded() > tier.heap.limit - tier.leasedBytes) throw this.refusal('');
      if (this.#tryGrant()) break;
      if (tier.work > 0) {
        await this.#waitFor(tier.nextRelease(), deadline, 'Queued work or a graph still uses');
      } else if (isCleared) {
        const isHost = tier.heap.limit - tier.heap.bytes > tier.heap.room;
        throw this.refusal(isHost ? '' : ' What is free lies between held ranges.', isHost);
      } else {
        tier.clear();
        isCleared = true;
      }
    }
    const { heap } = tier;
    if (heap.slack < 0)
      await this.#waitFor(heap.unpinned, deadline, 'A device must be idle for the driver to unpin');
  }

  /** Gives up its entries, at once or when some work has settled. */
  end(work?: Promise<unknown>): void {
    const { tier } = this.cache;
    const entries = this.entries.splice(0);
    if (work) tier.holdDuring(entries, work, true);
    for (const entry of entries) {
      if (--entry.leases === 0) tier.leasedBytes -= entry.size;
      tier.letGo(entry, true);
    }
    if (tier.claims.delete(this)) tier.released();
  }

  /** `isHost`: the host has no more memory to pin, whatever the budget. */
  refusal(detail: string, isHost = false, cause?: unknown): CapacityError {
    const { tier, context } = this.cache;
    const { heap } = tier;
    const others = [...tier.claims].filter((claim) => claim !== this);
    this.end();
    const leases = others.map(({ cache, ranges, first, label }) =>
      describeLease(cache.model, ranges, first, label),
    );
    const free = (isHost ? heap.bytes + heap.room : heap.limit) - tier.leasedBytes;
    const reason = isHost ? 'the host can pin no more' : `its hostBudget is ${tier.given}`;
    return new CapacityError(
      isHost ? 'OUT_OF_MEMORY' : 'OVER_BUDGET',
      { device: context.device.ordinal, needed: this.#bytesNeeded(), free, leases },
      `${reason}.${detail}${inTheWay(leases)}`,
      { subject: 'The host tier', cause },
    );
  }

  /** What it needs beside the entries that have leases. */
  #bytesNeeded(): number {
    let outer: ByteRange | undefined;
    return sumOf(this.ranges, (range) => {
      const { offset, bytes } = range;
      if (outer && endOf(range) <= endOf(outer) && (offset - outer.offset) % ALIGNMENT === 0)
        return 0;
      if (this.cache.index.findAligned(offset, bytes, ({ leases }) => leases > 0)) return 0;
      outer = range;
      return padded(bytes);
    });
  }

  #tryGrant(): boolean {
    const { tier } = this.cache;
    const missing = this.ranges.filter((range) => !this.#takeIfPresent(range));
    const granted = missing.every((range, i) => {
      if (this.#takeIfPresent(range)) return true;
      const entry = tier.placeWhole(this.cache, missing, i);
      if (entry) this.#take(entry);
      return entry;
    });
    if (granted) tier.claims.add(this);
    else this.end();
    return granted;
  }

  /** A lease on a part of an entry must not keep the rest, unless another lease already does. */
  #takeIfPresent(range: ByteRange): boolean {
    const { offset, bytes } = range;
    const isTaken = ({ size, leases }: HostEntry) => size === padded(bytes) || leases > 0;
    let entry = this.cache.index.findAligned(offset, bytes, isTaken);
    const outer = !entry && this.cache.index.findAligned(offset, bytes, ({ holds }) => holds === 0);
    if (outer) entry = this.cache.tier.cut(outer, range);
    if (!entry) return false;
    this.cache.tier.hold(entry);
    this.#take(entry);
    return true;
  }

  #take(held: HostEntry): void {
    if (held.leases++ === 0) this.cache.tier.leasedBytes += held.size;
    this.entries.push(held);
  }

  async #waitFor(work: Promise<unknown>, deadline: number, obstacle: string): Promise<void> {
    const { waits } = this.cache.tier;
    const timer = new AbortController();
    const ms = Math.min(Math.max(0, deadline - performance.now()), 2 ** 31 - 1);
    const late = delay(ms, undefined, { signal: timer.signal }).then(() => {
      throw this.refusal(` ${obstacle} the rest.`);
    });
    const wait = this.unlessCancelled([Promise.race([work, late])]);
    waits.add(wait);
    try {
      await wait;
    } finally {
      waits.delete(wait);
      timer.abort();
    }
  }
}
