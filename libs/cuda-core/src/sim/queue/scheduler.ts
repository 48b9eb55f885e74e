import { performance } from 'node:perf_hooks';
import * as timers from 'node:timers';
import type { Device } from '../device';
import { Refusal, refuse } from '../refusal';
import type { Footprints, Standing } from './footprints';
import { type Marker, type Operation, reached, type Stream } from './stream';
import { type Pause, STEP, type Task, type Work } from './work';

// Taken at load, so that a test's fake timers cannot stop the device.
const { setTimeout } = timers;
export const now = performance.now.bind(performance);

const QUERY_SLICE_MS = 0.5;
/** A millisecond's sleep follows each, so shorter ones would leave the thread idle for much of the time. */
const PUMP_SLICE_MS = 8;
/** How many operations a stream may finish before the others get a turn. */
const OPERATIONS_PER_TURN = 256;

/** How a slice ended: with work left to do, with only polling left, or with nothing able to run. */
type Outcome = 'busy' | 'polling' | 'stalled';

function canRun(operation: Operation | undefined): operation is Operation {
  return !!operation && operation.gate?.released !== false && operation.after.every(reached);
}

/**
 * Runs queued work in time slices on the calling thread. The stream that was given work last goes
 * first, so work runs as early as its waits allow and a missing wait shows every time.
 */
export class Scheduler {
  /** Whether work is running now, so that any driver call comes from inside it. */
  working = false;
  /** Streams with work queued. The last is the one most recently given any. */
  private readonly active: Stream[] = [];
  /** How much of its turn each stream has used in this round. */
  private readonly turns = new Map<Stream, number>();
  private roundProgressed = false;
  private pump: NodeJS.Timeout | undefined;
  private pumping = false;
  /** Whether the last slice in the background did more than wait. */
  progressing = false;

  constructor(
    private readonly deadlockTimeout: number,
    private readonly footprints: Footprints | undefined,
    private readonly afterWork: (device: Device) => void,
  ) {}

  get busyStreams(): readonly Stream[] {
    return this.active;
  }

  submit(stream: Stream, work: Work, after: readonly Marker[]): void {
    if (!stream.head) this.active.push(stream);
    else if (work.kind !== 'bookkeeping' && this.active.at(-1) !== stream) {
      this.active.push(...this.active.splice(this.active.indexOf(stream), 1));
    }
    stream.push(work, after, this.footprints?.looks ?? 0);
    this.wake();
  }

  /** Notes that the host knows a point to have been reached, or with none, all that have been. */
  see(marker?: Marker): void {
    this.footprints?.see(marker, this.active.length === 0);
  }

  /** Whether a point has been reached. If not, the device gets a moment to work towards it. */
  query(marker: Marker): boolean {
    if (reached(marker)) {
      this.see(marker);
      return true;
    }
    const deadline = now() + QUERY_SLICE_MS;
    this.run(() => reached(marker) || now() >= deadline);
    return false;
  }

  /** Runs work until every point is reached, and refuses if that can never be. */
  drain(markers: readonly Marker[]): void {
    const done = () => markers.every(reached);
    let pollingSince: number | undefined;
    while (!done()) {
      const deadline = now() + PUMP_SLICE_MS;
      const outcome = this.run(() => done() || now() >= deadline);
      if (outcome === 'stalled') this.deadlock('is held by a latch');
      if (outcome === 'busy') pollingSince = undefined;
      else if (now() - (pollingSince ??= now()) > this.deadlockTimeout) {
        this.deadlock(`has done nothing but poll for ${this.deadlockTimeout} ms`);
      }
    }
  }

  /**
   * Keeps work going in the background without keeping the process alive. This is a timer because
   * the event loop sleeps straight past an unreferenced immediate.
   */
  wake(): void {
    if (this.pumping) return;
    this.pumping = true;
    this.pump = this.pump?.refresh() ?? setTimeout(() => this.runInBackground(), 1).unref();
  }

  private runInBackground(): void {
    this.pumping = false;
    const deadline = now() + PUMP_SLICE_MS;
    const outcome = this.run(() => now() >= deadline);
    this.progressing = outcome === 'busy';
    if (outcome !== 'stalled') this.wake();
  }

  private deadlock(why: string): never {
    const held = this.active.flatMap(({ head }) => (head?.task ? [head.work.name] : []));
    const message = `This call would block for ever: it waits for ${held.join(', ')}, which ${why}`;
    return refuse('TIMEOUT', message, { deadlock: true, waitingFor: held });
  }

  private run(shouldStop: () => boolean): Outcome {
    let progressed = false;
    for (;;) {
      const stream = this.active.findLast(
        (candidate) =>
          (this.turns.get(candidate) ?? 0) < OPERATIONS_PER_TURN && canRun(candidate.head),
      );
      if (!stream) {
        if (this.turns.size === 0) return 'stalled';
        const onlyPolled = !this.roundProgressed;
        this.turns.clear();
        this.roundProgressed = false;
        if (onlyPolled && !progressed) return 'polling';
        if (onlyPolled) return 'busy';
        continue;
      }
      const pause = this.advance(stream);
      const used = pause === STEP ? (this.turns.get(stream) ?? 0) + 1 : OPERATIONS_PER_TURN;
      this.turns.set(stream, used);
      if (pause !== 'polling') progressed = this.roundProgressed = true;
      if (this.active.length === 0) this.turns.clear();
      if (shouldStop()) return progressed ? 'busy' : 'polling';
    }
  }

  private advance(stream: Stream): Pause | typeof STEP {
    const operation = stream.head as Operation;
    const { device } = stream.context;
    this.working = true;
    try {
      operation.task ??= this.start(operation.work, operation.standing) ?? undefined;
      const step = operation.task?.next();
      this.afterWork(device);
      if (step && !step.done) {
        operation.gate = typeof step.value === 'object' ? step.value : undefined;
        return step.value;
      }
    } catch (error) {
      if (!device.defects.has('faults-not-reported')) return this.fault(device, operation, error);
    } finally {
      this.working = false;
    }
    this.finish(stream);
    return STEP;
  }

  private start(work: Work, standing: Standing): Task | void {
    const usesMemory = work.kind === 'kernel' || work.spans;
    return work.start({
      footprint: usesMemory ? this.footprints?.begin(standing, work) : undefined,
      start: (node) => this.start(node.work, { ...standing, node }),
    });
  }

  private finish(stream: Stream): void {
    stream.shift();
    if (!stream.head) this.active.splice(this.active.lastIndexOf(stream), 1);
  }

  private fault(device: Device, { work }: Operation, cause: unknown): typeof STEP {
    device.fault =
      cause instanceof Refusal
        ? cause
        : new Refusal('LAUNCH_FAILED', `${work.name} threw ${String(cause)}`, { cause });
    for (const stream of this.active.filter(({ context }) => context.device === device)) {
      while (stream.head) {
        if (stream.head.work.kind === 'bookkeeping') stream.head.work.start();
        this.finish(stream);
      }
    }
    return STEP;
  }
}
