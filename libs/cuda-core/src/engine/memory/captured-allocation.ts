import type { ContextState } from '../context/context-state';
import type { Capture } from '../queue/capture';
import type { Timeline } from '../queue/timeline';
import { Allocation } from './allocation';
import { PooledAllocation } from './pooled-allocation';

/** The blocks of each capture's disposed temporaries, by the stream that was their only user. */
const vacated = new WeakMap<Capture, Map<Timeline, Set<Allocation>>>();

/**
 * Memory that is allocated in a captured stream's order. In each replay it begins at that point, so it
 * can have the block of a temporary that ended earlier in the same graph.
 */
export class CapturedAllocation extends Allocation {
  readonly #block: Allocation;
  readonly #capture: Capture;
  readonly #timeline: Timeline;
  readonly #spare: Set<Allocation>;
  readonly #otherUsers = new Set<Timeline>();

  constructor(context: ContextState, bytes: number, capture: Capture, timeline: Timeline) {
    const byStream = vacated.get(capture) ?? new Map<Timeline, Set<Allocation>>();
    const spare = byStream.get(timeline) ?? new Set<Allocation>();
    vacated.set(capture, byStream.set(timeline, spare));
    const reused = [...spare].find((block) => block.bytes >= bytes && block.bytes <= 2 * bytes);
    const block = reused ?? new PooledAllocation(context, bytes, timeline);
    spare.delete(block);
    block.hold();
    capture.keep(block);
    super(
      context,
      { kind: 'device', pointer: block.pointer, bytes },
      { release: () => block.letGo() },
    );
    block.dispose();
    this.#block = block;
    this.#capture = capture;
    this.#timeline = timeline;
    this.#spare = spare;
  }

  override dispose(): void {
    const isTemporary = !this.disposed && this.runtime.capture === this.#capture;
    if (isTemporary && this.#otherUsers.size === 0) this.#spare.add(this.#block);
    super.dispose();
  }

  protected override notePartUsed(_part: Allocation, timeline: Timeline): void {
    if (this.runtime.capture !== this.#capture || timeline === this.#timeline) return;
    if (this.#otherUsers.has(timeline)) return;
    // The block's previous use may be later in the graph than the point where this stream forked.
    this.#capture.admit(timeline);
    this.#capture.joinStream(timeline, this.#timeline);
    this.#otherUsers.add(timeline);
  }
}
