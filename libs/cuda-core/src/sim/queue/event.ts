import type { Context } from '../context';
import type { Capture, GraphNode } from './graph';
import type { Marker } from './stream';

/** Where an event was last recorded, and when the stream got there. */
export interface Recording {
  marker: Marker;
  time: number;
}

/** A simulated `CUevent`. */
export interface Event {
  readonly handle: number;
  readonly context: Context;
  readonly timed: boolean;
  recording?: Recording;
  /** Set instead of `recording` when it was last recorded in a capture. */
  captured?: { readonly capture: Capture; readonly frontier: readonly GraphNode[] };
}
