import { types } from 'node:util';
import { CUstreamCaptureMode } from '../../driver/generated/enums';
import { StateError } from '../../base/errors';
import { Output } from '../caller';
import { invalid } from '../../base/checks';
import type { Lifetime } from '../lifetime';
import type { Timeline } from './timeline';

export function letGoOfCaptured(lifetime: Lifetime): void {
  lifetime.graphs--;
  lifetime.letGo();
}

/** One recording of a stream's work, and the resources that the work uses. */
export class Capture {
  readonly #used = new Set<Lifetime>();
  readonly #members = new Set<Timeline>();

  /** Records `work`, and hands the `CUgraph` to `build`. On success the caller holds what it uses. */
  static run(origin: Timeline, work: () => void, build: (graph: number) => void): Lifetime[] {
    const { runtime, context } = origin;
    runtime.assertNotCapturing('start another capture');
    if (typeof work !== 'function') throw invalid('The work to capture', 'a function', work);
    const capture = new Capture();
    const graph = new Output();
    try {
      capture.#record(origin, work, graph);
      build(graph.value);
      return [...capture.#used];
    } catch (error) {
      capture.#used.forEach(letGoOfCaptured);
      throw error;
    } finally {
      if (graph.value) context.device.undo('cuGraphDestroy', graph.value);
    }
  }

  #record(origin: Timeline, work: () => unknown, graph: Output): void {
    const { runtime, context, handle } = origin;
    const mode = CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
    origin.assertCanCapture();
    context.call('cuStreamBeginCapture', handle, mode);
    // Any stream's fast path would otherwise run work that its caller meant to record.
    const busy = [...runtime.devices.values()].flatMap((device) => [...device.busy]);
    busy.forEach((timeline) => timeline.revokeCredit());
    this.#enrol(origin);
    runtime.capture = this;
    let result;
    try {
      const returned = work();
      if (types.isPromise(returned)) {
        returned.catch(() => undefined);
        throw new StateError('INVALID_STATE', 'The work to capture must be synchronous');
      }
    } finally {
      runtime.capture = undefined;
      for (const member of this.#members) member.identity = member;
      result = context.device.attempt('cuStreamEndCapture', handle, graph.memory);
      // A stream that is left capturing would never run anything again.
      if (result !== 0) context.device.attempt('cuStreamEndCapture', handle, graph.memory);
    }
    context.check(result, 'cuStreamEndCapture');
  }

  #enrol(timeline: Timeline): void {
    this.#members.add(timeline);
    timeline.identity = null;
  }

  includes(timeline: Timeline): boolean {
    return this.#members.has(timeline);
  }

  admit(timeline: Timeline): true {
    if (this.#members.has(timeline)) return true;
    throw new StateError(
      'INVALID_STATE',
      'Work was queued on a stream that is not being captured. ' +
        'Pass the capturing stream, or make this one wait for it first',
    );
  }

  keep(lifetime: Lifetime): void {
    if (this.#used.has(lifetime)) return;
    this.#used.add(lifetime);
    lifetime.graphs++;
    lifetime.hold();
  }

  joinEvent(waiter: Timeline, event: number): void {
    waiter.assertCanCapture();
    waiter.context.call('cuStreamWaitEvent', waiter.handle, event, 0);
    this.#enrol(waiter);
  }

  joinStream(waiter: Timeline, source: Timeline): void {
    this.admit(source);
    const event = source.context.takeEvent();
    try {
      source.context.call('cuEventRecord', event, source.handle);
      this.joinEvent(waiter, event);
    } finally {
      source.context.returnEvent(event);
    }
  }
}
