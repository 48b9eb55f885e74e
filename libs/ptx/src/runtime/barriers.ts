import type { Block, Warp } from './block';
import { type Cluster, lowestLane } from './cluster';
import type { Site } from './site';
import type { Thread } from './thread';

const BARRIERS_PER_BLOCK = 16;

/** What `bar` does besides arriving. The reductions are of a predicate. */
export const BarrierMode = { sync: 0, arrive: 1, popc: 2, and: 3, or: 4 } as const;

/** One of a block's numbered barriers. As on hardware, it counts whole warps. */
export interface Barrier {
  /** The warps that it waits for, or 0 for all that have not exited. */
  expected: number;
  arrived: Warp[];
  waiting: Warp[];
  threads: number;
  votes: number;
}

/** Waits at barrier `id` for `count` threads, or with a count of 0 for the whole block. */
export function arriveAtBarrier(
  thread: Thread,
  site: Site,
  id: number,
  count: number,
  mode: number,
  vote: boolean,
): void {
  if (id >>> 0 >= BARRIERS_PER_BLOCK || (count & 31) !== 0) {
    const problem = `Barrier ${id >>> 0} for ${count >>> 0} threads is invalid: there are ${BARRIERS_PER_BLOCK} barriers, and they count whole warps`;
    throw thread.fault(site, 'illegal-instruction', problem);
  }
  arrive(thread, site, id, count, mode, vote);
}

/** Waits for the four warps of a warpgroup, at a barrier of their own. */
export function waitForWarpgroup(thread: Thread, site: Site): void {
  arrive(thread, site, BARRIERS_PER_BLOCK + (thread.index >> 7), 128, BarrierMode.sync, false);
}

function arrive(
  thread: Thread,
  site: Site,
  id: number,
  count: number,
  mode: number,
  vote: boolean,
): void {
  const { warp } = thread;
  thread.site = site;
  thread.a = id;
  thread.b = count;
  thread.c = mode;
  thread.flag = vote;
  warp.atBarrier |= 1 << thread.lane;
  if (warp.atBarrier === warp.live) arriveAsWarp(thread.block, warp);
}

function arriveAsWarp(block: Block, warp: Warp): void {
  const { a: id, b: count, c: mode } = warp.threads[lowestLane(warp.live)];
  let threads = 0;
  let votes = 0;
  for (const thread of warp.threads) {
    if (thread.exited) continue;
    // Lanes at different barriers wait for each other for ever, which is then reported.
    if (thread.a !== id) return;
    threads++;
    if (thread.flag) votes++;
  }
  const barrier = (block.barriers[id] ??= newBarrier());
  warp.atBarrier = 0;
  barrier.expected = count >>> 5;
  barrier.threads += threads;
  barrier.votes += votes;
  barrier.arrived.push(warp);
  if (mode === BarrierMode.arrive) block.cluster.wakeLanes(warp, warp.live);
  else barrier.waiting.push(warp);
  releaseIfComplete(block, id);
}

function newBarrier(): Barrier {
  return { expected: 0, arrived: [], waiting: [], threads: 0, votes: 0 };
}

function releaseIfComplete(block: Block, id: number): void {
  const barrier = block.barriers[id];
  if (!barrier) return;
  const { arrived, waiting, threads, votes } = barrier;
  if (arrived.length < (barrier.expected || block.liveWarps)) return;
  block.barriers[id] = undefined;
  block.cluster.grid.checker?.meetInBlock(block, arrived, waiting, barrier.expected !== 0);
  for (const warp of waiting) {
    const mode = warp.threads[lowestLane(warp.live)].c;
    if (mode !== BarrierMode.sync) {
      for (const thread of warp.threads) {
        thread.result = votes;
        thread.flag = mode === BarrierMode.and ? votes === threads : votes > 0;
      }
    }
    block.cluster.wakeLanes(warp, warp.live);
  }
}

export function arriveInCluster(thread: Thread): void {
  const { cluster } = thread;
  if (thread.clusterPhase === cluster.phase) return;
  thread.clusterPhase = cluster.phase;
  cluster.arrived++;
  releaseClusterIfComplete(cluster);
}

export function waitInCluster(thread: Thread, site: Site): void {
  const { cluster } = thread;
  thread.site = site;
  const hasPassed = thread.clusterPhase >= 0 && thread.clusterPhase < cluster.phase;
  if (hasPassed) cluster.wake(thread);
  else cluster.waiting.push(thread);
}

function releaseClusterIfComplete(cluster: Cluster): void {
  if (cluster.arrived < cluster.liveThreads) return;
  cluster.phase++;
  cluster.arrived = 0;
  cluster.grid.checker?.meetInCluster(cluster);
  for (const thread of cluster.waiting) cluster.wake(thread);
  cluster.waiting = [];
}

/** Completes the barriers that were waiting only for a thread that has now exited. */
export function leaveBarriers({ block, warp, cluster, clusterPhase }: Thread): void {
  if (warp.live === 0) {
    for (let id = 0; id < block.barriers.length; id++) releaseIfComplete(block, id);
  } else if (warp.atBarrier === warp.live) arriveAsWarp(block, warp);
  if (clusterPhase === cluster.phase) cluster.arrived--;
  if (cluster.arrived > 0) releaseClusterIfComplete(cluster);
}
