import type { Context } from '../context';
import { newHandle } from '../handles';
import type { Standing } from './footprints';
import type { Capture, GraphNode } from './graph';
import { type Gate, NOTHING, type Task, type Work } from './work';

/** A point in a stream: it is reached when that many operations have ended. */
export interface Marker {
  readonly stream: Stream;
  readonly count: number;
  /** The points in other streams that it comes after. */
  readonly clock?: ReadonlyMap<Stream, number>;
}

export interface Operation {
  work: Work;
  readonly after: readonly Marker[];
  readonly standing: Standing;
  task?: Task;
  gate?: Gate;
  next?: Operation;
}

export function reached({ stream, count }: Marker): boolean {
  return stream.completed >= count;
}

/** A simulated `CUstream`: operations that run one after another. */
export class Stream {
  readonly handle = newHandle();
  /** Whether it takes turns with its context's null stream. */
  readonly blocking: boolean;
  readonly priority: number;
  head: Operation | undefined;
  submitted = 0;
  completed = 0;
  /** How many of its operations the host knows to have ended. */
  seen = 0;
  /** While it is being captured: the capture, and the nodes that its next one will follow. */
  capturing: { readonly capture: Capture; frontier: readonly GraphNode[] } | undefined;
  private clock: Marker['clock'];
  private tail: Operation | undefined;

  constructor(
    readonly context: Context,
    options: { blocking: boolean; priority: number },
  ) {
    this.blocking = options.blocking;
    this.priority = options.priority;
  }

  /** The point after everything queued so far. */
  get end(): Marker {
    return { stream: this, count: this.submitted, clock: this.clock };
  }

  push(work: Work, after: readonly Marker[], queuedAt: number): void {
    if (after.length > 0) this.follow(after);
    this.submitted++;
    const operation = { work, after, standing: { marker: this.end, queuedAt } };
    if (this.tail) this.tail.next = operation;
    else this.head = operation;
    this.tail = operation;
  }

  /** What the host has seen comes before all later work anyway, which keeps clocks small. */
  private follow(markers: readonly Marker[]): void {
    const merged = new Map<Stream, number>();
    for (const { stream: own, count: end, clock = [] } of [this.end, ...markers]) {
      for (const [stream, count] of [[own, end] as const, ...clock]) {
        if (count > Math.max(stream.seen, merged.get(stream) ?? 0)) merged.set(stream, count);
      }
    }
    this.clock = merged;
  }

  /** Turns the last operation into one that does nothing. */
  abandonLast(): void {
    if (this.tail) Object.assign(this.tail, { work: NOTHING, task: undefined });
  }

  shift(): void {
    this.head = this.head?.next;
    if (!this.head) this.tail = undefined;
    this.completed++;
  }
}
