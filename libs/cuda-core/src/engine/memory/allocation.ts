import type { ContextState } from '../context/context-state';
import { ArgumentError } from '../../base/errors';
import { type Cleanup, Lifetime } from '../lifetime';
import type { Fence } from '../queue/fence';
import type { Timeline } from '../queue/timeline';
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
  /** Work that must come before any use: a stream-ordered allocation, or the zeroing. */
  ready: Fence | undefined;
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
    return this.root.base + this.offset;
  }

  /** Refuses a copy or a fill of bytes that cannot take one. Asked of the root. */
  assertAccessible(_offset: number, _bytes: number, written: boolean): void {
    if (!written || !this.readOnly) return;
    throw new ArgumentError('UNREACHABLE_MEMORY', 'The memory was shared read-only');
  }

  /** Tells the root that it or a part is used, unless that continues a use on the same stream. */
  protected notePartUsed(part: Allocation): void {
    void part;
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

  override retain(timeline: Timeline): void {
    const { ready } = this.root;
    if (ready && ready.sequence <= ready.timeline.completed) this.root.ready = undefined;
    else if (ready && !this.runtime.capture)
      timeline.waitFor(ready.timeline, ready.sequence, false);
    this.root.notePartUsed(this);
    super.retain(timeline);
    // Peer access can be withdrawn between two uses.
    if (this.kind === 'device' && timeline.context.space !== this.context.space) this.forgetLast();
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
