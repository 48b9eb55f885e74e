import type { Context } from '../context';
import { newHandle } from '../handles';
import type { Marker, Stream } from './stream';
import { type Gate, STEP, type Task, type Watch, type Work } from './work';

export interface GraphNode {
  readonly handle: number;
  /** Its place in the graph's nodes, which follow the order of capture. */
  readonly index: number;
  readonly work: Work;
  readonly after: readonly GraphNode[];
  /** The stream that it was captured on, and for each stream, the index before which it follows all. */
  readonly lane: number;
  readonly clock: ReadonlyMap<number, number>;
}

/** A simulated `CUgraph`. */
export interface Graph {
  readonly handle: number;
  readonly context: Context;
  readonly nodes: readonly GraphNode[];
}

/** A simulated `CUgraphExec`. */
export interface GraphExec {
  readonly handle: number;
  readonly context: Context;
  nodes: readonly GraphNode[];
  /** Launches of one executable graph never overlap, whatever their streams. */
  lastLaunch?: Marker;
}

/** A stream capture, from its beginning to its end. */
export class Capture {
  readonly id = newHandle();
  readonly nodes: GraphNode[] = [];
  readonly streams = new Set<Stream>();
  /** What spoiled it, if anything has. */
  invalidatedBy: string | undefined;

  constructor(
    readonly origin: Stream,
    /** Whether calls that might synchronise are allowed meanwhile. */
    readonly relaxed: boolean,
  ) {
    this.join(origin, []);
  }

  /** Makes a stream part of the capture, with its next node following `nodes` too. */
  join(stream: Stream, nodes: readonly GraphNode[]): void {
    const frontier = new Set([...(stream.capturing?.frontier ?? []), ...nodes]);
    stream.capturing = { capture: this, frontier: [...frontier] };
    this.streams.add(stream);
  }

  add(stream: Stream, work: Work): void {
    const after = stream.capturing?.frontier ?? [];
    const [index, lane] = [this.nodes.length, stream.handle];
    const clock = new Map([[lane, index + 1]]);
    for (const [other, end] of after.flatMap((earlier) => [...earlier.clock])) {
      clock.set(other, Math.max(end, clock.get(other) ?? 0));
    }
    const node = { handle: newHandle(), index, work, after, lane, clock };
    this.nodes.push(node);
    stream.capturing = { capture: this, frontier: [node] };
  }

  /** Returns its streams to normal, and says whether all their work had rejoined the origin. */
  end(): boolean {
    const joined = new Set(this.origin.capturing?.frontier);
    for (const node of joined) for (const earlier of node.after) joined.add(earlier);
    for (const stream of this.streams) stream.capturing = undefined;
    return joined.size === this.nodes.length;
  }
}

interface Branch {
  readonly node: GraphNode;
  task?: Task;
  gate?: Gate;
}

/** Runs a graph's nodes. As with streams, the latest that may run goes first. */
export function* runGraph(nodes: readonly GraphNode[], watch: Watch): Task {
  const waits = nodes.map(({ after }) => after.length);
  const followers = nodes.map((): GraphNode[] => []);
  for (const node of nodes) for (const { index } of node.after) followers[index].push(node);
  const ready: Branch[] = nodes.filter(({ after }) => !after.length).map((node) => ({ node }));
  const isOpen = ({ gate }: Branch) => gate?.released !== false;

  while (ready.length > 0) {
    const index = ready.findLastIndex(isOpen);
    if (index < 0) {
      yield {
        get released() {
          return ready.some(isOpen);
        },
      };
      continue;
    }
    const [branch] = ready.splice(index, 1);
    branch.task ??= watch.start(branch.node) ?? undefined;
    const step = branch.task?.next();
    if (step && !step.done) {
      branch.gate = typeof step.value === 'object' ? step.value : undefined;
      ready.unshift(branch);
      yield typeof step.value === 'object' ? STEP : step.value;
      continue;
    }
    for (const node of followers[branch.node.index]) {
      if (--waits[node.index] === 0) ready.push({ node });
    }
    if (ready.length > 0) yield STEP;
  }
}
