import { printAs } from '../../base/printable';
import type { Timeline } from './timeline';

/**
 * A point in a stream's work. Await it, or pass it to `stream.wait`. It needs no disposal, and costs
 * nothing until it is used.
 */
export class Fence implements PromiseLike<void> {
  /** @internal */
  readonly timeline: Timeline;
  /** @internal */
  readonly sequence: number;

  /** @internal */
  constructor(timeline: Timeline, sequence = timeline.issued) {
    this.timeline = timeline;
    this.sequence = sequence;
    timeline.pin(this.sequence);
  }

  /** Whether the work before this point has ended. Throws after a sticky fault. */
  get done(): boolean {
    const done = this.timeline.isDone(this.sequence);
    this.timeline.context.assertHealthy();
    return done;
  }

  /** Makes the fence awaitable. */
  then<A = void, B = never>(
    onDone?: ((value: void) => A | PromiseLike<A>) | null,
    onFailed?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    return this.timeline.wait(this.sequence).then(onDone, onFailed);
  }
}

printAs(Fence, ({ timeline }) => ({ stream: timeline.handle }));
