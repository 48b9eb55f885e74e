import type { Context } from '../context';
import { CUresult } from '../../driver/generated/enums';
import { CUgraphExecUpdateResultInfo } from '../../driver/generated/structs';
import { checkOptions } from '../../base/checks';
import { Lifetime } from '../../engine/lifetime';
import { Resource } from '../resource';
import type { OnStream, Stream } from './stream';
import { ownTimeline } from './timeline-choice';
import { withRoom } from '../memory/allocate';
import { Capture, letGoOfCaptured } from '../../engine/queue/capture';

/** One instantiation. It outlives an update for as long as its replays are queued. */
interface Executable {
  handle: number;
  lifetime: Lifetime;
}

/**
 * Captured work that is replayed with one call. It keeps the memory and modules that it uses
 * allocated, even when they are disposed, until it is disposed itself.
 */
export class Graph extends Resource {
  /** The context that owns it. */
  readonly context: Context;
  readonly #origin: Stream;
  readonly #used: Lifetime[];
  #executable: Executable | undefined;

  /** @internal */
  constructor(stream: Stream, work: () => void) {
    stream.lifetime.assertAlive();
    const used: Lifetime[] = [];
    super(
      stream.context.state.own('graph', {
        captured: used,
        invalidate: releaseHolds.bind(undefined, used),
      }),
    );
    this.context = stream.context;
    this.#origin = stream;
    this.#used = used;
    try {
      this.update(work);
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /** The `CUgraphExec`. An update may change it. */
  get handle(): number {
    return this.#executable?.handle ?? 0;
  }

  /** Queues the captured work, by default on the stream that it was captured from. */
  replay(options?: OnStream): void {
    this.lifetime.assertAlive();
    const { state } = this.context;
    state.runtime.assertNotCapturing('replay a graph');
    const timeline = ownTimeline(state, checkOptions(options).stream ?? this.#origin, 'graph');
    const { handle } = this;
    this.#executable?.lifetime.use(timeline);
    for (const lifetime of this.#used) lifetime.retain(timeline);
    timeline.submit(() => state.call('cuGraphLaunch', handle, timeline.handle));
  }

  /**
   * Captures `work` again on the original stream, and replaces the graph's work with it. Replays
   * that are already queued are not affected, and a failure leaves the graph as it was.
   *
   * @returns Whether the driver could update it in place, which is quicker than building it anew.
   * It can when only arguments and launch shapes changed.
   */
  update(work: () => void): boolean {
    this.lifetime.assertAlive();
    this.#origin.lifetime.assertAlive();
    const previous = this.#executable;
    const used = Capture.run(this.#origin.timeline, work, (graph) => {
      this.lifetime.assertAlive();
      if (!this.#updateInPlace(graph)) this.#executable = instantiate(this.#origin, this, graph);
    });
    releaseHolds(this.#used);
    for (const lifetime of used) this.#used.push(lifetime);
    if (previous === this.#executable) return true;
    previous?.lifetime.dispose();
    return false;
  }

  #updateInPlace(graph: number): boolean {
    if (!this.#executable) return false;
    // A replay that is still on the host would pick up the new arguments.
    for (const [timeline, sequence] of this.#executable.lifetime.pendingUses()) {
      if (timeline.submitted < sequence) return false;
    }
    const { state } = this.context;
    const info = new Uint8Array(CUgraphExecUpdateResultInfo.size);
    const result = state.attempt('cuGraphExecUpdate', this.handle, graph, info);
    if (result === CUresult.CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) return false;
    state.check(result, 'cuGraphExecUpdate');
    return true;
  }
}

/** Replays have noted their own uses, so the holds can go before those replays end. */
function releaseHolds(used: Lifetime[]): void {
  used.splice(0).forEach(letGoOfCaptured);
}

function instantiate({ context: { state } }: Stream, owner: Graph, graph: number): Executable {
  const handle = withRoom(state, () => state.get('cuGraphInstantiateWithFlags', graph, 0));
  const release = () => state.device.undo('cuGraphExecDestroy', handle);
  return { handle, lifetime: new Lifetime(state.runtime, 'graph', owner.lifetime, { release }) };
}
