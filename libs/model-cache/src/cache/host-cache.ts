import {
  type Context,
  DriverError,
  type Fence,
  LimitError,
  StateError,
  type Stream,
  throwIfAborted,
  u8,
} from '@warpline/cuda-core';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Model } from '../model';
import { ALIGNMENT, type ByteRange, endOf, outermostFirst, sumOf } from '../range';
import { append, type DeviceBytes, type Piece } from '../sources/storage';
import { distinctInOrder } from './batch-order';
import { Cancellable } from './cancellable';
import type { Draining, Loan } from './loan';
import { HostClaim } from './host-claim';
import { SLAB_BYTES } from './host-heap';
import type { HostEntry, HostTier } from './host-tier';
import { DEFAULT_TIMEOUT_MS, type HoldOptions } from './options';
import { RangeIndex } from './range-index';

/** While one slab is registered, the next is faulted in and the last is read into. */
const READS_AT_ONCE = 3;
/** Progress is marked this often, which also keeps the wait for the last copy from oversleeping. */
const STEP_BYTES = SLAB_BYTES / 4;

/** Bytes that go from a slab to a device in one copy. */
interface Upload {
  readonly from: DeviceBytes;
  readonly fromAt: number;
  readonly to: DeviceBytes;
  readonly toAt: number;
  bytes: number;
}

/** What the tier did for a load. */
export interface Uploaded {
  readonly bytes: number;
  /** The ends of its copies, and how much has arrived by each. */
  readonly steps: { fence: Fence; bytesDone: number }[];
  /** What it does not have. */
  readonly missing: Piece[];
}

/** One model in a host tier. Its ranges are read from its files, so no kernel on a device can spoil them. */
export class HostCache {
  readonly index = new RangeIndex<HostEntry>();
  readonly draining: Draining = new Set();
  /** The size of its entries. */
  bytes = 0;
  /** The claims that are waiting or loading. */
  readonly #requests = new Set<HostClaim>();
  /** What is to be read in the background, in order. */
  #wanted: ByteRange[] = [];
  #wantedBytes = 0;
  #keeping: Promise<void> | undefined;
  #empty: Loan | undefined;
  readonly #closing = new Cancellable();

  constructor(
    readonly tier: HostTier,
    readonly model: Model,
    readonly context: Context,
  ) {
    tier.caches.add(this);
  }

  get empty(): DeviceBytes {
    return (this.#empty ??= this.#owner.allocPinned(u8, 0).borrow()).slice(0, 0);
  }

  /** Whether a request or a lease needs it. */
  get inUse(): boolean {
    return this.#requests.size > 0 || this.#granted.length > 0;
  }

  /** Finds room for ranges, reads those that are missing, and gives the claim, as a device's cache does. */
  async request(given: ByteRange[], options: HoldOptions): Promise<HostClaim> {
    const { signal, label, timeout = DEFAULT_TIMEOUT_MS } = options;
    throwIfAborted(signal);
    const claim = new HostClaim(this, distinctInOrder(given, this.model.bytes), label, given[0]);
    using _listening = claim.follow(signal);
    this.#requests.add(claim);
    try {
      await claim.admit(timeout);
      await this.#fill(claim, options.onProgress);
      claim.throwIfCancelled();
    } catch (error) {
      const failure = claim.reason ?? error;
      const refusal = isRefusal(failure) && claim.refusal('', true, failure);
      claim.end();
      // The host is short, so it gets back all that is idle.
      if (refusal) this.tier.clear();
      throw refusal || failure;
    } finally {
      this.#requests.delete(claim);
    }
    return claim;
  }

  /** Queues copies of the parts of some pieces that it has. The CPU has no part in them. */
  upload(pieces: readonly Piece[], stream: Stream, done: Promise<unknown>): Uploaded {
    const used = new Set<HostEntry>();
    const uploads: Upload[] = [];
    const missing: Piece[] = [];
    let total = 0;
    for (const piece of pieces) {
      this.#forEachPart(piece, (offset, bytes, entry) => {
        const at = piece.at + offset - piece.offset;
        if (!entry?.resident) return append(missing, { memory: piece.memory, offset, bytes, at });
        const from = entry.slab.memory as DeviceBytes;
        addUpload(uploads, { from, fromAt: entry.at(offset), to: piece.memory, toAt: at, bytes });
        used.add(entry);
        total += bytes;
      });
    }
    if (used.size > 0) this.tier.holdDuring(used, done, true);
    const steps: Uploaded['steps'] = [];
    let queued = 0;
    for (const [i, { from, fromAt, to, toAt, bytes }] of uploads.entries()) {
      to.slice(toAt, toAt + bytes).copyFrom(from.slice(fromAt, fromAt + bytes), { stream });
      queued += bytes;
      if (i === uploads.length - 1 || queued >= (steps.at(-1)?.bytesDone ?? 0) + STEP_BYTES)
        steps.push({ fence: stream.fence(), bytesDone: Math.min(queued, total) });
    }
    return { bytes: total, steps, missing };
  }

  /** Reads ranges in the background, or as many as the tier can hold. Resolves when it has read all it was asked to. */
  keep(ranges: readonly ByteRange[]): Promise<void> {
    for (const { offset, bytes } of this.#closing.reason ? [] : ranges) {
      const taken = Math.min(bytes, this.tier.heap.limit - this.#wantedBytes);
      if (taken === 0) continue;
      this.#wanted.push({ offset, bytes: taken });
      this.#wantedBytes += taken;
    }
    return (this.#keeping ??= this.#readWanted());
  }

  /** Gives up its entries once no work uses them. The last cache frees the tier's memory. */
  async dispose(copies: Promise<unknown>): Promise<void> {
    const { tier } = this;
    const disposed = new StateError('DISPOSED', 'The model cache has been disposed');
    for (const request of [this.#closing, ...this.#requests, ...this.#granted])
      request.cancel(disposed);
    for (const { handle } of this.#granted) handle?.[Symbol.dispose]();
    await Promise.allSettled([copies, this.#keeping]);
    for (let held = true; held;) {
      for (const claim of this.#requests) claim.end();
      for (const entry of this.index.filter(({ holds }) => holds === 0)) tier.remove(entry);
      if ((held = this.bytes > 0)) await tier.nextRelease();
    }
    tier.caches.delete(this);
    if (tier.caches.size === 0) await tier.heap.close();
  }

  get #granted(): HostClaim[] {
    return [...this.tier.claims].filter(({ cache }) => cache === this);
  }

  get #owner(): Context {
    return this.tier.heap.contextOn(this.context.device);
  }

  /** Cuts a range where the entries that cover it begin and end. */
  #forEachPart(
    range: ByteRange,
    visit: (offset: number, bytes: number, entry?: HostEntry) => void,
  ) {
    for (let { offset } = range, end; offset < endOf(range); offset = end) {
      const cover = this.index.coverOf(offset, Infinity);
      end = Math.min(cover.range ? cover.end : this.index.startAfter(offset), endOf(range));
      visit(offset, end - offset, cover.range);
    }
  }

  async #fill(claim: HostClaim, onProgress: HoldOptions['onProgress']): Promise<void> {
    const entries = [...new Set(claim.entries)];
    const bytesTotal = sumOf(claim.ranges, ({ bytes }) => bytes);
    const missing = entries.filter(({ resident }) => !resident);
    let bytesLeft = sumOf(missing, ({ bytes }) => bytes);
    const portions = bySlab(missing).values();
    const readPortions = async () => {
      for (const portion of portions) {
        // An entry that another claim was reading is left to this one if that fails or is cancelled.
        for (let left; (left = portion.filter(({ resident }) => !resident)).length > 0;) {
          claim.throwIfCancelled();
          const unstarted = left.filter(({ loading }) => !loading);
          const others = new Set(left.flatMap(({ loading }) => loading ?? []));
          if (unstarted.length > 0) await this.#read(unstarted, claim.signal);
          claim.bytesRead += sumOf(unstarted, ({ bytes }) => bytes);
          await claim.unlessCancelled([...others]);
        }
        bytesLeft -= sumOf(portion, ({ bytes }) => bytes);
        if (bytesLeft > 0)
          onProgress?.({ bytesDone: Math.max(0, bytesTotal - bytesLeft), bytesTotal });
      }
    };
    const readers = Array.from({ length: missing.length > 0 ? READS_AT_ONCE : 0 }, () =>
      readPortions().catch((error: Error) => claim.cancel(error)),
    );
    await Promise.all(readers);
    claim.throwIfCancelled();
    onProgress?.({ bytesDone: bytesTotal, bytesTotal });
  }

  async #readWanted(): Promise<void> {
    const { tier } = this;
    const { signal } = this.#closing;
    try {
      // The load that asked for this has its turn first.
      await nextTurn();
      while (this.#wanted.length > 0 && !signal.aborted) {
        const ranges = this.#wanted.splice(0).sort(outermostFirst);
        for (const placed of this.#place(ranges)) {
          const reads = bySlab(placed).map((portion) => this.#read(portion, signal));
          for (const entry of placed) tier.letGo(entry, false);
          for (const read of await Promise.allSettled(reads))
            if (read.status === 'rejected') throw read.reason;
          while (tier.waits.size > 0) await Promise.allSettled(tier.waits).then(() => nextTurn());
          if (signal.aborted) return;
        }
        this.#wantedBytes -= sumOf(ranges, ({ bytes }) => bytes);
      }
    } catch (error) {
      // The tier makes do with what the host lets it pin.
      if (!isRefusal(error) && !signal.aborted) throw error;
    } finally {
      this.#wanted = [];
      this.#wantedBytes = 0;
      this.#keeping = undefined;
    }
  }

  /** Makes entries for what it lacks of some ranges, a slab's worth at a time. */
  *#place(ranges: readonly ByteRange[]): Generator<HostEntry[]> {
    for (let next = 0, offset = 0; next < ranges.length;) {
      const gaps: ByteRange[] = [];
      for (let bytes = 0; next < ranges.length && bytes < SLAB_BYTES;) {
        const start = Math.max(offset, ranges[next].offset);
        const end = Math.min(endOf(ranges[next]), start + 2 * SLAB_BYTES);
        if (bytes > 0 && bytes + end - start > SLAB_BYTES) break;
        this.#forEachPart({ offset: start, bytes: end - start }, (offset, size, entry) => {
          if (!entry) bytes += gaps[gaps.push({ offset, bytes: size }) - 1].bytes;
        });
        if (end === endOf(ranges[next])) next++;
        offset = Math.max(offset, end);
      }
      const placed: HostEntry[] = [];
      for (let i = 0; i < gaps.length;) {
        const entry = this.tier.placeStart(this, gaps, i);
        if (!entry) return yield placed;
        placed.push(entry);
        if (entry.bytes === gaps[i].bytes) i++;
        else gaps[i] = { offset: endOf(entry), bytes: gaps[i].bytes - entry.bytes };
      }
      yield placed;
    }
  }

  /** Fills entries that lie in one slab, pinning it first if it is new. */
  #read(entries: HostEntry[], signal: AbortSignal): Promise<void> {
    const read = (async () => {
      const owner = this.#owner;
      const memory = await this.tier.heap.pin(entries[0].slab, owner);
      const pieces: Piece[] = [];
      for (const entry of entries) {
        const { offset, bytes } = entry;
        append(pieces, { offset, bytes, memory, at: entry.at(offset) });
      }
      await using stream = owner.createStream();
      await this.model.storage.transfer(pieces, { stream, signal, onProgress: () => undefined });
      for (const entry of entries) entry.resident = true;
    })().finally(() => {
      for (const entry of entries) entry.loading = undefined;
    });
    const loading = read.catch(() => undefined);
    for (const entry of entries) entry.loading = loading;
    this.tier.holdDuring(entries, read, false);
    return read;
  }
}

/** Whether the host or the driver would pin no more. */
function isRefusal(error: unknown): boolean {
  return (
    error instanceof LimitError || (error instanceof DriverError && error.code === 'OUT_OF_MEMORY')
  );
}

function bySlab(entries: readonly HostEntry[]): HostEntry[][] {
  const groups = new Map<unknown, HostEntry[]>();
  for (const entry of entries) {
    const group = groups.get(entry.slab);
    if (group) group.push(entry);
    else groups.set(entry.slab, [entry]);
  }
  return [...groups.values()];
}

/** Adds a copy, as a part of the last where both ends run on, or skip the same padding. */
function addUpload(uploads: Upload[], next: Upload): void {
  const last = uploads.at(-1);
  if (last?.from === next.from && last.to === next.to) {
    const step = next.toAt - last.toAt;
    const skipped = step - last.bytes;
    if (next.fromAt - last.fromAt === step && skipped >= 0 && skipped < ALIGNMENT) {
      last.bytes = step + next.bytes;
      return;
    }
  }
  uploads.push(next);
}
