import {
  type Context,
  type DeviceSlice,
  f32,
  i32,
  type PinnedArray,
  roundUp,
  type Stream,
  u32,
} from '@warpline/cuda-core';
import { type Batch, type BatchLimits, RESULT_ENTRIES } from './batch';
import type { Own } from './kernels';
import { type Queue } from './products';
import type { SampledToken } from './request';
import type { Workspace } from './workspace';

/** Marks a token's count, as in kernels/sample.cu. */
const IN_PROMPT = 2 ** 31;

/** The logits of a step, and the choice of tokens from them. */
export class Sampler {
  readonly logits: DeviceSlice<'f32'>;
  readonly #adjusted: DeviceSlice<'f32'>;
  readonly #counts: DeviceSlice<'u32'>;
  /** The kernel writes here across the bus, so a token needs no copy to reach the host. */
  readonly #results: PinnedArray<'i32'>;
  readonly #stride: number;

  constructor(
    context: Context,
    private readonly limits: BatchLimits,
    own: Own,
    results = own(Sampler.resultsFor(context, limits)),
  ) {
    this.#stride = roundUp(limits.vocabulary, 4);
    const length = limits.maxBatch * this.#stride;
    this.logits = own(context.alloc(f32, length));
    this.#adjusted = own(context.alloc(f32, length));
    this.#counts = own(context.alloc(u32, length));
    this.#results = results;
  }

  /** Pinned memory outlives a sampler, since freeing it waits for an idle device. */
  static resultsFor(context: Context, { maxBatch }: BatchLimits): PinnedArray<'i32'> {
    return context.allocPinned(i32, 2 * maxBatch * RESULT_ENTRIES * 2);
  }

  /** Tells the device which tokens each newly admitted sequence has, if it has penalties. */
  async admit({ step }: Batch, stream: Stream): Promise<void> {
    for (const { admitted, slot, request: job } of step) {
      if (!admitted || !job.request) continue;
      const { prompt, repetitionPenalty = 1, frequencyPenalty, presencePenalty } = job.request;
      if (repetitionPenalty === 1 && !frequencyPenalty && !presencePenalty) continue;
      const counts = new Uint32Array(this.#stride);
      job.tokens.forEach((token, i) =>
        i < prompt.length ? (counts[token] = IN_PROMPT) : counts[token]++,
      );
      await this.#counts
        .slice(slot * this.#stride, (slot + 1) * this.#stride)
        .upload(counts, { stream });
    }
  }

  queue({ kernels, order }: Queue, batch: Batch, { description, latest }: Workspace): void {
    const { vocabulary } = this.limits;
    const block = Math.min(1024, Math.max(32, 2 ** Math.ceil(Math.log2(vocabulary / 16))));
    kernels
      .sample()
      .launch(
        { grid: batch.outputs, block, ...order },
        this.logits,
        this.#adjusted,
        this.#counts,
        vocabulary,
        this.#stride,
        description,
        description.slice(batch.choicesAt),
        latest,
        this.#results,
      );
  }

  /** Waits for a queued step, and gives each output in turn: a token, or with no request its logits. */
  async collect({ step, turn }: Batch, stream: Stream): Promise<(SampledToken | Float32Array)[]> {
    const requests = step.flatMap(({ request: job, outputs }) =>
      Array.from({ length: outputs }, () => job.request),
    );
    const row = (i: number) =>
      this.logits.slice(i * this.#stride, i * this.#stride + this.limits.vocabulary);
    const downloads = requests.map((request, i) =>
      request ? undefined : row(i).download({ stream }),
    );
    const [, ...logits] = await Promise.all([stream.fence(), ...downloads]);

    const words = this.#results.view;
    const floats = new Float32Array(words.buffer, words.byteOffset, words.length);
    const scored = (entry: number) => ({ token: words[2 * entry], logprob: floats[2 * entry + 1] });
    return requests.map((request, i) => {
      if (!request) return logits[i] as Float32Array;
      const first = (turn * this.limits.maxBatch + i) * RESULT_ENTRIES;
      if (request.logprobs === undefined) return { token: words[2 * first] };
      const alternatives = Array.from({ length: request.logprobs }, (_, place) =>
        scored(first + 1 + place),
      );
      return { ...scored(first), alternatives: alternatives.filter(({ token }) => token >= 0) };
    });
  }
}
