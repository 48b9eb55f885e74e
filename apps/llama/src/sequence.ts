import {
  ArgumentError,
  type Graph,
  LimitError,
  type Owned,
  type Stream,
} from '@warpline/cuda-core';
import type { Llama } from './llama';
import { type Own, Pass } from './pass';
import type { Stage } from './stage';

/** Where a sequence runs, and what stops it. */
export interface SequenceOptions {
  /** At most one stream for each device. Sequences may share them. The default is the context's. */
  readonly streams?: readonly Stream[];
  readonly signal?: AbortSignal;
}

/** One text in progress. Any number of them can run at once on the same weights. */
export class Sequence implements Disposable {
  readonly #parts: { stage: Stage; pass: Pass; graph?: Graph }[];
  readonly #owned: Owned[] = [];
  #length = 0;

  /** Makes room for `capacity` tokens. */
  constructor(
    private readonly llama: Llama,
    private readonly capacity: number,
    private readonly options: SequenceOptions = {},
  ) {
    try {
      this.#parts = llama.stages.map((stage) => this.#prepare(stage));
    } catch (error) {
      this[Symbol.dispose]();
      throw error;
    }
  }

  /** Adds a token, and gives the logits of the next. Await each call before making another. */
  async append(token: number): Promise<Float32Array> {
    const { group, config } = this.llama;
    const { signal } = this.options;
    if (!(token >= 0 && token < config.vocabulary)) {
      const message = `Token ${token} is outside the vocabulary of ${config.vocabulary}`;
      throw new ArgumentError('OUT_OF_BOUNDS', message, token, config.vocabulary);
    }
    if (this.#length === this.capacity) {
      throw new LimitError('The sequence is full', this.#length + 1, this.capacity);
    }

    let last = this.#parts[0].pass;
    last.token.fill(token, { stream: last.stream });
    for (const { stage, pass, graph } of this.#parts) {
      const { stream } = pass;
      if (pass !== last) {
        await group.copy(last.state, pass.state, { sourceStream: last.stream, stream, signal });
      }
      pass.position.fill(this.#length, { stream });
      if (graph) graph.replay();
      else await this.#stream(stage, pass);
      last = pass;
    }
    this.#length++;
    return last.logits.download({ stream: last.stream, signal });
  }

  [Symbol.dispose](): void {
    for (const resource of this.#owned) resource.dispose();
  }

  /** Pinned weights never move, so a stage that has them all is captured once and then replayed. */
  #prepare(stage: Stage) {
    const { context, steps } = stage;
    const { cache, config } = this.llama;
    const own: Own = (resource) => {
      this.#owned.push(resource);
      return resource;
    };
    const stream = this.options.streams?.find((one) => one.context === context) ?? context.stream;
    const pass = new Pass(stream, stage.kernels, config, { steps, capacity: this.capacity, own });
    if (stage.streamed.length > 0) return { stage, pass };

    const graph = stream.capture(() => {
      for (const step of steps) pass.queue(step, (tensor) => cache.get(tensor, { on: context }));
    });
    return { stage, pass, graph: own(graph) };
  }

  /** Leases one step at a time, and loads the next while it runs. */
  async #stream({ context, steps, streamed }: Stage, pass: Pass): Promise<void> {
    const { cache } = this.llama;
    const { signal } = this.options;
    for (const step of steps) {
      if (!streamed.includes(step)) {
        pass.queue(step, (tensor) => cache.get(tensor, { on: context }));
        continue;
      }
      // Awaiting the lease's end makes its room free by the time that the next prefetch wants it.
      await using lease = await cache.acquire(step.tensors, { stream: pass.stream, signal });
      const next = streamed[(streamed.indexOf(step) + 1) % streamed.length];
      void cache.prefetch(next.tensors, context);
      pass.queue(step, (tensor) => lease.get(tensor));
    }
  }
}
