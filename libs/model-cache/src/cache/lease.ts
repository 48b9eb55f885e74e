import { type Context, type DeviceSlice, StateError, type Stream } from '@warpline/cuda-core';
import { quote, SelectionError } from '../errors';
import type { Model } from '../model';
import { type ByteRange, describeRange, type RangeLike } from '../range';
import type { DeviceBytes } from '../sources/storage';
import type { Tensor } from '../tensor';
import { drain, type Draining, endLoan, type Loan, unlessKept } from './loan';
import { RangeIndex } from './range-index';
import { type TensorMemory, withType } from './tensor-memory';

/** Up to this many ranges, a search is quicker than making an index. */
const FEW_RANGES = 32;
const MAX_NAMED = 8;

/** An entry on a device or in the host tier. */
interface Entry extends ByteRange {
  borrow(range: ByteRange): Loan;
}

/** @internal A claim whose entries are all resident. */
export interface Granted {
  readonly cache: {
    readonly model: Model;
    readonly context: Context;
    readonly empty: DeviceBytes;
    readonly draining: Draining;
  };
  readonly entries: readonly Entry[];
  readonly bytesRead: number;
  handle: Disposable | undefined;
  /** Lets go of the entries, at once or when some work has settled. */
  end(work?: Promise<unknown>): void;
}

/**
 * Keeps some ranges resident. Dispose it as soon as the work that uses them has been queued: they
 * stay until that work has ended. Make one with {@link ModelCache.acquire}, or for pinned host
 * memory with {@link ModelCache.hold}.
 */
export class Lease implements Disposable, AsyncDisposable {
  /** Where the ranges are. For the host tier, it is the cache's first context. */
  readonly context: Context;
  /** The bytes that were read from the model for it. */
  readonly bytesRead: number;
  readonly #claim: Granted;
  readonly #streams: readonly Stream[];
  #index: RangeIndex<Entry> | undefined;
  #loans: Map<Entry, Loan> | undefined;
  /** The loans and disposed streams that were in use at disposal. */
  #busy: AsyncDisposable[] | undefined;
  #drained: Promise<unknown> | undefined;

  /** @internal */
  constructor(claim: Granted, streams: readonly Stream[]) {
    const { cache } = claim;
    this.context = cache.context;
    this.bytesRead = claim.bytesRead;
    this.#claim = claim;
    this.#streams = streams.length > 0 ? streams : [cache.context.stream];
    claim.handle = this;
  }

  /** Whether it, or its cache, has been disposed. */
  get disposed(): boolean {
    return this.#claim.handle === undefined;
  }

  /** The memory of a leased tensor, or of a slice of one. It is valid until disposal. */
  get(tensor: string | Tensor): TensorMemory;
  /** The same for any leased range, or a part of one. */
  get(range: RangeLike): DeviceSlice<'u8'>;
  get(range: RangeLike): DeviceSlice<'u8'> {
    if (this.disposed) throw new StateError('DISPOSED', 'The lease has been disposed');
    const { cache } = this.#claim;
    const wanted = cache.model.resolve(range);
    if (wanted.bytes === 0) return withType(cache.empty, wanted);
    const entry = this.#entryWith(wanted);
    let loan = (this.#loans ??= new Map<Entry, Loan>()).get(entry);
    if (!loan) this.#loans.set(entry, (loan = entry.borrow(entry)));
    const start = wanted.offset - entry.offset;
    return withType(loan.slice(start, start + wanted.bytes), wanted);
  }

  /**
   * Invalidates its memory at once. The ranges may be evicted once the work queued so far on its
   * streams, other work that was given its memory, and any graph or worker that has it are done.
   */
  dispose(): void {
    const claim = this.#claim;
    if (claim.handle === undefined) return;
    claim.handle = undefined;
    const { draining } = claim.cache;
    const pending: Promise<void>[] = [];
    for (const stream of this.#streams) {
      const mark = stream.disposed ? undefined : this.#mark(stream);
      if (mark) this.#noteBusy(mark, endLoan(mark, draining), pending);
      else if (stream.disposed)
        this.#noteBusy(stream, drain(stream, stream[Symbol.asyncDispose](), draining), pending);
    }
    if (this.#loans)
      for (const loan of this.#loans.values())
        this.#noteBusy(loan, endLoan(loan, draining), pending);
    claim.end((this.#drained = pending.length > 0 ? Promise.allSettled(pending) : undefined));
  }

  /** The same as {@link Lease.dispose}. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Disposes it, and resolves once no queued work uses its ranges. A graph or a worker may still keep them. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.dispose();
    await unlessKept(this.#busy ?? [], this.#drained);
  }

  #noteBusy(
    one: AsyncDisposable,
    ended: Promise<void> | undefined,
    pending: Promise<void>[],
  ): void {
    if (!ended) return;
    pending.push(ended);
    (this.#busy ??= []).push(one);
  }

  #entryWith(wanted: ByteRange): Entry {
    const { offset, bytes } = wanted;
    const { entries } = this.#claim;
    const isEqual = (entry: Entry) => entry.offset === offset && entry.bytes === bytes;
    const equal = entries.length <= FEW_RANGES && entries.find(isEqual);
    if (equal) return equal;
    if (!this.#index) {
      this.#index = new RangeIndex();
      for (const entry of new Set(entries)) this.#index.add(entry);
    }
    const entry = this.#index.find(offset, bytes);
    if (entry) return entry;
    const query = describeRange(wanted);
    throw new SelectionError('NOT_RESIDENT', query, `The lease does not hold ${query}`);
  }

  /** Kernels may reach the ranges by address alone, so all of a stream's work uses an empty loan. */
  #mark(stream: Stream): Loan | undefined {
    const entry = this.#claim.entries[0];
    let mark: Loan | undefined;
    try {
      if (entry && !isIdle(stream))
        stream.retain((mark = entry.borrow({ offset: entry.offset, bytes: 0 })));
    } catch {
      // Its context is gone, has faulted or cannot reach the memory, so its work cannot touch it.
    }
    return mark;
  }
}

/** A stream cannot be asked while a graph is being captured, and that graph may use the ranges. */
function isIdle(stream: Stream): boolean {
  try {
    return stream.knownIdle || stream.done;
  } catch {
    return false;
  }
}

/** @internal Names a lease in an error. `first` is its first range as it was given, which may have a name. */
export function describeLease(
  model: Model,
  ranges: readonly ByteRange[],
  first: ByteRange | undefined,
  label: string | undefined,
): string {
  const others = ranges.length > 1 ? ` and ${ranges.length - 1} more` : '';
  const named = first ?? ranges.at(0);
  return (
    (label === undefined ? '' : `${quote(label)}: `) +
    `${named ? describeRange(named) : 'nothing'}${others} of ${quote(model.files[0].path)}`
  );
}

/** @internal The sentence of an error that lists them, or some of `count`. */
export function inTheWay(leases: readonly string[], count = leases.length): string {
  if (leases.length === 0) return '';
  const more = count > MAX_NAMED ? `, and ${count - MAX_NAMED} more` : '';
  return ` These leases are in the way: ${leases.slice(0, MAX_NAMED).join('; ')}${more}`;
}
