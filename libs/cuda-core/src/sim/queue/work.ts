import type { Footprint } from '@warpline/ptx';
import type { GraphNode } from './graph';

/** Something that queued work can wait for and that only the host can bring about. */
export interface Gate {
  readonly released: boolean;
}

/** Why unfinished work gave up its turn: it has more to do, is watching memory, or is held. */
export type Pause = 'busy' | 'polling' | Gate;

/** One step of a graph has ended. Unlike a {@link Pause}, this does not cost the stream its turn. */
export const STEP = 'step';

export type Task = Iterator<Pause | typeof STEP, void>;

/** Bytes that a copy or fill uses. */
export interface Span {
  readonly address: number;
  readonly bytes: number;
  readonly writes: boolean;
  /** For a copy's write: the native addresses of its two ends. */
  readonly ends?: () => [to: number, from: number];
}

/** What the race check gives work as it starts: a kernel its footprint, a graph a way to start more. */
export interface Watch {
  readonly footprint?: Footprint;
  start(node: GraphNode): Task | void;
}

/** What a stream or a graph node does. A graph runs the same work many times. */
export interface Work {
  /** Bookkeeping takes no time on a device, and is done even after a fault. */
  readonly kind: 'kernel' | 'copy' | 'fill' | 'graph' | 'bookkeeping';
  /** What to call it in a report. */
  readonly name: string;
  /** The JavaScript that launched it. */
  readonly caller?: string;
  readonly spans?: readonly Span[];
  /** Runs each time that the work is queued, directly or by a graph. */
  onQueued?(stream: number, byGraph: boolean): void;
  /** Does the work, or returns a task that does it a little at a time. A `Refusal` is a fault. */
  start(watch?: Watch): Task | void;
}

/** The work of an operation that only waits. */
export const NOTHING: Work = { kind: 'bookkeeping', name: 'a wait', start: () => undefined };
