import { isOutOfMemory } from '../../base/errors';
import { sleepSync } from '../../base/sleep-sync';
import type { ContextState } from '../context/context-state';
import { allEnded, type Cleanup } from '../lifetime';
import { now } from '../poller';
import { hasEnded, type Point, type Timeline } from '../queue/timeline';
import { Allocation } from './allocation';
import type { MemoryBlock } from './spare-blocks';

const PATIENCE_MS = 2000;

/**
 * Device memory from the context's allocator. When no stream is named, it may be given a block that
 * some stream is still using, since its first use is likely to be there too. If that proves wrong it
 * moves to another block, so that it never waits for work that has nothing to do with it. Hot path.
 */
export class PooledAllocation extends Allocation {
  #block: MemoryBlock;
  /** The work that still used it when it went back to the allocator. */
  #lastUses: readonly Point[] = [];

  constructor(context: ContextState, bytes: number, timeline: Timeline | undefined) {
    const user = context.runtime.capture ? 'anyone' : (timeline ?? 'unknown');
    const block = context.allocator.take(bytes, user);
    const cleanup: Cleanup = { inOrder: true };
    super(context, { kind: 'device', pointer: block.pointer, bytes }, cleanup);
    this.#block = block;
    this.vacant = block.after[0];
    if (this.vacant && !timeline) this.place = this.#place;
    cleanup.release = () => this.#giveBack();
  }

  override get inUse(): boolean {
    return (
      super.inUse || this.#lastUses.some(({ timeline, sequence }) => !timeline.isDone(sequence))
    );
  }

  override dispose(): void {
    if (this.disposed || this.holds > 0 || this.children?.size || this.runtime.capture) {
      return super.dispose();
    }
    this.disposed = true;
    this.#giveBack();
    this.markReleased();
  }

  override async disposeAndWait(): Promise<void> {
    await super.disposeAndWait();
    await allEnded(this.#lastUses);
    if (this.released) this.context.allocator.giveBack(this.#block);
  }

  override async untilUnused(): Promise<void> {
    await super.untilUnused();
    await allEnded(this.#lastUses);
  }

  #giveBack(): void {
    const uses = this.unfinishedUses();
    const { vacant } = this;
    const block = this.#block;
    const isCovered =
      !vacant || hasEnded(vacant) || uses.some(({ timeline }) => timeline === vacant.timeline);
    block.after = isCovered ? uses : [...uses, vacant];
    this.context.allocator.give(block);
    if (uses.length > 0) this.#lastUses = block.after;
  }

  #place(timeline?: Timeline): void {
    const { timeline: previous, sequence } = this.vacant as Point;
    const stays = previous === timeline || this.disposed || (timeline && this.runtime.capture);
    if (!stays && !previous.isDone(sequence)) {
      try {
        this.#move(timeline);
      } catch (error) {
        // A stream can wait for the block, but for whoever has only its address, this thread must.
        if (!isOutOfMemory(error) || !(timeline || this.#outwait(previous, sequence))) throw error;
      }
    }
    this.place = undefined;
  }

  /** It gives up in the end, since the work may be waiting for this thread. */
  #outwait(previous: Timeline, sequence: number): boolean {
    const deadline = now() + PATIENCE_MS;
    previous.pin(sequence);
    while (!previous.isDone(sequence) && now() < deadline) sleepSync(0.1);
    return previous.isDone(sequence);
  }

  #move(timeline: Timeline | undefined): void {
    const { allocator } = this.context;
    const block = allocator.take(this.bytes, timeline ?? 'anyone');
    if (this.runtime.capture) this.whenReleased(allocator.give.bind(allocator, this.#block));
    else allocator.give(this.#block);
    this.#block = block;
    this.base = block.pointer;
    this.vacant = block.after[0];
  }
}
