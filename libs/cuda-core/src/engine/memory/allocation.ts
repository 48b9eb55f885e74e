import type { ContextState } from '../context/context-state';
import { ArgumentError, StateError } from '../../base/errors';
import { type Cleanup, Lifetime } from '../lifetime';
import { markHeard } from '../queue/failures';
import { hasEnded, type Point, type Timeline } from '../queue/timeline';
import { Damage } from './damage';
import type { HostViews } from './host-views';

/** Where memory lies. More kinds may be added. */
export type MemoryKind = 'device' | 'pinned' | 'managed';

const LABELS = { device: 'device array', pinned: 'pinned array', managed: 'managed array' };

/** @internal */
export interface Block {
  kind: MemoryKind;
  /** The address that kernels use, or for a part of another allocation, its offset in the root. */
  pointer: number;
  bytes: number;
}

/** @internal What one transfer writes of a root, and the first operation on each stream to read any of that. */
export interface Arrival {
  readonly parts: { offset: number; bytes: number }[];
  readonly readers: Map<Timeline, number>;
}

/** @internal A block of memory with a life of its own: a whole allocation, or a part that is lent. */
export class Allocation extends Lifetime {
  readonly kind: MemoryKind;
  /** Where it starts in its root. */
  readonly offset: number;
  readonly bytes: number;
  /** The driver's allocation that this is part of. One copy cannot span two. */
  readonly root: Allocation;
  /** The address of the root. */
  base: number;
  readOnly = false;
  /** Set where the host can address the memory too. */
  views: HostViews | undefined;
  /** Where the memory's previous use ends, which must come before any new one. */
  vacant: Point | undefined;
  /** Where its zeroing ends, which must too. */
  zeroed: Point | undefined;
  damage: Damage | undefined;
  /** Transfers into the root that may yet fail. */
  arrivals: Set<Arrival> | undefined;
  /** The parts of the root that other threads may have open. */
  loans: Set<Allocation> | undefined;
  /** Set until its address is fixed: by its first use on a stream, or by anyone asking for it. */
  place: ((timeline?: Timeline) => void) | undefined;
  #lastRead: (Point & { lastWrite: number }) | undefined;
  /** For a library's managed variable: its modules, whose kernels all reach it by name. */
  sharers: ReadonlySet<Lifetime> | undefined;

  constructor(
    readonly context: ContextState,
    { kind, pointer, bytes }: Block,
    cleanup?: Cleanup,
    parent = context.lifetime,
  ) {
    super(context.runtime, LABELS[kind], parent, cleanup);
    this.kind = kind;
    this.base = pointer;
    this.offset = parent instanceof Allocation ? pointer : 0;
    this.bytes = bytes;
    this.root = parent instanceof Allocation ? parent.root : this;
  }

  get pointer(): number {
    this.root.place?.();
    return this.root.base + this.offset;
  }

  /** Asked of the root. */
  isReadOnlyAt(_offset: number): boolean {
    return this.readOnly;
  }

  /** Refuses a copy or a fill of bytes that cannot take one. Asked of the root. */
  assertAccessible(_offset: number, _bytes: number, written: boolean): void {
    if (!written || !this.readOnly) return;
    throw new ArgumentError('UNREACHABLE_MEMORY', 'The memory was shared read-only');
  }

  /** Tells the root that it or a part is used, unless that continues a use on the same stream. */
  protected notePartUsed(part: Allocation, timeline: Timeline): void {
    void [part, timeline];
  }

  /** With unified addressing, host and managed memory is mapped into every context. */
  isReachableFrom(context: ContextState): boolean {
    if (context.runtime !== this.runtime) return false;
    return this.kind !== 'device' || context.space.reaches(this.context.space);
  }

  protected override assertUsable(timeline: Timeline): void {
    this.assertAlive();
    if (this.isReachableFrom(timeline.context)) return;
    const message = `The ${timeline.context.name} cannot reach memory of the ${this.context.name}`;
    throw new ArgumentError('UNREACHABLE_MEMORY', message);
  }

  /** A kernel, a graph or a native call uses it, and may read or write any of it. */
  override retain(timeline: Timeline): void {
    const { damage } = this.root;
    this.#track(timeline);
    if (this.runtime.capture) return;
    for (const { start, end, error } of damage?.retry(this.offset, this.bytes) ?? []) {
      timeline.ifRefused(() => this.spoil(start, end - start, error, false));
    }
    this.passOnDamage(timeline, this.offset, this.bytes);
    this.#doubtIfBehindFailure(timeline, this.offset, this.bytes);
  }

  /** Does the part of `access` that can refuse it, or take a number on the stream. */
  prepare(timeline: Timeline, offset: number, bytes: number, written: boolean): void {
    this.assertUsable(timeline);
    this.root.assertAccessible(offset, bytes, written);
    this.root.place?.(timeline);
  }

  /** The next operation is a copy or a fill, which reads some of it or writes over some. */
  access(timeline: Timeline, offset: number, bytes: number, written: boolean): void {
    this.prepare(timeline, offset, bytes, written);
    if (!written) return this.noteRead(timeline);
    this.#track(timeline);
    if (this.runtime.capture) return;
    this.root.damage?.overwrite(offset, bytes);
    this.#doubtIfBehindFailure(timeline, offset, bytes);
  }

  /** As `retain`, for an operation that writes none of it. */
  noteRead(timeline: Timeline): void {
    const lastWrite = this.#lastWriteOn(timeline);
    this.#track(timeline);
    if (!this.runtime.capture)
      this.#lastRead = { timeline, sequence: timeline.issued + 1, lastWrite };
  }

  /** Fails the next operation, which reads these bytes, if failed work should have written them. */
  passOnDamage(timeline: Timeline, offset: number, bytes: number): void {
    if (this.runtime.capture) return;
    const { damage, arrivals } = this.root;
    const error = damage?.errorIn(offset, bytes);
    if (error) timeline.noteFailure(timeline.issued + 1, error);
    if (!arrivals) return;
    for (const { parts, readers } of arrivals) {
      if (readers.has(timeline)) continue;
      if (parts.some((part) => part.offset < offset + bytes && offset < part.offset + part.bytes))
        readers.set(timeline, timeline.issued + 1);
    }
  }

  /** Sends the next use of it, or of what it is part of, through `passOnDamage`. */
  watchReads(): void {
    this.forgetLast();
    if (this.parent instanceof Allocation) this.parent.watchReads();
  }

  /** Throws if failed work should have written any of these bytes. */
  assertIntact(offset: number, bytes: number): void {
    const error = this.root.damage?.errorIn(offset, bytes);
    if (error) throw markHeard(error);
  }

  spoil(offset: number, bytes: number, error: Error, certain: boolean): void {
    (this.root.damage ??= new Damage()).add(offset, bytes, error, certain);
    this.forgetLast();
  }

  override doubtWrites(timeline: Timeline, from: number, error: Error): void {
    if (this.#lastWriteOn(timeline) >= from) this.spoil(this.offset, this.bytes, error, false);
    this.forgetLast();
  }

  #doubtIfBehindFailure(timeline: Timeline, offset: number, bytes: number): void {
    const failure = timeline.failures.spoiling(timeline.issued + 1);
    if (failure) this.spoil(offset, bytes, failure.error, false);
  }

  #lastWriteOn(timeline: Timeline): number {
    const [last, read] = [this.lastUseOn(timeline), this.#lastRead];
    return read?.timeline === timeline && read.sequence === last ? read.lastWrite : last;
  }

  #track(timeline: Timeline): void {
    const { root } = this;
    root.place?.(timeline);
    if (!this.runtime.capture) root.#waitUntilReady(timeline);
    root.notePartUsed(this, timeline);
    super.retain(timeline);
    // Peer access can be withdrawn between two uses, and damage can spread.
    const foreign = this.kind === 'device' && timeline.context.space !== this.context.space;
    if (root.damage?.isEmpty) root.damage = undefined;
    if (foreign || root.damage || root.arrivals || timeline.failures.unreported(Infinity))
      this.forgetLast();
  }

  #waitUntilReady(timeline: Timeline): void {
    const { vacant, zeroed } = this;
    if (vacant && hasEnded(vacant)) this.vacant = undefined;
    else if (vacant) timeline.waitToReuse(vacant);
    if (zeroed && hasEnded(zeroed)) this.zeroed = undefined;
    else if (zeroed) timeline.waitFor(zeroed.timeline, zeroed.sequence, false);
  }

  /** Whoever lent a part will use it again, so must not be told that it is free while a graph or a thread has it. */
  override async disposeAndWait(): Promise<void> {
    await super.disposeAndWait();
    if (this.released || this.root === this) return;
    const message =
      'A graph, or a thread that it was shared with, still uses the borrowed part. End that first, or await unused()';
    throw new StateError('INVALID_STATE', message);
  }

  /** The unfinished work on each stream that may touch this memory. */
  pendingWork(): Map<Timeline, number> {
    const related: Lifetime[] = [...this.family()];
    for (let above = this.parent; above; above = above.parent) related.push(above);
    for (const module of this.root.sharers ?? []) related.push(...module.family());
    const work = new Map<Timeline, number>();
    for (const lifetime of related) {
      for (const [timeline, sequence] of lifetime.pendingUses()) {
        work.set(timeline, Math.max(sequence, work.get(timeline) ?? 0));
      }
    }
    return work;
  }
}
