import type { KernelFault } from '../errors';
import type { Execution } from '../launch';
import { max, min } from '../numeric/globals';
import { Cluster } from './cluster';
import { releaseConverging } from './collectives';
import { type Grid, RESERVED_SHARED_BYTES, volume } from './grid';
import type { Site } from './site';
import { exitThread } from './yielding';

// All in instructions, roughly.
const THREAD_QUANTUM = 4096;
const CLUSTER_TURN = 4_000_000;
const SWITCH_COST = 24;
const POLLING_PER_SLICE = 40_000;

const IDLE_PASSES_PER_TURN = 8;
/** How long lanes wait to converge while others still run, which may be spinning on them. */
const CONVERGENCE_PASSES = 64;
/** Residents cost memory, so a cluster that only computes gets company only after this many turns. */
const TURNS_ALONE = 64;
const THREADS_PER_SM = 2048;
const BLOCKS_PER_SM = 32;
const SHARED_BYTES_PER_SM = 228 * 1024;

/**
 * Runs a launch. One cluster runs to its end before the next starts, unless it polls or takes long:
 * then another is made resident beside it, so that blocks which wait for each other make progress.
 */
export class Scheduler implements Execution {
  polling = false;
  private failure: unknown;
  private started = 0;
  private readonly total: number;
  private readonly maxResident: number;
  private readonly interleaved: boolean;
  /** Resident clusters that are waiting for a turn, from `next` on. */
  private waiting: Cluster[] = [];
  private next = 0;
  private current: Cluster | undefined;
  private spare: Cluster | undefined;
  private budget = 0;
  private turnLeft = 0;
  private idlePasses = 0;
  /** Turns in a row, and instructions in this slice, in which nothing happened but polling. */
  private idleTurns = 0;
  private idleWork = 0;

  constructor(private readonly grid: Grid) {
    const clusters = volume(grid.blocks) / volume(grid.clusterShape);
    this.total = clusters > 1 && grid.hasDefect('dropped-last-block') ? clusters - 1 : clusters;
    const byThreads = THREADS_PER_SM / volume(grid.threads);
    const perSm = min(
      BLOCKS_PER_SM,
      byThreads,
      SHARED_BYTES_PER_SM / (RESERVED_SHARED_BYTES + grid.sharedBytes),
    );
    const fitting = (grid.smIds.length * perSm) / volume(grid.clusterShape);
    this.maxResident = grid.options.cooperative ? clusters : max(fitting, 2);
    this.interleaved = grid.hasDefect('shared-memory-leaks-between-blocks');
  }

  run(budget: number): 'done' | 'yielded' {
    if (this.failure) throw this.failure;
    this.budget = max(budget, 1);
    this.polling = false;
    this.idleWork = 0;
    this.grid.program.params.u8.set(this.grid.params);
    try {
      if (this.grid.program.resumable) this.runResumable();
      else this.runStraight();
    } catch (error) {
      this.failure = this.explain(error);
      throw this.failure;
    } finally {
      this.grid.forgetMemory();
    }
    if (this.started < this.total || this.resident > 0) return 'yielded';
    this.grid.checker?.finish();
    return 'done';
  }

  /** Calls with many registers can use up JavaScript's stack before the simulated one. */
  private explain(error: unknown): unknown {
    if (!/^RangeError: Maximum call stack/.test(String(error))) return error;
    const deepest = this.current?.threads.reduce((a, b) => (b.callDepth > a.callDepth ? b : a));
    if (!deepest?.site) return error;
    return deepest.fault(
      deepest.site,
      'stack-overflow',
      `Stack overflow in ${deepest.callDepth} calls`,
    );
  }

  private get resident(): number {
    return this.waiting.length - this.next + (this.current ? 1 : 0);
  }

  private startCluster(): Cluster {
    const cluster = this.spare ?? new Cluster(this.grid);
    this.spare = undefined;
    cluster.start(this.started++);
    return cluster;
  }

  /** A kernel with no loops or waits needs none of the bookkeeping. */
  private runStraight(): void {
    const { entry, cost } = this.grid.program;
    while (this.budget > 0 && this.started < this.total) {
      this.spare = this.startCluster();
      this.grid.checker?.beginTurn(this.spare);
      for (const { threads } of this.spare.blocks) {
        // V8 counts only the calls that end outside the slower code which it makes for a loop that is
        // already running. Without this one, it may never optimise the kernel as a whole.
        entry(threads[0], 1);
        if (threads.length > 1) entry(threads[1], threads.length);
      }
      this.budget -= cost * this.spare.threads.length;
    }
  }

  private runResumable(): void {
    while (this.budget > 0 && !this.polling) {
      const cluster = (this.current ??= this.beginTurn());
      if (!cluster) return;
      this.grid.checker?.beginTurn(cluster);
      const before = this.budget;
      this.runPass(cluster);
      this.turnLeft -= before - this.budget;
      if (cluster.leftInPass === 0) this.endPass(cluster, before - this.budget);
    }
  }

  private beginTurn(): Cluster | undefined {
    this.turnLeft = this.interleaved ? 0 : CLUSTER_TURN;
    this.idlePasses = 0;
    if (this.next === this.waiting.length) {
      return this.started < this.total ? this.startCluster() : undefined;
    }
    const cluster = this.waiting[this.next++];
    if (this.next * 2 >= this.waiting.length) {
      this.waiting = this.waiting.slice(this.next);
      this.next = 0;
    }
    return cluster;
  }

  /** The hot loop: it allocates only what the generators do. */
  private runPass(cluster: Cluster): void {
    const { entry, cost } = this.grid.program;
    const switchCost = SWITCH_COST + min(cost >> 3, THREAD_QUANTUM);
    let { budget } = this;
    while (cluster.leftInPass > 0 && budget > 0) {
      const thread = cluster.takeReady();
      cluster.leftInPass--;
      cluster.busyInPass++;
      thread.fuel = THREAD_QUANTUM;
      const coroutine = (thread.coroutine ??= entry(thread) as Iterator<void>);
      if (coroutine.next().done) exitThread(thread);
      budget -= THREAD_QUANTUM - thread.fuel + switchCost;
    }
    this.budget = budget;
  }

  private endPass(cluster: Cluster, work: number): void {
    if (cluster.converging > 0) {
      const overdue = ++cluster.convergingPasses > CONVERGENCE_PASSES;
      if (cluster.queued === 0 || overdue) releaseConverging(cluster);
    }
    const idle = cluster.busyInPass === 0;
    cluster.leftInPass = cluster.queued;
    cluster.busyInPass = 0;
    this.idlePasses = idle ? this.idlePasses + 1 : 0;
    this.idleWork = idle ? this.idleWork + work : 0;
    if (!idle) this.idleTurns = 0;

    if (cluster.liveThreads === 0) {
      this.spare = cluster;
      this.current = undefined;
      // Those that are left may be waiting for a block that has not started.
      if (this.resident > 0) this.admit();
    } else if (cluster.queued === 0) throw deadlock(cluster);
    else if (this.idlePasses >= IDLE_PASSES_PER_TURN || this.turnLeft <= 0) {
      if (idle) this.idleTurns++;
      if (cluster.hasPolled || this.interleaved || ++cluster.turns > TURNS_ALONE) this.admit();
      this.waiting.push(cluster);
      this.current = undefined;
      this.polling = this.idleTurns >= this.resident && this.idleWork >= POLLING_PER_SLICE;
    }
  }

  private admit(): void {
    if (this.started === this.total || this.resident >= this.maxResident) return;
    this.waiting.push(this.startCluster());
    this.idleTurns = 0;
  }
}

function deadlock({ threads }: Cluster): KernelFault {
  const stuck = threads.filter((thread) => !thread.exited);
  const counts = new Map<number | undefined, number>();
  for (const { site } of stuck) counts.set(site?.line, (counts.get(site?.line) ?? 0) + 1);
  const places = [...counts].map(([line, count]) => `${count} on PTX line ${line}`).join(', ');
  const problem = `A barrier can never complete: every remaining thread is waiting (${places})`;
  return stuck[0].fault(stuck[0].site as Site, 'deadlock', problem);
}
