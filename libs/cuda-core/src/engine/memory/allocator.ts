import * as timers from 'node:timers';
import { isOutOfMemory } from '../../base/errors';
import { roundUp } from '../../base/round-up';
import { CUresult } from '../../driver/generated/enums';
import type { MemoryNote } from '../../driver/seam';
import type { ContextState } from '../context/context-state';
import { hasEnded, type Point, Timeline } from '../queue/timeline';
import { type MemorySource, memorySourceOf } from './memory-pool';
import { type MemoryBlock, SpareBlocks } from './spare-blocks';

const { setTimeout, clearTimeout } = timers;

/** Spare blocks beyond these go back to the pool, which can split and join them, before it grows. */
const SPARE_BYTES = 32 * 2 ** 20;
const SPARE_BLOCKS = 1024;
/** How many blocks that cannot be freed yet one allocation looks past. */
const MAX_SKIPPED = 64;
/** Memory that is idle from one sweep to the next goes back to the device. */
const SWEEP_MS = 500;

/** What has been freed on a stream, and is that stream's alone until it gets there. */
interface Freed {
  bytes: number;
  sequence: number;
  readonly event: number;
}

/** Who will use a block first: a stream, one that is not known yet, or code that waits for none. */
export type FirstUser = Timeline | 'unknown' | 'anyone';

function suits(block: MemoryBlock, user: FirstUser): boolean {
  let { after } = block;
  if (after.length > 1) block.after = after = after.filter((point) => !hasEnded(point));
  if (after.length !== 1) return after.length === 0;
  const { timeline } = after[0];
  return hasEnded(after[0]) || (timeline.open && (user === timeline || user === 'unknown'));
}

/**
 * A context's device memory. A disposed block is handed out again at once, with no driver call, to work
 * that will run behind its last use anyway. Blocks of other sizes are traded through the driver's pool
 * in that same order, so nothing waits for an idle device.
 */
export class Allocator {
  readonly #spare = new SpareBlocks();
  readonly #freed = new Map<Timeline, Freed>();
  #source: MemorySource | undefined;
  /** Waits for other streams when nothing else will make room. */
  #collector: Timeline | undefined;
  #heldBytes = 0;
  #peakBytes = 0;
  #sweeper: NodeJS.Timeout | undefined;

  constructor(private readonly context: ContextState) {}

  /** Disposed bytes that queued work still uses. */
  get spareBytes(): number {
    return this.#spare.bytes;
  }

  /** A block of at least `bytes`, with at most one use left to wait for. Hot path. */
  take(bytes: number, user: FirstUser): MemoryBlock {
    const block = this.#spare.find(bytes, suits, user) ?? this.#obtain(bytes, user);
    if (block.after.length > 0 && hasEnded(block.after[0])) block.after = [];
    if (this.#spare.delete(block) && block.after.length > 0) block.after[0].timeline.markAfter = 0;
    this.#note('reused', block, bytes);
    return block;
  }

  /** Takes back a block, whose `after` says what still uses it. Hot path. */
  give(block: MemoryBlock): void {
    this.#note('idle', block, 0);
    this.#spare.add(block);
    this.#sweeper ??= setTimeout(this.#sweep, SWEEP_MS).unref();
    if (this.context.lifetime.disposed) this.#holdContextFor(block);
    if (this.#spare.bytes <= SPARE_BYTES) return;
    // Otherwise a long kernel that comes next would hide the end of its use.
    for (const { timeline, sequence } of block.after) {
      timeline.markAfter = sequence;
      timeline.revokeCredit();
    }
  }

  /** Gives the device back one block, if it is still spare, and whatever the pool holds unused. */
  giveBack(block: MemoryBlock): void {
    if (this.context.runtime.capture || !this.#spare.delete(block)) return;
    this.#spare.add(block);
    if (this.#free(block)) this.#source?.trimTo(0);
  }

  /** Gives the device back all that no work uses. Returns whether there was any. */
  giveBackIdle(): boolean {
    if (this.#peakBytes === this.#heldBytes && this.#spare.count + this.#freed.size === 0)
      return false;
    const polled = new Set<Timeline>();
    for (const block of this.#spare) this.#free(block, polled);
    const [hadIdle, pending] = [this.#peakBytes > this.#heldBytes, this.#freed.size];
    this.#trimTo(0);
    return hadIdle || this.#freed.size < pending;
  }

  /** Keeps a disposed context open for work on other devices that uses its memory. */
  holdContext(): void {
    for (const block of this.#spare) this.#holdContextFor(block);
  }

  /** For a context whose work has all ended. */
  close(): void {
    clearTimeout(this.#sweeper);
    for (const block of this.#spare) {
      this.#spare.delete(block);
      this.#source?.free(block.pointer);
    }
    for (const { event } of this.#freed.values()) this.context.returnEvent(event);
    this.#freed.clear();
    this.#source?.destroy();
    this.#source = undefined;
    this.#collector?.close();
    if (this.#collector) this.context.device.undo('cuStreamDestroy', this.#collector.handle);
  }

  #obtain(bytes: number, user: FirstUser): MemoryBlock {
    const { runtime } = this.context;
    // A loop that never yields would otherwise pile up what it has disposed.
    runtime.reaper.poll();
    const stuck = this.#shrink().filter((block) => suits(block, user));
    const fitting = stuck.find((block) => block.bytes >= bytes && block.bytes <= 2 * bytes);
    if (fitting) return fitting;
    const ordered = this.#freedOn(bytes).find(
      (timeline) => user === timeline || user === 'unknown',
    );
    // Blocks whose uses are still on the host cannot be traded, so a growing series needs headroom.
    const growing = stuck.reduce((sum, block) => sum + block.bytes, 0) >= bytes;
    try {
      return this.#allocate(growing ? roundUp(1.5 * bytes, 256) : bytes, ordered);
    } catch (error) {
      const block = isOutOfMemory(error) && this.#makeRoom(bytes, user, growing);
      if (block) return block;
      throw error;
    }
  }

  /** Frees the oldest spare blocks down to the limits, and gives those that it could not. */
  #shrink(): MemoryBlock[] {
    const stuck: MemoryBlock[] = [];
    const polled = new Set<Timeline>();
    for (const block of this.#spare) {
      if (this.#spare.bytes <= SPARE_BYTES && this.#spare.count <= SPARE_BLOCKS) break;
      if (!this.#free(block, polled) && stuck.push(block) === MAX_SKIPPED) break;
    }
    return stuck;
  }

  #makeRoom(bytes: number, user: FirstUser, mayRetry: boolean): MemoryBlock | undefined {
    const attempt = (timeline?: Timeline) => {
      try {
        return this.#allocate(bytes, timeline);
      } catch (error) {
        if (isOutOfMemory(error)) return undefined;
        throw error;
      }
    };
    const { context } = this;
    const fresh = (giveBackIdleMemory(context) || mayRetry) && attempt();
    if (fresh || user === 'anyone' || context.runtime.capture) return fresh || undefined;
    // From here on the new memory must wait for other work, which is better than failing.
    for (const timeline of this.#freedOn(0)) {
      const block = attempt(timeline);
      if (block) return block;
    }
    const waiting = [...this.#spare].sort((a, b) => a.bytes - b.bytes);
    const larger = waiting.find((block) => block.bytes >= bytes);
    if (larger) return this.#collect(larger);
    if (waiting.length === 0 || !this.#source?.ordered) return undefined;
    for (const block of waiting) this.#free(this.#collect(block));
    return attempt(this.#collector);
  }

  /** Leaves a block with one use to wait for, on a stream that can still take work. */
  #collect(block: MemoryBlock): MemoryBlock {
    const collector = (this.#collector ??= new Timeline(
      this.context,
      this.context.createStream(0),
    ));
    for (const point of block.after) collector.waitToReuse(point);
    block.after = [collector.mark()];
    return block;
  }

  #allocate(bytes: number, timeline: Timeline | undefined): MemoryBlock {
    // The address is needed now, so the call goes ahead of work that is still on the host. That is
    // harmless, and this gives it a number behind them.
    const after = timeline ? [timeline.mark()] : [];
    const pointer = this.context.runtime.outsideCapture(() =>
      (this.#source ??= memorySourceOf(this.context)).allocate(bytes, timeline),
    );
    const freed = timeline && this.#freed.get(timeline);
    if (freed) freed.bytes -= bytes;
    this.#heldBytes += bytes;
    this.#peakBytes = Math.max(this.#peakBytes, this.#heldBytes);
    return { pointer, bytes, after, stale: false };
  }

  /** Hands a spare block to the pool, unless the driver cannot be told what it must wait for. */
  #free(block: MemoryBlock, polled = new Set<Timeline>()): boolean {
    const { context } = this;
    const source = this.#source as MemorySource;
    for (const point of block.after) {
      if (hasEnded(point) || polled.has(point.timeline)) continue;
      polled.add(point.timeline);
      point.timeline.poll();
    }
    block.after = block.after.filter((point) => !hasEnded(point));
    const last = block.after.at(0);
    if (last) {
      const { timeline, sequence } = last;
      const isOurs = timeline.open && timeline.context.handle === context.handle;
      const canOrder = source.ordered && block.after.length === 1 && !context.runtime.capture;
      if (!canOrder || !isOurs || timeline.submitted < sequence) return false;
    }
    if (!context.runtime.outsideCapture(() => source.free(block.pointer, last?.timeline)))
      return false;
    this.#spare.delete(block);
    this.#heldBytes -= block.bytes;
    if (last) this.#noteFreed(last.timeline, block.bytes);
    return true;
  }

  /** With no pool, a block that is idle on a busy device is freed at a quiet moment. */
  #park(block: MemoryBlock): boolean {
    const { context } = this;
    if (this.#source?.ordered || block.after.length > 0) return false;
    this.#spare.delete(block);
    this.#heldBytes -= block.bytes;
    const release = () => context.undo('cuMemFree', block.pointer);
    context.own('idle memory', { release, blocksOn: context.device }).dispose();
    return true;
  }

  #noteFreed(timeline: Timeline, bytes: number): void {
    const { context } = this;
    try {
      const freed = this.#freed.get(timeline) ?? {
        bytes: 0,
        sequence: 0,
        event: context.takeEvent(),
      };
      this.#freed.set(timeline, freed);
      freed.bytes = Math.max(0, freed.bytes) + bytes;
      freed.sequence = timeline.issued;
      context.call('cuEventRecord', freed.event, timeline.handle);
    } catch {
      // The pool will notice the free at the next blocking wait instead.
    }
  }

  /** The driver keeps freed memory until a Synchronize call has seen the free. A query will not do. */
  #acknowledge(timeline: Timeline, { event }: Freed): void {
    const { context } = this;
    if (context.runtime.capture) return;
    if (context.attempt('cuEventQuery', event) === CUresult.CUDA_ERROR_NOT_READY) return;
    context.attempt('cuEventSynchronize', event);
    context.returnEvent(event);
    this.#freed.delete(timeline);
  }

  /** The streams that have at least so many bytes to themselves. */
  #freedOn(least: number): Timeline[] {
    const found: Timeline[] = [];
    for (const [timeline, freed] of this.context.runtime.capture ? [] : this.#freed) {
      if (freed.sequence <= timeline.completed) this.#acknowledge(timeline, freed);
      else if (timeline.open && freed.bytes >= least) found.push(timeline);
    }
    return found;
  }

  #trimTo(bytes: number): void {
    for (const [timeline, freed] of this.#freed) this.#acknowledge(timeline, freed);
    this.context.runtime.outsideCapture(() => this.#source?.trimTo(bytes));
    this.#peakBytes = this.#heldBytes;
  }

  readonly #sweep = (): void => {
    const wasIdle = this.#peakBytes === this.#heldBytes && this.#freed.size === 0;
    let peak = this.#peakBytes;
    const polled = new Set<Timeline>();
    for (const block of this.#spare) {
      if (block.stale && (this.#free(block, polled) || this.#park(block))) peak -= block.bytes;
      block.stale = true;
    }
    this.#trimTo(peak);
    if (wasIdle && this.#spare.count + this.#freed.size === 0) this.#sweeper = undefined;
    else this.#sweeper?.refresh();
  };

  #holdContextFor({ after }: MemoryBlock): void {
    for (const { timeline } of after) this.context.lifetime.noteUse(timeline, timeline.issued);
  }

  /** Lets the simulator check a block's accesses as if it had been freed and allocated again. */
  #note(note: MemoryNote, block: MemoryBlock, bytes: number): void {
    const { driver, device } = this.context;
    if (!driver.noteMemory || device.fault) return;
    const last: Point | undefined = block.after[0];
    if (!last) return driver.noteMemory(note, block.pointer, bytes, 0);
    const { timeline } = last;
    if (block.after.length > 1 || !timeline.open || timeline.context.device.fault) return;
    try {
      timeline.submit(() => driver.noteMemory?.(note, block.pointer, bytes, timeline.handle));
      block.after = [{ timeline, sequence: timeline.issued }];
    } catch (error) {
      if (note !== 'idle') throw error;
    }
  }
}

/** Has every context on a device give back what it holds idle. Returns whether any had some. */
export function giveBackIdleMemory({ runtime, device }: ContextState): boolean {
  runtime.reaper.poll();
  const others = [...runtime.contexts].filter((context) => context.device === device);
  return others.filter(({ allocator }) => allocator.giveBackIdle()).length > 0;
}
