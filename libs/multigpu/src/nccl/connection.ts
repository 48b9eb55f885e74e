import { setTimeout as sleep } from 'node:timers/promises';
import {
  AbortError,
  type Context,
  type DeviceArray,
  type Fence,
  StateError,
  u8,
} from '@warpline/cuda-core';
import { type Nccl, ncclResult_t } from '@warpline/cuda-core/driver';
import type { Batch } from './batch';
import { ncclFailure, timeoutFailure } from './communicator-error';

const { ncclSuccess, ncclInProgress } = ncclResult_t;
const WATCH_MILLISECONDS = 50;
const POLL_MILLISECONDS = 2;

/** A rank's place among the others. */
export interface Membership {
  readonly rank: number;
  readonly size: number;
  /** In milliseconds. */
  readonly timeout: number;
}

/** The start of an `ncclConfig_t`: its size, magic number and version, `blocking`, and an unset field. */
const configOf = (blocking: 0 | 1) =>
  Int32Array.of(24, 0, 0xcafebeef, 21_800, blocking, -(2 ** 31));

/**
 * One rank's NCCL communicators, from joining to closing, and the watch over their work.
 *
 * There are two. NCCL's blocking kind can hold the thread for ever while it connects to a peer, and the
 * other kind starts a thread for every call. So joining, sends and receives, which connect, use the
 * second kind. Collectives use a blocking one that is split from it, and is connected by then.
 */
export class Connection {
  readonly nccl: Nccl;
  /** Memory of no size that every call uses, so that the engine knows which work and graphs need NCCL. */
  readonly anchor: DeviceArray<'u8'>;
  /** Calls that NCCL has yet to be given in full. */
  readonly backlog = new Set<Batch>();
  /** The one that the next must follow, since every rank must make them in the same order. */
  latest: Batch | undefined;
  /** The sends and receives that NCCL has connected. */
  readonly links = new Set<string | undefined>();
  failure: Error | undefined;
  /** Settles once NCCL has let go. It is set when closing starts. */
  closed: Promise<void> | undefined;
  /** NCCL writes the two handles from its own threads, so they must not move. */
  readonly #handles = new BigUint64Array(new ArrayBuffer(16));
  readonly #status = new Int32Array(1);
  /** Keeps the context alive under NCCL until closing has ended. */
  readonly retained: Context;
  #watch: NodeJS.Timeout | undefined;
  #awaited: { fences: Fence[]; since: number } = { fences: [], since: 0 };
  pointToPoint = 0;
  collective = 0;

  constructor(
    readonly context: Context,
    readonly membership: Membership,
  ) {
    this.nccl = context.device.driver.nccl();
    this.anchor = context.wrap(u8, 0, 0, {
      release: () => this.#close(),
      watchdog: () => this.#check(),
    });
    this.retained = context.device.primaryContext();
  }

  async join(id: Uint8Array, deadline: number, signal: AbortSignal | undefined): Promise<void> {
    const { nccl, context } = this;
    const { rank, size, timeout } = this.membership;
    const [first, second] = [this.#handles.subarray(0, 1), this.#handles.subarray(1)];
    const step = async (start: () => number) => {
      let status = context.whileCurrent(start);
      if (status === ncclSuccess) status = this.statusOf(Number(first[0]));
      for (; status === ncclInProgress; status = this.statusOf(Number(first[0]))) {
        if (performance.now() > deadline)
          throw timeoutFailure(rank, timeout, `all ${size} ranks to join`);
        await sleep(POLL_MILLISECONDS);
        if (signal?.aborted) throw new AbortError(signal);
        if (this.anchor.disposed) throw new StateError('DISPOSED', 'The context has been disposed');
      }
      if (status !== ncclSuccess) throw ncclFailure(nccl, rank, 'while joining', status);
    };
    try {
      await step(() => nccl.ncclCommInitRankConfig(first, size, id, rank, configOf(0)));
      await step(() => nccl.ncclCommSplit(Number(first[0]), 0, rank, second, configOf(1)));
    } catch (error) {
      this.fail(error as Error);
      throw error;
    }
    [this.pointToPoint, this.collective] = Array.from(this.#handles, Number);
    this.#watch = setInterval(() => this.#check(), WATCH_MILLISECONDS).unref();
  }

  statusOf(comm: number): number {
    return this.nccl.ncclCommGetAsyncError(comm, this.#status) || this.#status[0];
  }

  /** NCCL's kernels wait for ever for a rank that has gone, and often nothing reports it. */
  #check(): void {
    const { rank, timeout } = this.membership;
    if (!this.collective || this.closed) return;
    try {
      for (const comm of [this.pointToPoint, this.collective]) {
        const status = this.statusOf(comm);
        if (status === ncclSuccess || status === ncclInProgress) continue;
        throw ncclFailure(this.nccl, rank, 'from its peers', status);
      }
      const now = performance.now();
      if (this.#awaited.fences.every(({ done }) => done)) {
        this.#awaited = { fences: this.anchor.pendingWork(), since: now };
      } else if (now - this.#awaited.since > timeout) {
        throw timeoutFailure(
          rank,
          timeout,
          'a call to end. Another rank has died, or has not made it',
        );
      }
    } catch (error) {
      this.fail(error as Error);
    }
  }

  /** Fails the unfinished work first, since an abort lets its kernels end with garbage. */
  fail(error: Error): void {
    if (this.failure || this.closed) return;
    this.failure = error;
    this.anchor.fail(error);
    this.#close();
    for (const batch of [...this.backlog]) batch.fail(error);
  }

  #close(): void {
    clearInterval(this.#watch);
    this.closed ??= this.#release(this.failure || !this.collective ? 'abort' : 'destroy');
  }

  /** A destroy waits for what is still being sent, and for the other ranks of this host. */
  async #release(how: 'abort' | 'destroy'): Promise<void> {
    const deadline = performance.now() + Math.max(this.membership.timeout, 10_000);
    const started = new Set([0n]);
    let closing: (() => boolean)[] = [];
    do {
      // An aborted split may hand over its communicator only now.
      for (const comm of this.#handles) {
        if (!started.has(comm)) closing.push(this.nccl.close(Number(comm), how));
        started.add(comm);
      }
      await sleep(POLL_MILLISECONDS);
      closing = closing.filter((hasEnded) => !hasEnded());
      // The context is left to the end of the process, since NCCL may still be using it.
      if (performance.now() > deadline) return void abandoned.push(this);
    } while (closing.length > 0 || this.#handles.some((comm) => !started.has(comm)));
    await this.retained[Symbol.asyncDispose]();
  }
}

const abandoned: Connection[] = [];
