import type { DeviceSlice, Stream } from '@warpline/cuda-core';
import {
  CapacityError,
  type Lease,
  type LoadProgress,
  ModelCache,
  paddedBytes,
  type Tensor,
} from '@warpline/model-cache';
import type { Mixture } from '../model/spec';
import { ExpertTable } from './expert-table';
import type { ExpertTally } from './expert-tally';
import { layersOf, type Part } from './parts';
import type { Pass } from './pass';
import { planWeights, type WeightPlan } from './weight-plan';
import { Holdings } from './working-memory';

/** Where a model's weights come from. */
export interface Sources {
  readonly cache: ModelCache;
  /** The cache whose host tier is the home of experts that do not fit. */
  readonly home: ModelCache;
}

const bytesOf = (tensors: readonly Tensor[]) => tensors.reduce((sum, { bytes }) => sum + bytes, 0);

/**
 * The weights of one device's parts. What is resident is leased while the model runs. Experts that are
 * not lie in pinned memory, where kernels fetch them unaided. All else streams, a layer at a time.
 */
export class Weights {
  readonly plan: WeightPlan;
  /** What {@link hold} brings to the device or the host. */
  readonly bytes: number;
  /** It is there from {@link hold} until {@link letGo}. */
  experts!: ExpertTable;
  readonly #memory = new Map<Tensor, DeviceSlice<'u8'>>();
  readonly #held = new Holdings();
  #lease: Lease | undefined;
  /** It has a budget of its own, within the model's reservation, so a step never waits for another model. */
  #passage: ModelCache | undefined;

  constructor(
    private readonly sources: Sources,
    private readonly stream: Stream,
    private readonly parts: readonly Part[],
    budget: number,
    private readonly tally: ExpertTally,
  ) {
    this.plan = planWeights(parts, budget, stream.context.device.ordinal);
    this.bytes = bytesOf(this.plan.resident) + bytesOf(this.plan.cached);
  }

  /** Whether steps must go through {@link streamThrough}. */
  get isStreaming(): boolean {
    return this.#passage !== undefined;
  }

  /** Leases the weights, loading those that were evicted, or else holds nothing. */
  async hold(signal: AbortSignal, onProgress: (bytesDone: number) => void): Promise<void> {
    const { sources, stream, plan } = this;
    const { own } = this.#held;
    const after = (before: number) => ({
      ...{ signal, stream, label: 'a model' },
      onProgress: ({ bytesDone }: LoadProgress) => onProgress(before + bytesDone),
    });
    try {
      const lease = (this.#lease = own(await sources.cache.acquire(plan.resident, after(0))));
      let pinned: Lease | undefined;
      if (plan.cached.length > 0 && plan.streamed.size === 0) {
        try {
          pinned = own(await sources.home.hold(plan.cached, after(bytesOf(plan.resident))));
        } catch (error) {
          if (!(error instanceof CapacityError)) throw error;
        }
      }
      if (plan.spareBytes > 0 && !pinned) {
        const budget = plan.spareBytes;
        this.#passage = own(new ModelCache(sources.cache.model, stream.context, { budget }));
        onProgress(this.bytes);
      }

      const mixtures = layersOf(this.parts).flatMap(({ mixture }) => mixture ?? []);
      const slots = pinned && { bytes: plan.spareBytes, tally: this.tally.onDevice };
      this.experts = new ExpertTable(stream, mixtures, own, slots);
      if (this.#passage) return;
      const addressOf = (matrix: Tensor) => (pinned ?? lease).get(matrix).address;
      await Promise.all(mixtures.map((mixture) => this.experts.point(mixture, addressOf)));
    } catch (error) {
      await this.letGo();
      throw error;
    }
  }

  /** Makes them evictable, once no queued work or graph uses them. */
  async letGo(): Promise<void> {
    this.#lease = this.#passage = undefined;
    this.#memory.clear();
    await this.#held[Symbol.asyncDispose]();
  }

  /** The memory of a resident tensor, or of one whose part is being streamed. */
  readonly memoryOf = (tensor: Tensor): DeviceSlice<'u8'> => {
    const memory = this.#memory.get(tensor) ?? (this.#lease as Lease).get(tensor);
    this.#memory.set(tensor, memory);
    return memory;
  };

  /** Runs each part in turn. A streamed one is leased for that, and the next loads meanwhile. */
  async streamThrough(pass: Pass): Promise<void> {
    const passage = this.#passage as ModelCache;
    const { streamed } = this.plan;
    const order = [...streamed.values()];
    for (const part of this.parts) {
      const matrices = streamed.get(part);
      // Awaiting the lease's end makes its room free by the time that the next prefetch wants it.
      await using lease = matrices && (await passage.acquire(matrices, { stream: this.stream }));
      if (matrices && lease) {
        void passage.prefetch(order[(order.indexOf(matrices) + 1) % order.length]);
        for (const tensor of matrices) this.#memory.set(tensor, lease.get(tensor));
      }
      const { work } = part;
      if (typeof work === 'object' && work.mixture) {
        pass.begin(work);
        using _ = await this.#fetch(passage, work.mixture, await pass.chosen(work.mixture));
        pass.finish(work);
      } else {
        pass.run(part);
      }
    }
  }

  /** Leases the experts that a step has chosen, and shows them to the kernels. */
  async #fetch(passage: ModelCache, mixture: Mixture, chosen: Set<number>): Promise<Lease> {
    const experts = [...chosen].map((expert) => mixture.experts[expert]);
    for (const expert of experts) {
      const isHit = expert.every(({ offset, bytes }) => passage.locate(offset, bytes));
      this.tally.count(isHit ? 0 : paddedBytes(expert));
    }
    const lease = await passage.acquire(experts.flat(), { stream: this.stream });
    try {
      await this.experts.point(mixture, (matrix, expert) =>
        chosen.has(expert) ? lease.get(matrix).address : 0n,
      );
      return lease;
    } catch (error) {
      lease.dispose();
      throw error;
    }
  }
}
