import {
  AbortError,
  type Context,
  type Module,
  StateError,
  type Stream,
  u8,
} from '@warpline/cuda-core';
import { throwIfAborted } from '../errors';
import type { Model } from '../model';
import { ALIGNMENT, type ByteRange, padded, sumOf } from '../range';
import type { DeviceBytes } from '../sources/storage';
import { Admission, type Grant } from './admission';
import { distinctInOrder } from './batch-order';
import { Chores } from './chores';
import { isResident, type Window } from './entry';
import type { Purpose } from './fitting';
import { Flight, flightsOf } from './flight';
import type { Lease } from './lease';
import type { LoadOptions, LoadResult } from './options';
import { Residency } from './residency';
import { Slabs } from './slabs';
import { watchForStandstill } from './standstill';

/** A batch whose ranges are all resident. Whoever is given it takes over its holds. */
export interface Arrival extends LoadResult, Grant {
  readonly ranges: readonly ByteRange[];
}

/** One call of `load`, `acquire` or `prefetch`, from when it is made until it settles. */
interface Request {
  readonly admission: Admission;
  readonly bytes: number;
  /** Set once it is admitted. */
  grant?: Grant;
  report(bytesDone: number): void;
  resolve(arrival: Arrival): void;
  reject(error: unknown): void;
  stopListening(): void;
}

/** The part of a cache that is on one device. It decides whose turn it is, and sees batches through. */
export class DeviceCache {
  readonly residency: Residency;
  readonly chores = new Chores(() => this.admitWaiting());
  readonly leases = new Set<Lease>();
  readonly counts = { hits: 0, misses: 0, prefetches: 0, prefetchesDropped: 0, bytesRead: 0 };
  flying = 0;
  /** Kept from the first `verify` on, since loading a module can wait for running kernels. */
  checksumModule: Module | undefined;
  /** Every request that has not settled. */
  readonly #requests = new Set<Request>();
  /** Those that have no room yet, oldest first. */
  readonly #waiting = new Set<Request>();
  #stream: Stream | undefined;
  #empty: Window | undefined;

  constructor(
    readonly model: Model,
    readonly context: Context,
    budget: number,
  ) {
    const modelSize = padded(model.bytes) + model.tensors.length * ALIGNMENT;
    const slabs = new Slabs(context, budget, modelSize, this.chores);
    this.residency = new Residency(slabs, this.chores);
  }

  /** The cache's own stream, so that loading overlaps the user's kernels. */
  get stream(): Stream {
    return (this.#stream ??= this.context.createStream());
  }

  /** The memory of an empty range, which is always resident. */
  get empty(): DeviceBytes {
    return (this.#empty ??= this.context.alloc(u8, 0)).slice(0, 0);
  }

  /** Makes a batch resident, then calls `onArrival` before anything else can happen to it. */
  request<T>(
    given: ByteRange[],
    purpose: Purpose,
    { signal, onProgress }: LoadOptions,
    onArrival: (arrival: Arrival) => T,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      throwIfAborted(signal);
      const ranges = distinctInOrder(given, this.model.bytes);
      const bytesTotal = sumOf(ranges, (range) => range.bytes);
      const abort = () => this.#fail(request, new AbortError(signal as AbortSignal));
      const request: Request = {
        admission: new Admission(this.residency, ranges, purpose),
        bytes: bytesTotal,
        report: (bytesDone) => onProgress?.({ bytesDone, bytesTotal }),
        resolve: (arrival) => resolve(onArrival(arrival)),
        reject,
        stopListening: () => signal?.removeEventListener('abort', abort),
      };
      signal?.addEventListener('abort', abort);
      const othersWait = this.#waiting.size > 0;
      this.#requests.add(request);
      this.#waiting.add(request);
      this.#consider(request, othersWait);
    });
  }

  /** Gives room to the waiting batches in turn. Call it when some may have come free. */
  admitWaiting(): void {
    let othersWait = false;
    for (const request of this.#waiting) {
      // Behind one that waits, only a load can have a different answer from last time.
      if (!othersWait || request.admission.purpose === 'load') this.#consider(request, othersWait);
      othersWait ||= this.#waiting.has(request);
    }
  }

  /** Fails the waiting batches that can never fit, now that more is pinned. */
  refuseHopeless(): void {
    for (const request of this.#waiting) this.#guard(request, () => assertHope(request));
  }

  dispose(): void {
    this.#waiting.clear();
    const error = new StateError('DISPOSED', 'The model cache has been disposed');
    for (const request of this.#requests) this.#fail(request, error);
    for (const lease of this.leases) lease.dispose();
    this.residency.slabs.dispose();
    for (const owned of [this.#stream, this.#empty, this.checksumModule]) {
      if (owned) this.chores.add(owned[Symbol.asyncDispose]());
    }
  }

  #consider(request: Request, othersWait: boolean): void {
    const { admission } = request;
    const { purpose } = admission;
    this.#guard(request, () => {
      // A load never waits for leases, so it does not wait behind those who do.
      const hasTurn = !othersWait || purpose === 'load' || admission.takesNoRoom;
      const grant = hasTurn ? admission.attempt() : undefined;
      if (grant) return this.#start(request, grant);
      if (purpose === 'prefetch') return this.#fail(request, undefined);
      assertHope(request);
      if (!hasTurn) return;
      const leasesWillHelp =
        purpose === 'acquire' && this.leases.size > 0 && !admission.deviceIsFull;
      if (!this.chores.any && !leasesWillHelp) throw admission.refusal();
    });
    watchForStandstill(this.#endStandstill, this.#waiting.size > 0);
  }

  /** Nothing is left to dispose a lease. Any batch that fits goes out of turn, or the oldest fails. */
  readonly #endStandstill = (): void => {
    const waiting = [...this.#waiting];
    for (const request of waiting) {
      this.#consider(request, false);
      if (!this.#waiting.has(request)) return;
    }
    const advice =
      'The program has nothing left to run that could dispose a lease. Dispose each before awaiting the next, or acquire both in one call';
    for (const oldest of waiting.slice(0, 1)) this.#fail(oldest, oldest.admission.refusal(advice));
  };

  #start(request: Request, grant: Grant): void {
    const { admission, bytes } = request;
    const { entries, fresh } = grant;
    this.#waiting.delete(request);
    request.grant = grant;

    let bytesBefore = 0;
    const flight =
      fresh.length === 0
        ? undefined
        : new Flight(this, fresh, {
            onProgress: (done) => this.#guard(request, () => request.report(bytesBefore + done)),
            onFailure: (error) => this.#fail(request, error),
          });
    if (flight) this.chores.add(flight.done);
    const allFresh = fresh.length === entries.length;
    if (!allFresh) {
      bytesBefore = sumOf(admission.ranges, ({ bytes }, i) => (isResident(entries[i]) ? bytes : 0));
    }
    if (admission.purpose !== 'prefetch') {
      this.counts.misses += fresh.length;
      this.counts.hits += entries.length - fresh.length;
    }

    const arrive = (): void => {
      this.#guard(request, () => request.report(bytes));
      if (!this.#end(request)) return;
      const bytesRead = flight?.bytesRead ?? 0;
      request.resolve({ ...grant, ranges: admission.ranges, bytes, bytesRead });
    };
    const landings = flightsOf(allFresh ? entries.slice(0, 1) : entries).map(({ done }) => done);
    this.chores.add(Promise.all(landings).then(arrive, (error) => this.#fail(request, error)));
  }

  /** Runs a step of a request that has not settled, and fails the request if the step throws. */
  #guard(request: Request, step: () => void): void {
    try {
      if (this.#requests.has(request)) step();
    } catch (error) {
      this.#fail(request, error);
    }
  }

  /** Rejects only once the request has left nothing behind. */
  #fail(request: Request, error: unknown): void {
    if (!this.#end(request)) return;
    const entries = request.grant?.entries ?? [];
    const flights = flightsOf(entries);
    this.residency.letGo(entries);
    void Promise.all(flights.map((flight) => flight.quiet())).then(() => {
      request.reject(error);
      this.admitWaiting();
    });
  }

  #end(request: Request): boolean {
    request.stopListening();
    this.#waiting.delete(request);
    watchForStandstill(this.#endStandstill, this.#waiting.size > 0);
    return this.#requests.delete(request);
  }
}

/** Throws unless the end of every lease would make room. */
function assertHope({ admission }: Request): void {
  admission.assertCouldFit();
  admission.assertNotBlockedByPins();
}
