import type { Block, Warp } from '../block';
import type { Cluster } from '../cluster';
import type { Thread } from '../thread';

/** Accesses are stamped with 32 bits. A launch that outlasts them is no longer checked. */
const END_OF_TIME = 2 ** 31;
const REMEMBERED_TURNS = 2 ** 20;

/** A thread among those of its warp, or a warp among those of its block. */
interface Party {
  /**
   * For each of the others, the time before which its accesses are known. A clock is never changed
   * once it is in use, so all the parties that met can share one.
   */
  clock: readonly number[] | undefined;
  /** The latest time at which it, or one that it has since met, read a flag. */
  acquiredAt: number;
}

const NO_CLOCK: readonly number[] = Array.from({ length: 32 }, () => 0);

/** Knows whether an earlier access in a launch is sure to come before what a thread does now. */
export class AccessOrder {
  /** Advances at each synchronisation. */
  now = 1;
  /** Earlier times are forgotten. */
  horizon = 1;
  /** From `turnStart` on only the present cluster has run, and it knows all before `settled`. */
  turnStart = 1;
  settled = 1;
  /** When each turn started, and the rank of the cluster that took it. */
  private starts: number[] = [];
  private ranks: number[] = [];
  /** When each cluster last ran a fence or a releasing operation. */
  private readonly releases = new Map<number, number>();

  beginTurn({ rank, barrierAt }: Cluster): void {
    this.settled = barrierAt;
    if (this.ranks.at(-1) === rank) return;
    this.turnStart = ++this.now;
    if (this.starts.length === REMEMBERED_TURNS) {
      [this.starts, this.ranks, this.horizon] = [[], [], this.now];
      this.releases.clear();
    }
    this.starts.push(this.now);
    this.ranks.push(rank);
  }

  /** The rank of the cluster that was running at a time. */
  rankAt(time: number): number {
    let [low, high] = [0, this.starts.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (this.starts[middle] <= time) low = middle;
      else high = middle - 1;
    }
    return this.ranks[low];
  }

  /** Any operation that lanes do together: programs rely on all of them, not on `__syncwarp` alone. */
  meetInWarp(warp: Warp, lanes: number): void {
    if (lanes === warp.live) {
      warp.syncedAt = ++this.now;
      warp.acquiredAt = warp.lastAcquire;
      return;
    }
    const members = warp.threads.filter(({ lane }) => (lanes >> lane) & 1);
    this.meet(members, members, ({ lane }) => lane);
  }

  /** A barrier with no count stands for the whole block, warps that have exited included. */
  meetInBlock(block: Block, arrived: readonly Warp[], waiting: readonly Warp[], counted: boolean) {
    shareAcquired(arrived, waiting);
    for (const warp of arrived) warp.syncedAt = ++this.now;
    if (waiting.length < (counted ? block.warps.length : block.liveWarps)) {
      return this.meet(arrived, waiting, ({ index }) => index);
    }
    block.barrierAt = this.now;
    if (block.cluster.blocks.length === 1) this.settled = block.cluster.barrierAt = this.now;
  }

  meetInCluster(cluster: Cluster): void {
    const warps = cluster.blocks.flatMap((block) => block.warps);
    shareAcquired(warps, warps);
    this.settled = cluster.barrierAt = ++this.now;
  }

  // Which thread of a cluster released, and through which flag, is not followed. That errs towards
  // silence, and keeps locks and mbarriers cheap.
  release({ cluster }: Thread): void {
    this.releases.set(cluster.rank, ++this.now);
  }

  acquire(thread: Thread): void {
    thread.acquiredAt = thread.warp.lastAcquire = this.now;
  }

  /** `id` is the earlier thread's rank in its cluster. */
  isBefore(id: number, time: number, thread: Thread): boolean {
    if (time < this.horizon || this.now >= END_OF_TIME) return true;
    const { cluster, block, warp } = thread;
    const rank = time >= this.turnStart ? cluster.rank : this.rankAt(time);
    if (rank === cluster.rank) {
      const other = cluster.threads[id];
      if (other === thread || time < cluster.barrierAt) return true;
      if (other.warp === warp && time < warp.syncedAt) return true;
      if (other.warp === warp && time < (thread.clock?.[other.lane] ?? 0)) return true;
      if (other.block === block && time < block.barrierAt) return true;
      if (other.block === block && time < (warp.clock?.[other.warp.index] ?? 0)) return true;
    }
    return hasAcquiredSince(thread, time) && time < (this.releases.get(rank) ?? 0);
  }

  private meet<Each extends Party>(
    arrived: readonly Each[],
    waiting: readonly Each[],
    placeOf: (party: Each) => number,
  ): void {
    const combined = NO_CLOCK.slice();
    let [previous, acquiredAt] = [NO_CLOCK, 0];
    for (const { clock = previous, acquiredAt: own } of arrived) {
      if (own > acquiredAt) acquiredAt = own;
      if (clock === previous) continue;
      previous = clock;
      for (let i = 0; i < 32; i++) if (clock[i] > combined[i]) combined[i] = clock[i];
    }
    this.now++;
    for (const party of arrived) combined[placeOf(party)] = this.now;
    for (const party of waiting) {
      party.clock = combined;
      party.acquiredAt = acquiredAt;
    }
  }
}

function shareAcquired(arrived: readonly Warp[], waiting: readonly Warp[]): void {
  let latest = 0;
  for (const { lastAcquire } of arrived) if (lastAcquire > latest) latest = lastAcquire;
  for (const warp of waiting) warp.acquiredAt = warp.lastAcquire = latest;
}

export function hasAcquiredSince(thread: Thread, time: number): boolean {
  return thread.acquiredAt > time || thread.warp.acquiredAt > time;
}

/** A fence or a releasing operation, by which locks and flags publish earlier accesses. */
export function noteRelease(thread: Thread, isSystemWide = false): void {
  thread.checker?.release(thread);
  if (isSystemWide) thread.grid.options.checks?.footprint?.publish();
}

/** Any strong read. */
export function noteAcquire(thread: Thread): void {
  thread.checker?.acquire(thread);
}
