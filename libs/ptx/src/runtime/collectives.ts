import type { KernelFault } from '../errors';
import type { Warp } from './block';
import { type Cluster, lowestLane } from './cluster';
import type { Site } from './site';
import type { Thread } from './thread';

/** Turns the `a`, `b` and `c` of the threads in `lanes` into their `result` and `flag`. */
export type Collective = (threads: readonly Thread[], lanes: number) => void;

/** Waits until every member that has not exited is in the same operation with the same mask. */
export function joinCollective(
  thread: Thread,
  site: Site,
  collective: Collective,
  members: number,
  a: number,
  b: number,
  c: number,
): void {
  const { warp } = thread;
  const lane = 1 << thread.lane;
  if ((members & lane) === 0) {
    const problem = `Lane ${thread.lane} is not in its own member mask 0x${(members >>> 0).toString(16)}`;
    throw thread.fault(site, 'illegal-instruction', problem);
  }
  thread.site = site;
  thread.collective = collective;
  thread.members = members;
  thread.needsWholeWarp = false;
  thread.a = a;
  thread.b = b;
  thread.c = c;
  warp.inCollective |= lane;
  if ((members & warp.live & ~warp.inCollective) === 0) completeIfMatched(thread);
}

/** For the matrix instructions, which need all 32 lanes. */
export function joinWholeWarp(
  thread: Thread,
  site: Site,
  collective: Collective,
  a: number,
  b: number,
): void {
  if (thread.warp.live !== -1) throw missingLanes(thread, site);
  joinCollective(thread, site, collective, -1, a, b, 0);
  thread.needsWholeWarp = true;
}

function missingLanes(thread: Thread, site: Site): KernelFault {
  const problem = 'A matrix instruction needs all 32 lanes of its warp, and some are missing';
  return thread.fault(site, 'illegal-instruction', problem);
}

function completeIfMatched({ warp, members, collective, cluster, checker }: Thread): void {
  const lanes = members & warp.live;
  for (let rest = lanes; rest !== 0; rest &= rest - 1) {
    const other = warp.threads[lowestLane(rest)];
    if (other.collective !== collective || (other.members & warp.live) !== lanes) return;
  }
  warp.inCollective &= ~lanes;
  checker?.meetInWarp(warp, lanes);
  collective?.(warp.threads, lanes);
  cluster.wakeLanes(warp, lanes);
}

/** Completes the operations that were waiting only for a lane that has now exited. */
export function leaveCollectives(warp: Warp): void {
  for (let rest = warp.inCollective; rest !== 0; rest &= (rest - 1) & warp.inCollective) {
    const thread = warp.threads[lowestLane(rest)];
    if (thread.needsWholeWarp) throw missingLanes(thread, thread.site as Site);
    if ((thread.members & warp.live & ~warp.inCollective) === 0) completeIfMatched(thread);
  }
}

/** `activemask`: waits for the warp's other lanes to get here too, or to stop somewhere else. */
export function converge(thread: Thread, site: Site): void {
  thread.site = site;
  thread.warp.converging |= 1 << thread.lane;
  thread.cluster.converging++;
}

/** In each warp, releases the lanes at the earliest place, so that they can catch up with the rest. */
export function releaseConverging(cluster: Cluster): void {
  cluster.convergingPasses = 0;
  for (const warp of cluster.blocks.flatMap((block) => block.warps)) {
    const waiting = warp.threads.filter((thread) => (warp.converging >> thread.lane) & 1);
    if (waiting.length === 0) continue;
    const { site } = waiting.reduce((a, b) => (lineOf(b) < lineOf(a) ? b : a));
    const group = waiting.filter((thread) => thread.site === site);
    const lanes = group.reduce((mask, thread) => mask | (1 << thread.lane), 0);
    for (const thread of group) thread.result = lanes;
    warp.converging &= ~lanes;
    cluster.converging -= group.length;
    cluster.wakeLanes(warp, lanes);
  }
}

function lineOf(thread: Thread): number {
  return thread.site?.line ?? 0;
}
