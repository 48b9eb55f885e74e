import { setTimeout as sleep } from 'node:timers/promises';
import { type DeviceSlice, invalidArgument, StateError, type Stream } from '@warpline/cuda-core';
import { ncclResult_t } from '@warpline/cuda-core/driver';
import { types } from 'node:util';
import { ncclFailure, timeoutFailure } from './communicator-error';
import type { Connection } from './connection';

const { ncclSuccess, ncclInProgress } = ncclResult_t;
/** NCCL's thread launches a send or a receive well within this, once it has connected to the peer. */
const LAUNCH_MILLISECONDS = 1000;

/** One call of NCCL, whose arguments have been checked. */
export interface Call {
  readonly connection: Connection;
  /** Which of the connection's two communicators it is made on. */
  readonly comm: number;
  readonly stream: Stream;
  readonly uses: readonly DeviceSlice[];
  /** For a send or a receive: its direction and peer, which NCCL connects at their first use. */
  readonly link?: string;
  make(comm: number, stream: number): number;
}

const connects = ({ link, connection }: Call) => link && !connection.links.has(link);

/**
 * Calls that NCCL must be given together: a group, or one alone. They are made once each of their
 * streams has reached them and each communicator's earlier calls have been made, and until then the
 * streams wait on the host.
 */
export class Batch {
  readonly #calls: readonly Call[];
  readonly #connections: readonly Connection[];
  /** The `CUstream` of each stream that has reached it. */
  readonly #handles = new Map<Stream, number>();
  /** How many streams have yet to reach it, and how many earlier batches have yet to be made. */
  #absent = 0;
  #ahead = 0;
  readonly #behind: Batch[] = [];
  #state: 'waiting' | 'launching' | 'ended' = 'waiting';
  #failure: Error | undefined;
  #ending: Promise<void> | undefined;
  #settle: (() => void) | undefined;

  constructor(calls: readonly Call[]) {
    this.#calls = calls;
    this.#connections = [...new Set(calls.map(({ connection }) => connection))];
  }

  /** Hot path: a collective with nothing ahead of it needs no batch, unless its stream is held up. */
  static submitOne(call: Call): void {
    const { connection, comm, stream } = call;
    if (call.link || connection.backlog.size > 0) return new Batch([call]).submit();
    let batch: Batch | undefined = undefined;
    let made = false;
    stream.submit(call.uses, (handle) => {
      if (batch) return batch.#arrive(stream, handle);
      made = true;
      let status = call.make(comm, handle);
      while (status === ncclInProgress) status = connection.statusOf(comm);
      if (status === ncclSuccess) return undefined;
      connection.fail(
        ncclFailure(connection.nccl, connection.membership.rank, 'from a call', status),
      );
      throw connection.failure;
    });
    if (made) return;
    batch = new Batch([call]);
    batch.#absent = 1;
    batch.#takePlace();
  }

  submit(): void {
    const uses = new Map<Stream, DeviceSlice[]>();
    for (const call of this.#calls) {
      if (call.connection.failure) throw call.connection.failure;
      if (!uses.has(call.stream)) uses.set(call.stream, []);
      uses.get(call.stream)?.push(...call.uses);
    }
    // Nothing may be made before every stream has taken its memory. This also finds out whether all are
    // free now: if so none need wait on a promise, which a capture would not allow.
    for (const [stream, memory] of uses.size > 1 ? uses : []) {
      stream.submit(memory, (handle) => void this.#handles.set(stream, handle));
    }
    this.#absent = this.#handles.size === uses.size ? 0 : uses.size;
    const earlier = this.#connections.map(({ latest }) => latest);
    // A captured call takes its place in the order when its graph is replayed.
    if (!this.#calls[0].stream.capturing) this.#takePlace();
    else this.#assertConnected();
    try {
      if (this.#absent === 0) this.#resume();
      for (const [stream, memory] of uses)
        stream.submit(memory, (handle) => this.#arrive(stream, handle));
    } catch (error) {
      // It was refused, and so takes no place in the order.
      this.#connections.forEach((connection, i) => (connection.latest = earlier[i]));
      this.#end(error as Error);
      throw error;
    }
  }

  /** Ends it, so that its streams go on with a failure. Its ranks are out of step, so they fail too. */
  fail(error: Error): void {
    this.#end(error);
    for (const connection of this.#connections) connection.fail(error);
  }

  /** Connecting waits for the peer, which needs the event loop, and a capture has none. */
  #assertConnected(): void {
    const isBusy = ({ link, connection, comm }: Call) =>
      link && connection.statusOf(comm) === ncclInProgress;
    if (!this.#calls.some((call) => connects(call) || isBusy(call))) return;
    const message =
      'Cannot capture a send or receive until the ranks are connected. Make it once outside the capture, and await it';
    throw new StateError('INVALID_STATE', message);
  }

  #takePlace(): void {
    for (const connection of this.#connections) {
      const { latest, backlog } = connection;
      if (latest && backlog.has(latest)) {
        latest.#behind.push(this);
        this.#ahead++;
      }
      connection.latest = this;
      backlog.add(this);
    }
  }

  #arrive(stream: Stream, handle: number): Promise<void> | undefined {
    this.#handles.set(stream, handle);
    if (this.#absent > 0) this.#absent--;
    this.#advance();
    if (this.#failure) throw this.#failure;
    if (this.#state === 'ended') return undefined;
    return (this.#ending ??= new Promise((resolve, reject) => {
      this.#settle = () => (this.#failure ? reject(this.#failure) : resolve());
    }));
  }

  #advance(): void {
    if (this.#state !== 'waiting' || this.#absent > 0 || this.#ahead > 0) return;
    this.#state = 'launching';
    try {
      if (this.#make() === ncclSuccess || this.#spin()) this.#end();
      else this.#poll().catch((error: Error) => this.fail(error));
    } catch (error) {
      this.fail(error as Error);
    }
  }

  /** NCCL cannot group blocking communicators with the other kind, so collectives go first. */
  #make(): number {
    const calls = this.#calls;
    const make = ({ make, comm, stream }: Call) => make(comm, this.#handles.get(stream) ?? 0);
    if (calls.length === 1) return this.#check(make(calls[0]));
    const { nccl } = this.#connections[0];
    let status: number = ncclSuccess;
    for (const collective of [true, false]) {
      const alike = calls.filter(
        ({ comm, connection }) => (comm === connection.collective) === collective,
      );
      nccl.ncclGroupStart();
      const refusal = alike
        .map(make)
        .find((result) => result !== ncclSuccess && result !== ncclInProgress);
      const result = nccl.ncclGroupEnd();
      status = this.#check(refusal ?? result) || status;
    }
    return status;
  }

  #check(status: number): number {
    if (status === ncclSuccess || status === ncclInProgress) return status;
    const [{ nccl, membership }] = this.#connections;
    throw ncclFailure(nccl, membership.rank, 'from a call', status);
  }

  #isLaunched(): boolean {
    return this.#calls.every(
      ({ connection, comm }) => this.#check(connection.statusOf(comm)) === ncclSuccess,
    );
  }

  /** Connecting waits for the peer, so that is left to the event loop. */
  #spin(): boolean {
    const { rank, timeout } = this.#connections[0].membership;
    const { capturing } = this.#calls[0].stream;
    if (this.#calls.some(connects)) return false;
    const deadline = performance.now() + (capturing ? timeout : LAUNCH_MILLISECONDS);
    while (performance.now() < deadline) if (this.#isLaunched()) return true;
    if (capturing) throw timeoutFailure(rank, timeout, 'NCCL to record a call');
    return false;
  }

  /** The connection's watch ends this, if the peer never comes. */
  async #poll(): Promise<void> {
    do await sleep(1);
    while (this.#state !== 'ended' && !this.#isLaunched());
    this.#end();
  }

  #end(failure?: Error): void {
    if (this.#state === 'ended') return;
    this.#state = 'ended';
    this.#failure = failure;
    this.#settle?.();
    for (const { link, connection } of failure ? [] : this.#calls) connection.links.add(link);
    for (const { backlog } of this.#connections) backlog.delete(this);
    for (const next of this.#behind.splice(0)) {
      // Later, since this may be inside a stream's turn, and a long backlog would recurse.
      if (--next.#ahead === 0 && next.#absent === 0) queueMicrotask(() => next.#resume());
    }
  }

  /** NCCL would make device 0's context current if none were. */
  #resume(): void {
    if (this.#state === 'waiting')
      this.#connections[0].retained.whileCurrent(() => this.#advance());
  }
}

let group: Call[] | undefined;

/** Queues a call, or adds it to the open group. */
export function queue(call: Call): void {
  if (group) group.push(call);
  else Batch.submitOne(call);
}

/**
 * Makes the NCCL calls of a synchronous function as one, so that they progress together. Sends and
 * receives that depend on each other need it, and so do calls on several ranks of one thread. The calls
 * are queued when `work` returns, after anything else that it queued. If it throws, none is.
 *
 * @example
 * ```ts
 * grouped(() => {
 *   comm.send(mine, (comm.rank + 1) % comm.size);
 *   comm.receive(theirs, (comm.rank + comm.size - 1) % comm.size);
 * });
 * ```
 */
export function grouped(work: () => void): void {
  if (typeof work !== 'function') throw invalidArgument('The work to group', 'a function', work);
  const outer = group;
  const calls: Call[] = (group = []);
  try {
    const returned: unknown = work();
    if (types.isPromise(returned)) {
      returned.catch(() => undefined);
      throw new StateError('INVALID_STATE', 'The work to group must be synchronous');
    }
  } finally {
    group = outer;
  }
  if (outer) for (const call of calls) outer.push(call);
  else if (calls.length > 0) new Batch(calls).submit();
}
