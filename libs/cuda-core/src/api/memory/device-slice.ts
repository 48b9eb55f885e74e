import { inspect } from 'node:util';
import type { Context } from '../context';
import { ArgumentError, LimitError } from '../../base/errors';
import { MAX_VIEW_BYTES } from '../../native/host-memory';
import { invalid, type Size, checkOptions, toSize } from '../../base/checks';
import { disown, type Owned, reclaimWhenDropped } from '../resource';
import { allEnded } from '../../engine/lifetime';
import { Fence } from '../../engine/queue/fence';
import type { OnStream, Stream } from '../stream/stream';
import { markHeard } from '../../engine/queue/failures';
import type { Point, Timeline } from '../../engine/queue/timeline';
import { timelineOf } from '../stream/timeline-choice';
import { copyHostSync, download, upload } from '../../transfer/host-copy';
import { copyFromPeer } from '../../transfer/peer-copy';
import type { PeerCopyOptions, TransferOptions } from './transfer-options';
import {
  assertHostArray,
  assertScalarType,
  type HostArrayFor,
  type HostArrays,
  type NewHostArray,
  type ScalarName,
  type ScalarType,
  type ScalarValue,
} from '../types/scalar';
import { Allocation, type MemoryKind } from '../../engine/memory/allocation';
import { queueCopy, queueFill } from '../../engine/memory/queued-writes';
import { SharedMemory, type ShareOptions } from './shared-memory';

/** Options of {@link DeviceSlice.download}. */
export interface DownloadOptions<T extends ScalarName> extends TransferOptions {
  /** An array of the same length to fill, rather than a new one. Leave it alone until then. */
  into?: HostArrays[T];
}

/** @internal Which part of an allocation a slice shows. */
export interface Extent {
  /** From the start of the allocation's root. */
  offset: number;
  bytes: number;
  /** The array or module that must not be collected while the slice lives. */
  owner: object;
}

/**
 * Typed memory that kernels can use: a whole array, or part of one. A slice owns nothing, and stops
 * working when its array is disposed.
 */
export class DeviceSlice<T extends ScalarName = ScalarName> {
  // Only declared: once V8 has seen five subclasses, defining a field costs it ten times what assigning does.
  /** The context that the memory belongs to. */
  declare readonly context: Context;
  /** The type of its elements. */
  declare readonly type: ScalarType<T>;
  /** How many elements it has. */
  declare readonly length: number;
  /** Its size. */
  declare readonly bytes: number;
  /** @internal */
  declare readonly allocation: Allocation;
  /** @internal */
  declare readonly offset: number;
  readonly #owner: object;
  /** Kept, since making a bigint takes as long as a native call. */
  #address: bigint | undefined;

  /** @internal Without an extent it is the allocation's owner. */
  constructor(context: Context, type: ScalarType<T>, allocation: Allocation, extent?: Extent) {
    this.context = context;
    this.type = type;
    this.bytes = (extent ?? allocation).bytes;
    this.length = this.bytes / type.bytes;
    this.allocation = allocation;
    this.offset = (extent ?? allocation).offset;
    this.#owner = extent?.owner ?? this;
    if (!extent) reclaimWhenDropped(this, allocation);
  }

  /** @internal */
  get owner(): object {
    return this.#owner;
  }

  /** @internal Hot path. */
  get pointer(): number {
    const { root } = this.allocation;
    root.place?.();
    return root.base + this.offset;
  }

  /** @internal Its address for now. Unlike `pointer`, this leaves new memory free to move. */
  get position(): number {
    return this.allocation.root.base + this.offset;
  }

  /** Where the memory lies. */
  get kind(): MemoryKind {
    return this.allocation.kind;
  }

  /** Whether the memory has been disposed. */
  get disposed(): boolean {
    return this.allocation.disposed;
  }

  /** The address of its first element, as a kernel sees it. */
  get address(): bigint {
    this.allocation.assertAlive();
    return (this.#address ??= BigInt(this.pointer));
  }

  /** The elements from `start` up to `end`, without copying. Both must lie within this slice. */
  slice(start?: Size, end?: Size): DeviceSlice<T> {
    return new DeviceSlice(this.context, this.type, this.allocation, this.extentOf(start, end));
  }

  /** The same bytes as elements of another type. Their size and address must suit it. */
  as<U extends ScalarName>(type: ScalarType<U>): DeviceSlice<U> {
    return new DeviceSlice(this.context, type, this.allocation, this.extentAs(type));
  }

  /**
   * A slice with a life of its own, for handing out parts of a large allocation. Disposing it frees
   * nothing and calls no driver function. It invalidates the part at once, and `await using` resolves
   * when no queued work uses the part any more, or rejects if a graph or a thread that it was shared with
   * does. One that is never disposed ends with its array.
   */
  borrow(start?: Size, end?: Size): DeviceArray<T> {
    const { allocation, kind } = this;
    const extent = this.extentOf(start, end);
    const block = { kind, pointer: extent.offset, bytes: extent.bytes };
    const part = new Allocation(allocation.context, block, NO_CLEANUP, allocation);
    return new DeviceArray(this.context, this.type, part, extent);
  }

  /**
   * Lends device memory to other threads of this process, once its queued work has ended. Post the
   * result's `handle` to a worker, which passes it to {@link Context.openShared}.
   */
  async share(options?: ShareOptions): Promise<SharedMemory> {
    const { readOnly = false } = checkOptions(options, ['readOnly']);
    this.context.state.assertCanCreate('share memory');
    const loan = new SharedMemory(this, readOnly);
    try {
      const { vacant } = this.allocation.root;
      if (vacant) await allEnded([vacant]);
      await Promise.all(
        [...this.allocation.pendingWork()].map(([timeline, at]) => timeline.wait(at)),
      );
      this.allocation.assertIntact(this.offset, this.bytes);
      if (!readOnly) this.context.state.driver.noteMemory?.('lent', this.pointer, this.bytes, 0);
      return loan;
    } catch (error) {
      loan.dispose();
      throw error;
    }
  }

  /** Queues setting every element to `value`. */
  fill(value: ScalarValue<T>, options?: OnStream): void {
    queueFill(this.timelineOf(checkOptions(options).stream), this, this.type, value);
  }

  /** Queues a copy from other memory of the same type and length. The stream must reach both. */
  copyFrom(source: DeviceSlice<T>, options?: OnStream): void {
    this.#assertMatches(source);
    queueCopy(this.timelineOf(checkOptions(options).stream), this, source);
  }

  /**
   * Copies from memory of any context, with or without peer access: after the work queued on the
   * source's stream, and before later work on either stream.
   */
  async copyFromPeer(source: DeviceSlice<T>, options: PeerCopyOptions = {}): Promise<void> {
    this.#assertMatches(source);
    const [from, earlier] = source.#readTimeline(checkOptions(options).sourceStream);
    for (const { timeline, sequence } of earlier) from.waitFor(timeline, sequence, true);
    await copyFromPeer(this.timelineOf(options.stream), this, from, source, options);
  }

  /** Copies in a typed array of the same length, which must not change until this resolves. */
  async upload(source: HostArrayFor<T>, options: TransferOptions = {}): Promise<void> {
    this.#assertFits(source, 'The source');
    await upload(this.timelineOf(checkOptions(options).stream), this, source, options.signal);
  }

  /** As {@link DeviceSlice.upload}, blocking the thread. */
  uploadSync(source: HostArrayFor<T>, options: OnStream = {}): void {
    this.#assertFits(source, 'The source');
    copyHostSync(this.timelineOf(checkOptions(options).stream), this, source, 'upload');
  }

  /** Copies the elements to the host. With no `stream`, it waits for their queued work on all streams. */
  download(options?: TransferOptions & { into?: undefined }): Promise<NewHostArray<T>>;
  /** Copies the elements into an array of the same length, and gives that. */
  download<A extends HostArrayFor<T>>(options: TransferOptions & { into: A }): Promise<A>;
  /** Copies the elements into `into` if it is given, and otherwise into a new array. */
  download(options?: DownloadOptions<T>): Promise<HostArrays[T]>;
  async download(
    options: TransferOptions & { into?: HostArrayFor<T> } = {},
  ): Promise<HostArrayFor<T>> {
    const into = this.#destination(checkOptions(options).into);
    const [timeline, earlier] = this.#readTimeline(options.stream);
    for (const point of earlier) timeline.waitToReuse(point);
    await download(timeline, this, into, options.signal);
    this.#assertSound(earlier);
    return into;
  }

  /** As {@link DeviceSlice.download}, blocking the thread. */
  downloadSync(options?: OnStream & { into?: undefined }): NewHostArray<T>;
  /** Copies the elements into an array of the same length, blocking the thread. */
  downloadSync<A extends HostArrayFor<T>>(options: OnStream & { into: A }): A;
  /** Copies the elements into `into` if it is given, blocking the thread. */
  downloadSync(options?: Omit<DownloadOptions<T>, 'signal'>): HostArrays[T];
  downloadSync(options: OnStream & { into?: HostArrayFor<T> } = {}): HostArrayFor<T> {
    const into = this.#destination(checkOptions(options).into);
    const [timeline, earlier] = this.#readTimeline(options.stream);
    for (const point of earlier) timeline.waitToReuse(point);
    copyHostSync(timeline, this, into, 'download');
    this.#assertSound(earlier);
    return into;
  }

  /** @internal */
  [inspect.custom](): string {
    const where = this.disposed ? 'disposed' : `at 0x${this.position.toString(16)}`;
    return `${this.constructor.name}<${this.type.name}>(${this.length}) ${where}`;
  }

  /** @internal */
  toJSON(): string {
    return this[inspect.custom]();
  }

  /** @internal Zeroes new memory ahead of its use on any stream. */
  zeroFirst(stream: Stream | undefined): void {
    const timeline = this.timelineOf(stream);
    queueFill(timeline, this, this.type, 0);
    if (this.bytes > 0 && !timeline.runtime.capture) this.allocation.zeroed = new Fence(timeline);
  }

  /** @internal */
  timelineOf(stream: Stream | undefined): Timeline {
    this.allocation.assertAlive();
    return timelineOf(this.context.state, stream);
  }

  /** @internal */
  extentOf(start: Size = 0, end: Size = this.length): Extent {
    this.allocation.assertAlive();
    const last = toSize(end, "A slice's end", this.length);
    const first = toSize(start, "A slice's start", last);
    const { bytes } = this.type;
    return {
      offset: this.offset + first * bytes,
      bytes: (last - first) * bytes,
      owner: this.#owner,
    };
  }

  /** @internal */
  extentAs(type: ScalarType): Extent {
    assertScalarType(type);
    if (this.bytes % type.bytes === 0 && this.position % type.bytes === 0) return this.extentOf();
    const message =
      `${this.bytes} bytes at 0x${this.address.toString(16)} cannot hold ${type.name}: ` +
      `both must be multiples of ${type.bytes}`;
    throw new ArgumentError('INVALID_ARGUMENT', message, type);
  }

  /** The stream to read on, and with none named, the memory's work on the others. */
  #readTimeline(stream: Stream | undefined): [Timeline, earlier: Point[]] {
    const own = this.timelineOf(stream);
    this.allocation.assertIntact(this.offset, this.bytes);
    const work = stream || own.runtime.capture ? [] : [...this.allocation.pendingWork()];
    return [
      own,
      work.flatMap(([timeline, sequence]) => (timeline === own ? [] : { timeline, sequence })),
    ];
  }

  /** Another stream's failure is this download's alone, not that of all which shares the context's stream. */
  #assertSound(earlier: readonly Point[]): void {
    for (const { timeline, sequence } of earlier) {
      timeline.context.assertHealthy();
      const error = timeline.failures.at(sequence);
      if (error) throw markHeard(error);
    }
    this.allocation.assertIntact(this.offset, this.bytes);
  }

  #destination(into: HostArrayFor<T> | undefined): HostArrayFor<T> {
    this.allocation.assertAlive();
    if (into !== undefined) return this.#assertFits(into, 'The destination');
    try {
      return new this.type.HostArray(this.length);
    } catch {
      const message = `Node.js cannot make an array of ${this.length} elements. Download slices`;
      throw new LimitError(message, this.length, MAX_VIEW_BYTES);
    }
  }

  #assertFits(array: HostArrayFor<T>, what: string): HostArrayFor<T> {
    assertHostArray(array, this.type, what);
    this.#assertLength(array.length, what);
    return array;
  }

  #assertMatches(source: DeviceSlice<T>): void {
    if (!(source instanceof DeviceSlice) || source.type !== this.type) {
      throw invalid('The source', `device memory of ${this.type.name}`, source);
    }
    this.#assertLength(source.length, 'The source');
  }

  #assertLength(length: number, what: string): void {
    if (length === this.length) return;
    this.allocation.assertAlive();
    const message = `${what} has ${length} elements, but the device memory has ${this.length}`;
    throw new ArgumentError('OUT_OF_BOUNDS', message, length, this.length);
  }
}

const NO_CLEANUP = Object.freeze({});

/** Typed device memory that must be disposed. */
export class DeviceArray<T extends ScalarName = ScalarName>
  extends DeviceSlice<T>
  implements Owned
{
  /** Whether queued work, a graph or a borrower still uses it. This can be asked after disposal too. */
  get inUse(): boolean {
    return this.allocation.inUse;
  }

  /** Disposes it, and resolves once no queued work, graph or borrower uses it, however long that takes. */
  unused(): Promise<void> {
    this.dispose();
    return this.allocation.untilUnused();
  }

  /** The end of the unfinished work that uses it, on each stream. This can be asked after disposal too. */
  pendingWork(): Fence[] {
    return Array.from(this.allocation.pendingUses(), (use) => new Fence(...use));
  }

  /**
   * Disposes it and its context's graphs that use it, and fails each stream that has unfinished work on it, as
   * {@link Stream.fail} does. For a library whose own state, which this memory stands for, has been lost.
   */
  fail(error: Error): void {
    const { allocation } = this;
    for (const [timeline, sequence] of allocation.pendingUses()) {
      if (timeline.completed < sequence) timeline.noteFailure(timeline.completed + 1, error);
    }
    for (const owned of allocation.context.lifetime.children ?? []) {
      if (owned.cleanup.captured?.includes(allocation)) owned.dispose();
    }
    this.dispose();
  }

  dispose(): void {
    disown(this.allocation).dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return disown(this.allocation).disposeAndWait();
  }
}

/** @internal The allocation behind a user's argument. */
export function allocationOf(memory: DeviceSlice, what: string): Allocation {
  if (!(memory instanceof DeviceSlice)) throw invalid(what, 'device memory', memory);
  return memory.allocation;
}
