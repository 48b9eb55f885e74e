import { types } from 'node:util';
import { StateError } from '../../base/errors';
import type { Operation } from './operation';
import type { Timeline } from './timeline';

/** A user's call of a native library. It stays at the head of the queue while its promise is pending. */
class NativeCall implements Operation {
  #state: 'waiting' | 'running' | 'ended' = 'waiting';
  #failure: { error: unknown } | undefined;

  constructor(
    private readonly timeline: Timeline,
    private readonly work: () => unknown,
  ) {}

  get needsEventLoop(): boolean {
    return this.#state === 'running';
  }

  advance(): boolean {
    if (this.#state === 'waiting') this.#start();
    if (this.#failure) throw this.#failure.error;
    return this.#state === 'ended';
  }

  finishSync(): void {
    this.advance();
  }

  #start(): void {
    const { context, runtime } = this.timeline;
    let pending: Promise<unknown> | undefined;
    this.#state = 'running';
    try {
      const returned = context.whileCurrent(this.work);
      if (typeof returned === 'object' && types.isPromise(returned)) pending = returned;
    } finally {
      if (!pending) this.#state = 'ended';
    }
    if (!pending) return;
    void pending
      .catch((error: unknown) => (this.#failure = { error }))
      .then(() => {
        this.#state = 'ended';
        runtime.poller.wake();
      });
    if (runtime.capture) throw new StateError('INVALID_STATE', 'Captured work must be synchronous');
  }
}

export function submitNative(timeline: Timeline, work: () => unknown): void {
  const call = new NativeCall(timeline, work);
  if (!timeline.begin()) timeline.enqueue(call);
  else if (!call.advance()) timeline.prolong(call);
}
