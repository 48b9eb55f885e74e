import {
  type Context,
  type DeviceArray,
  type DeviceSlice,
  f32,
  type Graph,
  i32,
  type PinnedArray,
  type Stream,
  u8,
} from '@warpline/cuda-core';
import { type ModelCache, planPlacement, type Tensor } from '@warpline/model-cache';
import { LlmError } from '../errors';
import type { ModelSpec, Rope } from '../model/spec';
import { hasTunedAttention, paddedHead } from './attention';
import type { Batch, BatchLimits } from './batch';
import { type Kernels, kernelsOf, type Own } from './kernels';
import { PAGE } from './pages';
import { layersOf, paddedBytes, type Part } from './parts';
import { Pass, type Setting } from './pass';
import { isTuned, type Queue } from './products';
import { Sampler } from './sampler';
import { workspaceOf } from './workspace';

/** Streaming needs room for the part that runs and the one that loads. */
const STREAMING_PARTS = 2;

/** What all stages have in common. */
export interface Common {
  readonly spec: ModelSpec;
  readonly cache: ModelCache;
  readonly limits: BatchLimits;
  readonly own: Own;
}

/** One device's run of a model's parts, with the memory and the graphs that they use. */
export class Stage {
  readonly stream: Stream;
  readonly setting: Setting;
  /** The bytes of a page here. */
  readonly pageBytes: number;
  /** The tensors that stay on the device. */
  readonly pinned: readonly Tensor[];
  /** The parts that pass through the cache at every step instead. */
  readonly streamed: readonly Part[];
  readonly #kernels: Kernels;
  /** The descriptions of two steps: one is written while the other may still be copied. */
  readonly #descriptions: PinnedArray<'i32'>[];
  readonly #frequencies = new Map<Rope, DeviceSlice<'f32'>>();
  readonly #resident = new Map<Tensor, DeviceSlice<'u8'>>();
  readonly #graphs = new Map<number, Graph>();

  constructor(
    private readonly common: Common,
    readonly context: Context,
    private readonly parts: readonly Part[],
    budget: number,
  ) {
    const { spec, limits, own } = common;
    const vectors = parts.flatMap((part) => part.vectors);
    const matrices = (chosen: readonly Part[]) => [
      ...new Set(chosen.flatMap((part) => part.matrices)),
    ];
    const room = budget - paddedBytes(vectors);
    const largest = Math.max(...parts.map(({ bytes }) => bytes));
    if (largest > room) {
      const message = `Weights may take ${budget} bytes of device ${context.device.ordinal}, and this model needs ${budget - room + largest} at a time`;
      throw new LlmError('NO_MEMORY', message);
    }
    // A cyclic pass evicts each part before it is wanted again, so only pins save any reading.
    const pinRoom = Math.max(room - STREAMING_PARTS * largest, 0);
    this.streamed =
      paddedBytes(matrices(parts)) <= room ? [] : planPlacement(parts, [pinRoom]).unplaced;
    this.pinned = [...vectors, ...matrices(parts.filter((part) => !this.streamed.includes(part)))];

    const layers = layersOf(parts);
    this.pageBytes =
      layers.length *
      spec.keyValueHeads *
      2 *
      PAGE *
      paddedHead(spec) *
      Uint16Array.BYTES_PER_ELEMENT;
    this.stream = own(context.createStream());
    this.#kernels = kernelsOf(context, own);
    const workspace = workspaceOf(context, this.#kernels, spec, limits, own);
    const sampler = parts.at(-1)?.work === 'output' ? new Sampler(context, limits, own) : undefined;
    this.setting = { spec, workspace, sampler, frequencies: this.#frequencies };
    this.#descriptions = [0, 1].map(() =>
      own(context.allocPinned(i32, workspace.description.length)),
    );
    for (const rope of new Set(layers.map((layer) => layer.rope))) {
      const frequencies = own(context.alloc(f32, rope.frequencies.length));
      frequencies.uploadSync(rope.frequencies, { stream: this.stream });
      this.#frequencies.set(rope, frequencies);
    }
  }

  /** Loads the modules that steps will want. A graph's capture cannot, and a load may wait for running kernels. */
  loadKernels(): void {
    const kernels = this.#kernels;
    const { spec, sampler } = this.setting;
    kernels.steps();
    if (sampler) kernels.sample();
    if (hasTunedAttention(kernels, spec)) kernels.attention(paddedHead(spec));
    else kernels.portable();
    for (const matrix of this.parts.flatMap(({ work, matrices }) =>
      work === 'embedding' ? [] : matrices,
    )) {
      if (isTuned(kernels, matrix)) kernels.products(matrix.dtype);
      else kernels.portable();
    }
  }

  /** Its memory may have just left another stream. Retaining it makes this one wait for that. */
  allocatePage(): DeviceArray {
    const page = this.context.alloc(u8, Math.max(this.pageBytes, 1), { stream: this.stream });
    this.stream.retain(page);
    return page;
  }

  /** Kernels reach a page by its address, so it is kept until the steps queued so far have run. */
  freePage(page: DeviceArray): void {
    this.stream.retain(page);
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

    if (this.streamed.length > 0) return this.#runStreaming(batch);
    const isDecoding = batch.singles === batch.tokens && batch.outputs === batch.tokens;
    if (!isDecoding) return this.#runResident(batch);
    let graph = this.#graphs.get(batch.tokens);
    if (!graph) {
      graph = this.common.own(stream.capture(() => this.#runResident(batch)));
      this.#graphs.set(batch.tokens, graph);
    }
    graph.replay();
  }

  #runResident(batch: Batch): void {
    const pass = this.#pass(batch, true, (tensor) => this.#pinnedMemory(tensor));
    for (const part of this.parts) pass.run(part);
    if (!this.setting.sampler) pass.handOver();
  }

  /** Leases one part at a time, and loads the next while it runs. */
  async #runStreaming(batch: Batch): Promise<void> {
    const { stream, streamed } = this;
    const { cache } = this.common;
    const leased = new Map<Tensor, DeviceSlice<'u8'>>();
    // Kernels that start early would read weights that have yet to arrive.
    const pass = this.#pass(
      batch,
      false,
      (tensor) => leased.get(tensor) ?? this.#pinnedMemory(tensor),
    );
    for (const part of this.parts) {
      // Awaiting the lease's end makes its room free by the time that the next prefetch wants it.
      await using lease = streamed.includes(part)
        ? await cache.acquire(part.matrices, { stream })
        : undefined;
      if (lease) {
        void cache.prefetch(
          streamed[(streamed.indexOf(part) + 1) % streamed.length].matrices,
          this.context,
        );
        for (const tensor of part.matrices) leased.set(tensor, lease.get(tensor));
      }
      pass.run(part);
      leased.clear();
    }
    if (!this.setting.sampler) pass.handOver();
  }

  #pass(batch: Batch, programmatic: boolean, weights: Queue['weights']): Pass {
    const order = { stream: this.stream, programmatic };
    return new Pass(
      { kernels: this.#kernels, device: this.context.device, order, weights },
      this.setting,
      batch,
    );
  }

  #pinnedMemory(tensor: Tensor): DeviceSlice<'u8'> {
    let memory = this.#resident.get(tensor);
    if (!memory)
      this.#resident.set(tensor, (memory = this.common.cache.get(tensor, { on: this.context })));
    return memory;
  }
}
