import type { Context } from '../context';
import { CUevent_flags, CUresult } from '../../driver/generated/enums';
import { StateError } from '../../base/errors';
import type { Capture } from '../../engine/queue/capture';
import { invalid, checkOptions } from '../../base/checks';
import { printAs } from '../../base/printable';
import { Resource } from '../resource';
import { Fence } from '../../engine/queue/fence';
import type { OnStream } from './stream';
import { ownTimeline } from './timeline-choice';

/**
 * A point in a stream's work with the GPU's time on it. Where no time is needed, a {@link Fence} is
 * lighter.
 *
 * @example
 * ```ts
 * start.record();
 * kernel.launch({ grid, block }, data);
 * end.record();
 * const milliseconds = await end.millisecondsSince(start);
 * ```
 */
export class CudaEvent extends Resource {
  /** The context that owns it. */
  readonly context: Context;
  /** The `CUevent`. */
  readonly handle: number;
  /** @internal Where it was last recorded. */
  point: Fence | Capture | undefined;
  #recordings = 0;

  /** @internal */
  constructor(context: Context) {
    const { state } = context;
    state.assertCanCreate('create an event');
    const handle = state.get('cuEventCreate', CUevent_flags.CU_EVENT_DEFAULT);
    super(state.own('event', { release: () => state.undo('cuEventDestroy', handle) }));
    this.context = context;
    this.handle = handle;
  }

  /** Puts the event after the work queued so far on a stream. */
  record(options?: OnStream): void {
    const { state } = this.context;
    const { handle } = this;
    const timeline = ownTimeline(state, checkOptions(options).stream, 'event');
    this.lifetime.use(timeline);
    const recording = ++this.#recordings;
    timeline.submit(() => {
      // One that waited on the host must not replace a later one on another stream.
      if (recording === this.#recordings) state.call('cuEventRecord', handle, timeline.handle);
    });
    this.point = state.runtime.capture ?? new Fence(timeline);
  }

  /** Whether the work before the event has ended. True for one that was never recorded. */
  get done(): boolean {
    return this.fence()?.done ?? true;
  }

  /** Resolves once the work before the event has ended. */
  async synchronize(): Promise<void> {
    await this.fence();
  }

  /** Blocks the thread until the work before the event has ended. */
  synchronizeSync(): void {
    const fence = this.fence();
    fence?.timeline.waitSync(fence.sequence);
  }

  /** Waits for both events, and gives the GPU's time between them. */
  async millisecondsSince(start: CudaEvent): Promise<number> {
    if (!(start instanceof CudaEvent)) throw invalid('The start', 'an event', start);
    const events = [start, this];
    const fences = events.map((event) => event.fence());
    if (fences.includes(undefined)) {
      throw new StateError('INVALID_STATE', 'Both events must be recorded before they are timed');
    }
    const lifetimes = events.map((event) => event.lifetime);
    lifetimes.forEach((lifetime) => lifetime.hold());
    try {
      await Promise.all(fences);
      const { state } = this.context;
      const time = new Float32Array(1);
      const result = state.attempt('cuEventElapsedTime', time, start.handle, this.handle);
      const moved = events.some((event, i) => event.point !== fences[i]);
      if (moved || result === CUresult.CUDA_ERROR_NOT_READY) {
        throw new StateError('INVALID_STATE', 'An event was recorded again while being timed');
      }
      state.check(result, 'cuEventElapsedTime');
      return time[0];
    } finally {
      lifetimes.forEach((lifetime) => lifetime.letGo());
    }
  }

  /** @internal Where it was last recorded, if it has been. */
  fence(): Fence | undefined {
    this.lifetime.assertAlive();
    this.lifetime.runtime.assertNotCapturing('query or wait for an event');
    if (this.point === undefined || this.point instanceof Fence) return this.point;
    const message =
      'The event was recorded during a capture, so it only orders work within that graph. ' +
      'Record it after the replay instead';
    throw new StateError('INVALID_STATE', message);
  }
}

printAs(CudaEvent, ({ handle, context, disposed }) => ({ handle, context, disposed }));
