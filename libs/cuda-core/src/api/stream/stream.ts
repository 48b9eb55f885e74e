import { types } from 'node:util';
import type { Context } from '../context';
import { ArgumentError } from '../../base/errors';
import { Graph } from './graph';
import { allocationOf, type DeviceSlice } from '../memory/device-slice';
import { invalid } from '../../base/checks';
import type { Lifetime } from '../../engine/lifetime';
import { printAs } from '../../base/printable';
import { Resource } from '../resource';
import { submitNative } from '../../engine/queue/native-work';
import { CudaEvent } from './event';
import { Fence } from '../../engine/queue/fence';
import type { Timeline } from '../../engine/queue/timeline';

/** Options of {@link Context.createStream}. */
export interface StreamOptions {
  /** Lower numbers run first. It must lie in {@link Context.streamPriorities}. Defaults to 0. */
  priority?: number;
}

/** The option that every queued operation takes. */
export interface OnStream {
  /** Where to queue the work. Defaults to the context's own stream. */
  stream?: Stream;
}

/**
 * Queues work on a `CUstream` through the driver or another native library. `addresses` are those of
 * the memory that it declared, which may have been disposed by the time that it runs.
 */
export type NativeWork = (stream: number, addresses: readonly bigint[]) => unknown;

/**
 * A queue of work for the GPU. Its work happens in the order asked for, awaited or not; work on
 * different streams may overlap. Disposing a stream lets its queued work finish.
 */
export class Stream extends Resource {
  /** The context that owns it. */
  readonly context: Context;
  /** @internal */
  readonly timeline: Timeline;

  /** @internal A context's own stream shares its lifetime. */
  constructor(context: Context, timeline: Timeline, lifetime?: Lifetime, wrapped = false) {
    super(lifetime ?? context.lifetime, lifetime !== undefined);
    this.context = context;
    this.timeline = timeline;
    timeline.exposed = wrapped;
  }

  /** The `CUstream`. Use it in {@link Stream.submit} or {@link Context.whileCurrent}, which keep order. */
  get handle(): number {
    const { timeline } = this;
    timeline.exposed = true;
    if (timeline.runtime.rawCalls > 0) timeline.flushForRawCalls();
    return timeline.handle;
  }

  /** Its priority. Lower numbers run first. */
  get priority(): number {
    this.lifetime.assertAlive();
    const priority = new Int32Array(1);
    this.context.state.call('cuStreamGetPriority', this.timeline.handle, priority);
    return priority[0];
  }

  /** Whether work queued on it now is recorded in a graph. */
  get capturing(): boolean {
    return this.timeline.identity === null;
  }

  /** Whether all its work has ended. Throws after a sticky fault. */
  get done(): boolean {
    return this.fence().done;
  }

  /**
   * Whether it is known to have no work, without asking the driver as {@link Stream.done} does. It is
   * false during a capture, and once work could have been queued through its `handle`.
   */
  get knownIdle(): boolean {
    const { completed, issued, exposed, runtime } = this.timeline;
    return completed === issued && !exposed && !runtime.capture;
  }

  /** Marks the work queued so far, to be awaited or waited for by another stream. */
  fence(): Fence {
    this.#catchUp();
    return new Fence(this.timeline);
  }

  /** Resolves once the work queued so far has ended. */
  synchronize(): Promise<void> {
    try {
      this.#catchUp();
    } catch (error) {
      return Promise.reject(error as Error);
    }
    return this.timeline.wait(this.timeline.issued);
  }

  /** Blocks the thread until the work queued so far has ended. */
  synchronizeSync(): void {
    this.lifetime.assertAlive();
    this.timeline.waitSync();
  }

  /** Gives a sequence number to work that others may have queued through the handle. */
  #catchUp(): void {
    const { timeline } = this;
    this.lifetime.assertAlive();
    timeline.runtime.assertNotCapturing('query or wait for a stream');
    if (timeline.exposed || timeline.completed === timeline.issued) timeline.mark();
  }

  /**
   * Makes later work on this stream wait for a fence, an event, or all that another stream has
   * queued so far. The other stream may belong to any context. Returns at once.
   */
  wait(target: Fence | CudaEvent | Stream): void {
    this.lifetime.assertAlive();
    if (!(target instanceof Fence || target instanceof CudaEvent || target instanceof Stream)) {
      throw invalid('What a stream waits for', 'a fence, an event or a stream', target);
    }
    const { capture } = this.timeline.runtime;
    if (!(target instanceof Fence)) target.lifetime.assertAlive();
    if (capture && target instanceof Stream)
      return capture.joinStream(this.timeline, target.timeline);
    if (capture && target instanceof CudaEvent && target.point === capture) {
      return capture.joinEvent(this.timeline, target.handle);
    }
    this.timeline.runtime.assertNotCapturing('wait for work outside the graph');
    const point = target instanceof Fence ? target : target.fence();
    if (!point) return;
    if (point.timeline.runtime !== this.timeline.runtime) {
      const message = 'A stream cannot wait for work on another driver';
      throw new ArgumentError('INVALID_ARGUMENT', message, target);
    }
    this.timeline.waitFor(point.timeline, point.sequence, true);
  }

  /**
   * Counts the work queued so far as using `memory`, which then stays allocated until that work
   * ends. For work that reaches memory by its address.
   */
  retain(...memory: DeviceSlice[]): void {
    this.lifetime.assertAlive();
    this.#use(memory, 'Retained memory');
    this.timeline.mark();
  }

  /**
   * Runs a native call in this stream's order, with its context current: at once, or later if earlier
   * work is still on the host. `uses` is checked, and stays allocated until what `work` queued has
   * ended. During a capture, that joins the graph.
   *
   * If `work` throws, so does this call, or a later wait where it ran later. If it returns a promise,
   * later work waits on the host for that. It must not queue work through Warpline.
   *
   * @example
   * ```ts
   * stream.submit([bytes], (handle, [address]) => driver.cuMemsetD8Async(address, 7, 16, handle));
   * ```
   */
  submit(uses: readonly DeviceSlice[], work: NativeWork): void {
    const { timeline } = this;
    this.lifetime.assertAlive();
    if (!Array.isArray(uses)) throw invalid('uses', 'an array of device memory', uses);
    if (typeof work !== 'function') throw invalid('The work', 'a function', work);
    this.#use(uses, 'Each of uses');
    const addresses = uses.map((memory: DeviceSlice) => memory.address);
    submitNative(timeline, () => work(timeline.handle, addresses));
  }

  #use(memory: readonly DeviceSlice[], what: string): void {
    for (const slice of memory) allocationOf(slice, what).prepare(this.timeline, 0, 0, false);
    for (const { allocation } of memory) allocation.use(this.timeline);
  }

  /**
   * Counts its unfinished work as failed, so that waits for it and reads of its results reject with
   * `error`. For a library that learns of a failure which the driver will not report.
   */
  fail(error: Error): void {
    if (!types.isNativeError(error)) throw invalid('The failure', 'an Error', error);
    const { timeline } = this;
    if (timeline.completed < timeline.issued) timeline.noteFailure(timeline.completed + 1, error);
  }

  /**
   * Records what `work` queues on this stream as a graph, without running it. `work` must be
   * synchronous, and may allocate, launch, fill and copy. Another stream joins by waiting for this one, and
   * this one must wait for it in turn before `work` returns.
   *
   * @example
   * ```ts
   * using graph = ctx.stream.capture(() => step.launch({ grid, block }, state));
   * graph.replay();
   * ```
   */
  capture(work: () => void): Graph {
    return new Graph(this, work);
  }
}

printAs(Stream, ({ timeline: { handle }, context, disposed }) => ({ handle, context, disposed }));
