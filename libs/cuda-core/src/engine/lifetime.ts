import type { DeviceState } from './context/device-state';
import { StateError } from '../base/errors';
import type { Point, Timeline } from './queue/timeline';
import type { Runtime } from './runtime';
import { forgetRoot, freeWhenWorkerEnds } from './worker-exit';

export interface Cleanup {
  /** For a graph: the resources that it keeps from being released. */
  captured?: readonly Lifetime[];
  /** Runs at disposal, to cut off what JavaScript can still touch. */
  invalidate?: () => void;
  /** Runs once nothing uses the resource. */
  release?: () => void;
  /** Where running work would make `release` block: on one device, or on any. */
  blocksOn?: DeviceState | Runtime;
  /** Resources with equal keys can stand in for each other while they wait to be released. */
  reuseKey?: string;
  /** The size of one that has a `reuseKey`. */
  reusableBytes?: number;
  /** What holds it, apart from its children, and is disposed with it. */
  needs?: () => Iterable<Lifetime>;
  /** Whether another thread has it open. As with a graph, only the program can end that. */
  isBorrowed?: () => boolean;
  /** `release` deals with queued work itself, so waits only for graphs and parts. */
  inOrder?: boolean;
}

const PRUNE_FROM = 16;

/** Waits for work without taking its failure, which belongs to a wait for its results. */
export async function allEnded(points: readonly Point[]): Promise<void> {
  for (const { timeline, sequence } of points) {
    await new Promise((resolve) => {
      timeline.after(
        sequence,
        Object.assign((error?: Error) => resolve(error), { deaf: true }),
        true,
      );
    });
  }
}

/**
 * The life of one resource: valid, then disposed, then released once no child, graph or queued work
 * needs it. It never refers to the public object, so that a dropped one can be collected.
 */
export class Lifetime {
  // Only declared, for the reason that DeviceSlice gives.
  declare readonly runtime: Runtime;
  declare readonly label: string;
  declare readonly parent: Lifetime | undefined;
  declare readonly cleanup: Cleanup;
  declare disposed: boolean;
  declare released: boolean;
  /** Graphs and transfers that need the resource whatever its owner does. */
  declare holds: number;
  /** How many of the holds are graphs'. Only the program can end those, so nothing waits for them. */
  declare graphs: number;
  declare children: Set<Lifetime> | undefined;
  #onReleased: (() => void)[] | undefined;

  // The latest use is kept apart from the map so that the usual case costs one comparison.
  #lastTimeline: Timeline | undefined;
  #lastSequence = 0;
  #earlierUses: Map<Timeline, number> | undefined;

  constructor(runtime: Runtime, label: string, parent?: Lifetime, cleanup: Cleanup = {}) {
    this.runtime = runtime;
    this.label = label;
    this.parent = parent;
    this.cleanup = cleanup;
    this.disposed = this.released = false;
    this.holds = this.graphs = 0;
    this.children = undefined;
    if (parent) (parent.children ??= new Set()).add(this);
    else freeWhenWorkerEnds(this);
  }

  assertAlive(): void {
    if (this.disposed) throw new StateError('DISPOSED', `The ${this.label} has been disposed`);
  }

  /** Notes that the next operation on `timeline` uses the resource. Hot path. */
  use(timeline: Timeline): void {
    if (this.#lastTimeline === timeline.identity) {
      this.#lastSequence = timeline.issued + 1;
    } else {
      this.assertUsable(timeline);
      this.retain(timeline);
    }
  }

  protected assertUsable(timeline: Timeline): void {
    void timeline;
    this.assertAlive();
  }

  /** As `use`, without checks: a graph may use what its owner has disposed. */
  retain(timeline: Timeline): void {
    const { capture } = this.runtime;
    if (capture) capture.keep(this);
    else this.noteUse(timeline, timeline.issued + 1);
  }

  noteUse(timeline: Timeline, sequence: number): void {
    if (this.#lastTimeline !== timeline) this.forgetLast();
    this.#lastTimeline = timeline;
    this.#lastSequence = sequence;
    if (this.disposed) this.forgetLast();
  }

  /** The number of its last operation on a timeline, or 0 if that has been forgotten. */
  lastUseOn(timeline: Timeline): number {
    if (this.#lastTimeline === timeline) return this.#lastSequence;
    return this.#earlierUses?.get(timeline) ?? 0;
  }

  /** Told that a timeline's operations have failed from one on. */
  doubtWrites?(timeline: Timeline, from: number, error: Error): void;

  /** Its last use on each timeline, as far as that is not known to have ended. Hot path. */
  protected unfinishedUses(): Point[] {
    const timeline = this.#lastTimeline;
    if (this.#earlierUses) {
      const uses = [...this.pendingUses()].map(([timeline, sequence]) => ({ timeline, sequence }));
      return uses.filter((use) => use.sequence > use.timeline.completed);
    }
    this.#lastTimeline = undefined;
    const sequence = Math.min(this.#lastSequence, timeline?.issued ?? 0);
    return timeline && sequence > timeline.completed ? [{ timeline, sequence }] : [];
  }

  /** Sends the next use through the checks. */
  protected forgetLast(): void {
    const timeline = this.#lastTimeline;
    this.#lastTimeline = undefined;
    if (!timeline || timeline.isSettled(this.#lastSequence)) return;
    const uses = (this.#earlierUses ??= new Map<Timeline, number>());
    const before = uses.size;
    const { size } = uses.set(timeline, this.#lastSequence);
    // Pruned at each doubling, or a module would remember every stream that it ever ran on.
    if (size === before || size < PRUNE_FROM || (size & (size - 1)) !== 0) return;
    for (const [other, sequence] of uses) if (other.isSettled(sequence)) uses.delete(other);
  }

  /** The last use on each timeline that is not known to have ended well. */
  pendingUses(): Map<Timeline, number> {
    this.forgetLast();
    const pending = new Map<Timeline, number>();
    for (const [timeline, noted] of this.#earlierUses ?? []) {
      // An operation that was refused after noting its uses never took its number.
      const sequence = Math.min(noted, timeline.issued);
      if (!timeline.isSettled(sequence)) pending.set(timeline, sequence);
      else this.#earlierUses?.delete(timeline);
    }
    return pending;
  }

  /** This lifetime and all below it. */
  *family(): Generator<Lifetime> {
    yield this;
    for (const child of this.children ?? []) yield* child.family();
  }

  get inUse(): boolean {
    for (const member of this.family()) {
      if (member.holds > 0) return true;
      for (const [timeline, sequence] of member.pendingUses()) {
        if (!timeline.isDone(sequence)) return true;
      }
    }
    return false;
  }

  hold(): void {
    this.holds++;
  }

  letGo(): void {
    if (--this.holds === 0 && this.disposed) this.runtime.reaper.add(this);
  }

  dispose(): void {
    this.#invalidate();
    this.runtime.reaper.poll();
  }

  #invalidate(): void {
    if (this.disposed) return;
    this.disposed = true;
    this.forgetLast();
    for (const child of this.children ?? []) child.#invalidate();
    this.cleanup.invalidate?.();
    this.runtime.reaper.add(this);
  }

  /** Disposes, and resolves once the resource is released, or only graphs and borrowers keep it. */
  async disposeAndWait(): Promise<void> {
    this.dispose();
    if (this.released) return;
    const kept = [...this.family(), ...(this.cleanup.needs?.() ?? [])];
    if (!kept.some(({ graphs, cleanup }) => graphs > 0 || cleanup.isBorrowed?.()))
      return this.#untilReleased();
    const uses = kept.flatMap((member) => [...member.pendingUses()]);
    await allEnded(uses.map(([timeline, sequence]) => ({ timeline, sequence })));
  }

  /** Resolves once no queued work, graph or borrower uses a resource that has been disposed. */
  untilUnused(): Promise<void> {
    return this.#untilReleased();
  }

  async #untilReleased(): Promise<void> {
    if (this.released) return;
    await this.runtime.reaper.keepAliveFor(
      new Promise<void>((resolve) => this.whenReleased(resolve)),
      this.cleanup.blocksOn !== undefined,
    );
  }

  whenReleased(then: () => void): void {
    (this.#onReleased ??= []).push(then);
  }

  /** For the reaper, once the resource is gone. */
  markReleased(): void {
    this.released = true;
    this.#earlierUses = undefined;
    const { parent } = this;
    if (parent) parent.children?.delete(this);
    else forgetRoot(this);
    if (parent?.disposed && !parent.children?.size) this.runtime.reaper.add(parent);
    this.#onReleased?.forEach((resolve) => resolve());
  }
}
