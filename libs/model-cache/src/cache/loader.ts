import type { Stream } from '@warpline/cuda-core';
import { range } from '@warpline/cuda-core/nvtx';
import { type ByteRange, endOf, sumOf } from '../range';
import { append, type Piece } from '../sources/storage';
import type { DeviceCache } from './device-cache';
import type { Entry } from './entry';
import type { Loan } from './loan';
import type { HostCache } from './host-cache';
import type { LoadOptions } from './options';
import type { RangeClaim } from './range-claim';

const MAX_SPARE_STREAMS = 4;
/** A prefetch loads this much at a time, and between portions gives way to misses. */
const PORTION_BYTES = 128 * 2 ** 20;

/** A part of an entry that an older one holds, or soon will. */
interface Copy extends ByteRange {
  readonly from: Entry;
  readonly to: Entry;
}

/** Fills one cache's entries on one device: from other entries, the host tier or the model's files. */
export class Loader implements AsyncDisposable {
  bytesRead = 0;
  bytesFromHost = 0;
  readonly #spareStreams: Stream[] = [];

  constructor(
    readonly cache: DeviceCache,
    readonly hostCache: HostCache | undefined,
  ) {}

  /**
   * Runs work on a stream of its own, so that it overlaps the user's kernels, queues behind no other
   * load, and shares no failure. If it fails, what it queued has ended by the time that this rejects.
   */
  async onOwnStream<T>(work: (stream: Stream) => Promise<T>): Promise<T> {
    const stream = this.#spareStreams.pop() ?? this.cache.context.createStream();
    try {
      const result = await work(stream);
      if (this.#spareStreams.length < MAX_SPARE_STREAMS) this.#spareStreams.push(stream);
      else stream.dispose();
      return result;
    } catch (error) {
      await stream[Symbol.asyncDispose]();
      throw error;
    }
  }

  /** Resolves once a claim's entries are resident. If it rejects, no copy of its own is under way. */
  async fill(claim: RangeClaim, onProgress: LoadOptions['onProgress']): Promise<void> {
    const { ranges, entries } = claim;
    const bytesTotal = sumOf(ranges, ({ bytes }) => bytes);
    const residentBytes = () => sumOf(ranges, ({ bytes }, i) => (entries[i].resident ? bytes : 0));
    const missing = [...new Set(entries.filter(({ resident }) => !resident))];
    const { link } = this.cache.budget;
    for (const portion of claim.purpose === 'prefetch' ? portionsOf(missing) : [missing]) {
      // An entry that another claim was loading is left to this one if that fails or is cancelled.
      for (let left; (left = portion.filter(({ resident }) => !resident)).length > 0;) {
        const turn =
          claim.purpose === 'prefetch' ? await link.forPrefetch(claim.signal) : link.forMiss();
        using _turn = turn;
        claim.throwIfCancelled();
        const before = onProgress ? residentBytes() : 0;
        const report = (bytes: number) =>
          onProgress?.({ bytesDone: Math.min(before + bytes, bytesTotal), bytesTotal });
        const unstarted = left.filter(({ loading, resident }) => !loading && !resident);
        if (unstarted.length > 0) await this.#start(unstarted, claim, report);
        await claim.unlessCancelled(loadsOf(left));
      }
    }
    onProgress?.({ bytesDone: bytesTotal, bytesTotal });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#spareStreams.map((stream) => stream[Symbol.asyncDispose]()));
  }

  #start(entries: Entry[], claim: RangeClaim, report: (bytes: number) => void): Promise<void> {
    entries.sort((a, b) => a.serial - b.serial);
    const load = this.#load(entries, claim, report).finally(() => {
      for (const entry of entries) entry.loading = undefined;
    });
    const loading = load.catch(() => undefined);
    for (const entry of entries) entry.loading = loading;
    return load;
  }

  /** Leaves the entries empty, to be tried again, if one that they copy from fails to load. */
  async #load(entries: Entry[], claim: RangeClaim, report: (bytes: number) => void) {
    const { cache, hostCache } = this;
    using _range = range(() => `${claim.purpose} of ${claim.describe()}`);
    const loans: Loan[] = [];
    const borrow = (loan: Loan) => (loans.push(loan), loan);
    const { pieces, copies } = this.#plan(entries, borrow);
    const sources = copies.map(({ from }) => from);
    const awaited = sources.filter(({ loading }) => loading);
    const sourceLoads = loadsOf(awaited);
    let ended!: () => void;
    const end = new Promise<void>((resolve) => (ended = resolve));
    for (const source of sources) cache.hold(source);
    try {
      await this.onOwnStream(async (stream) => {
        const {
          missing = pieces,
          bytes: fromHost = 0,
          steps = [],
        } = hostCache?.upload(pieces, stream, end) ?? {};
        for (const { fence, bytesDone } of steps) {
          await fence;
          report(bytesDone);
        }
        const onProgress = (bytes: number) => report(fromHost + bytes);
        const options = { stream, signal: claim.signal, onProgress };
        const bytesRead = await cache.model.storage.transfer(missing, options);
        claim.bytesRead += bytesRead;
        this.bytesRead += bytesRead;
        this.bytesFromHost += fromHost;
        // The next load meets the same fault in the file, and reports it.
        if (missing.length > 0) hostCache?.keep(entries).catch(() => undefined);

        await claim.unlessCancelled(sourceLoads);
        if (!awaited.every(({ resident }) => resident)) return;
        for (const copy of copies) {
          borrow(copy.to.borrow(copy)).copyFrom(borrow(copy.from.borrow(copy)), { stream });
        }
        if (copies.length > 0) await stream.synchronize();
        for (const entry of entries) entry.resident = true;
      });
    } finally {
      ended();
      for (const loan of loans) loan.dispose();
      for (const source of sources) cache.letGo(source);
    }
  }

  /** Divides entries into what must come from the host and what can be copied on the device. */
  #plan(entries: Entry[], borrow: (loan: Loan) => Loan): { pieces: Piece[]; copies: Copy[] } {
    const { index } = this.cache;
    const pieces: Piece[] = [];
    const copies: Copy[] = [];
    let own: Set<Entry> | undefined;
    const willHold = (entry: Entry) =>
      entry.resident || entry.loading || (own ??= new Set(entries)).has(entry);
    const runs = runsOf(entries);
    for (const to of entries) {
      const run = runs.get(to) as Run;
      const memory = (run.loan ??= borrow(to.blocks[0].borrow(run.start, run.end - run.start)));
      const shift = to.position - run.start - to.offset;
      for (let offset = to.offset, bytes; offset < endOf(to); offset += bytes) {
        // Only older entries count, so that no two can wait for each other.
        const cover = to.mayOverlap ? index.coverOf(offset, to.serial) : undefined;
        const from = cover?.range;
        const end = !cover ? Infinity : from ? cover.end : index.startAfter(offset);
        bytes = Math.min(end, endOf(to)) - offset;
        if (from && willHold(from)) copies.push({ from, to, offset, bytes });
        else append(pieces, { offset, bytes, memory, at: offset + shift });
      }
    }
    return { pieces, copies };
  }
}

/** The loads that some entries are in. */
function loadsOf(entries: readonly Entry[]): Promise<unknown>[] {
  const loads = new Set<Promise<unknown>>();
  for (const { loading } of entries) if (loading) loads.add(loading);
  return [...loads];
}

/** Memory in which entries lie side by side. One loan serves them all. */
interface Run {
  readonly start: number;
  end: number;
  loan?: Loan;
}

function runsOf(entries: readonly Entry[]): Map<Entry, Run> {
  const runs = new Map<Entry, Run>();
  let run: Run | undefined;
  for (const entry of entries.toSorted((a, b) => a.position - b.position)) {
    if (entry.position !== run?.end) run = { start: entry.position, end: entry.position };
    run.end += entry.size;
    runs.set(entry, run);
  }
  return runs;
}

function portionsOf(entries: readonly Entry[]): Entry[][] {
  const portions: Entry[][] = [];
  let bytes = Infinity;
  for (const entry of entries) {
    if (bytes + entry.bytes > PORTION_BYTES) {
      portions.push([]);
      bytes = 0;
    }
    portions[portions.length - 1].push(entry);
    bytes += entry.bytes;
  }
  return portions;
}
