import {
  type Context,
  type DeviceArray,
  DriverError,
  type DeviceSlice,
  f32,
  type Graph,
  i32,
  type PinnedArray,
  type Stream,
  u8,
} from '@warpline/cuda-core';
import type { ModelSpec, Rope } from '../model/spec';
import { hasTunedAttention } from './attention';
import { Batch, type BatchLimits } from './batch';
import { ExpertTally } from './expert-tally';
import { type Kernels, type Own, paddedHead } from './kernels';
import { PAGE } from './pages';
import { layersOf, type Part } from './parts';
import { Pass, type Setting } from './pass';
import { isTuned } from './products';
import { Sampler } from './sampler';
import { type Sources, Weights } from './weights';
import { Holdings, workingBytes, workingMemoryOf, type WorkingPlan } from './working-memory';

/** What all stages have in common. */
export interface Common extends Sources {
  readonly spec: ModelSpec;
  readonly limits: BatchLimits;
  readonly own: Own;
}

/** The bytes of a page that has so many layers. */
export const pageBytesOf = (spec: ModelSpec, layers: number) =>
  layers * spec.keyValueHeads * 2 * PAGE * paddedHead(spec) * Uint16Array.BYTES_PER_ELEMENT;

/** One device's run of a model's parts, with the memory and the graphs that they use. */
export class Stage {
  readonly stream: Stream;
  readonly weights: Weights;
  readonly tally: ExpertTally;
  /** The bytes of a page here. */
  readonly pageBytes: number;
  /** It is there from {@link Stage.open} until {@link Stage.close}. */
  setting!: Setting;
  readonly #plan: WorkingPlan;
  readonly #workingBytes: number;
  /** The working memory and the graphs. */
  readonly #working = new Holdings();
  /** The descriptions of two steps: one is written while the other may still be copied. */
  readonly #descriptions: PinnedArray<'i32'>[];
  readonly #results: PinnedArray<'i32'> | undefined;
  readonly #frequencies = new Map<Rope, DeviceSlice<'f32'>>();
  readonly #graphs = new Map<number, Graph>();

  constructor(
    readonly common: Common,
    readonly context: Context,
    private readonly kernels: Kernels,
    private readonly parts: readonly Part[],
    budget: number,
  ) {
    const { spec, limits, own } = common;
    const layers = layersOf(parts);
    this.pageBytes = pageBytesOf(spec, layers.length);
    this.stream = own(context.createStream());
    this.tally = new ExpertTally(this.stream, own);
    this.weights = new Weights(common, this.stream, parts, budget, this.tally);
    const samples = parts.at(-1)?.work === 'output';
    this.#plan = { context, kernels, spec, limits, samples };
    this.#workingBytes = workingBytes(this.#plan);
    this.#results = samples ? own(Sampler.resultsFor(context, limits)) : undefined;
    this.#descriptions = [0, 1].map(() => own(context.allocPinned(i32, Batch.capacity(limits))));
    for (const rope of new Set(layers.map((layer) => layer.rope))) {
      const frequencies = own(context.alloc(f32, rope.frequencies.length));
      frequencies.uploadSync(rope.frequencies, { stream: this.stream });
      this.#frequencies.set(rope, frequencies);
    }
  }

  /** Loads the modules that steps will want. A graph's capture cannot, and a load may wait for running kernels. */
  loadKernels(): void {
    const { kernels, spec, samples } = this.#plan;
    kernels.steps();
    if (samples) kernels.sample();
    if (hasTunedAttention(kernels, spec)) kernels.attention(paddedHead(spec));
    else kernels.portable();
    if (this.parts.some(({ experts }) => experts.length > 0)) kernels.experts();
    for (const matrix of this.parts.flatMap(({ work, matrices, experts }) =>
      work === 'embedding' ? [] : [...matrices, ...experts.slice(0, 3)],
    )) {
      if (isTuned(kernels, matrix)) kernels.products(matrix.dtype);
      else kernels.portable();
    }
  }

  /** What it takes of a budget with so many pages, beside its resident weights. */
  roomFor(pages: number): number {
    return this.#workingBytes + this.weights.plan.spareBytes + pages * this.pageBytes;
  }

  /** Allocates the working memory, or else nothing. */
  async open(): Promise<void> {
    try {
      const memory = workingMemoryOf(this.#plan, this.#working.own, this.#results);
      this.setting = { spec: this.common.spec, ...memory, frequencies: this.#frequencies };
    } catch (error) {
      await this.#working[Symbol.asyncDispose]();
      throw error;
    }
  }

  /** Frees the working memory and lets the weights go. The graphs go too, since they hold both. */
  async close(): Promise<void> {
    this.#graphs.clear();
    await Promise.all([this.#working[Symbol.asyncDispose](), this.weights.letGo()]);
  }

  /** Its memory may have just left another stream. Retaining it makes this one wait for that. */
  allocatePage(): DeviceArray {
    const page = this.context.alloc(u8, Math.max(this.pageBytes, 1), { stream: this.stream });
    this.stream.retain(page);
    return page;
  }

  /** Kernels reach a page by its address, so it is kept until the steps queued so far have run. */
  freePage(page: DeviceArray): void {
    try {
      this.stream.retain(page);
    } catch (error) {
      // After a sticky fault nothing runs, and the requests are being told of it.
      if (!(error instanceof DriverError && error.fatal)) throw error;
    }
    page.dispose();
  }

  /** Queues this device's share of a step, after taking the residual from the stage before. */
  async run(batch: Batch, index: number, previous?: Stage): Promise<void> {
    const { stream } = this;
    const { spec, workspace, sampler } = this.setting;
    const description = this.#descriptions[batch.turn];
    const words = batch.write(description.view, index, this.common.limits);
    workspace.description.slice(0, words).copyFrom(description.slice(0, words), { stream });
    await sampler?.admit(batch, stream);
    if (previous) {
      const residual = ({ setting }: Stage) =>
        setting.workspace.residual.slice(0, batch.tokens * spec.width);
      await residual(this).copyFromPeer(residual(previous), {
        stream,
        sourceStream: previous.stream,
      });
    }

    if (this.weights.isStreaming) return this.#runStreaming(batch);
    const isDecoding = batch.singles === batch.tokens && batch.outputs === batch.tokens;
    if (!isDecoding) return this.#runResident(batch);
    let graph = this.#graphs.get(batch.tokens);
    if (!graph) {
      graph = this.#working.own(stream.capture(() => this.#runResident(batch)));
      this.#graphs.set(batch.tokens, graph);
    }
    graph.replay();
  }

  #runResident(batch: Batch): void {
    const pass = this.#pass(batch, true);
    for (const part of this.parts) pass.run(part);
    if (!this.setting.sampler) pass.handOver();
    this.tally.collect();
  }

  async #runStreaming(batch: Batch): Promise<void> {
    // Kernels that start early would read weights that have yet to arrive.
    const pass = this.#pass(batch, false);
    await this.weights.streamThrough(pass);
    if (!this.setting.sampler) pass.handOver();
  }

  #pass(batch: Batch, programmatic: boolean): Pass {
    const { kernels, context, stream, weights } = this;
    const order = { stream, programmatic };
    const queue = { kernels, device: context.device, order, weights: weights.memoryOf };
    return new Pass(queue, this.setting, weights.experts, batch);
  }
}
