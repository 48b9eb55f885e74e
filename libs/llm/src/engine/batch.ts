import type { DeviceArray } from '@warpline/cuda-core';
import { PAGE } from './pages';
import { type Job, MAX_ALTERNATIVES } from './request';
import type { Span } from './scheduler';

/** A page's memory on each stage. */
export type PageMemory = readonly { readonly array: DeviceArray; readonly address: bigint }[];

export type Step = readonly Span<Job, PageMemory>[];

/** Words in a `Token` and a `Choice` of the kernels, and entries in an output's results. */
const TOKEN_WORDS = 4;
const CHOICE_WORDS = 16;
export const RESULT_ENTRIES = 1 + MAX_ALTERNATIVES;

/** The largest step. */
export interface BatchLimits {
  readonly chunk: number;
  readonly maxBatch: number;
  readonly contextLength: number;
  readonly vocabulary: number;
}

/**
 * The description of a step that kernels read: tokens, choices, the tokens that give logits, tiles of
 * prompts, and then each sequence's pages and mask. The first four lie where their counts alone put
 * them, so one graph serves every step with the same counts.
 */
export class Batch {
  readonly tokens: number = 0;
  /** How many of the tokens, all at the start, are alone in their sequence. */
  readonly singles: number = 0;
  readonly outputs: number = 0;
  readonly tiles: number = 0;
  /** Where each part starts, in words. */
  readonly choicesAt: number;
  readonly chosenAt: number;
  readonly tilesAt: number;

  /** `turn` is the half of each double buffer that this step has. */
  constructor(
    readonly step: Step,
    private readonly tileTokens: number,
    readonly turn: number,
  ) {
    for (const { count, outputs } of step) {
      this.tokens += count;
      this.outputs += outputs;
      if (count === 1) this.singles++;
      else this.tiles += Math.ceil(count / tileTokens);
    }
    this.choicesAt = this.tokens * TOKEN_WORDS;
    this.tilesAt = this.choicesAt + this.outputs * CHOICE_WORDS;
    this.chosenAt = this.tilesAt + this.tiles * 2;
  }

  /** The most words that a description can have. */
  static capacity({ chunk, maxBatch, contextLength, vocabulary }: BatchLimits): number {
    const lists = 2 * Math.ceil(contextLength / PAGE) + Math.ceil(vocabulary / 32) + 1;
    return 4 * Math.ceil((chunk * (TOKEN_WORDS + 2) + maxBatch * (CHOICE_WORDS + 1 + lists)) / 4);
  }

  /** Writes the description for a stage, and gives its length. */
  write(words: Int32Array, stage: number, limits: BatchLimits): number {
    const floats = new Float32Array(words.buffer, words.byteOffset, words.length);
    const addresses = new BigUint64Array(words.buffer, words.byteOffset, words.length / 2);
    let [token, output, tile, end] = [0, 0, this.tilesAt, this.chosenAt + this.outputs];
    for (const { request: job, slot, pages, start, count, outputs } of this.step) {
      const pagesAt = (end += end % 2);
      for (let page = 0; page * PAGE < start + count; page++, end += 2) {
        addresses[end / 2] = pages[page].memory[stage].address;
      }
      for (let i = 0; count > 1 && i < count; i += this.tileTokens, tile += 2) {
        words.set([token + i, Math.min(this.tileTokens, count - i)], tile);
      }
      for (let position = start; position < start + count; position++) {
        words.set([job.tokens[position] ?? -1, position, slot, pagesAt], token++ * TOKEN_WORDS);
      }

      for (let i = outputs; i > 0; i--, output++) {
        words[this.chosenAt + output] = token - i;
        const at = this.choicesAt + output * CHOICE_WORDS;
        const { request, allowed } = job;
        words[at + 13] = request ? (this.turn * limits.maxBatch + output) * RESULT_ENTRIES : -1;
        if (!request) continue;
        const { seed, temperature, topK = 0, topP = 1, minP = 0, logprobs = -1 } = request;
        const { repetitionPenalty = 1, frequencyPenalty = 0, presencePenalty = 0 } = request;
        words.set([slot, start + count, seed, Math.floor(seed / 2 ** 32)], at);
        // Any colder is greedy in effect, and its inverse would overflow.
        floats[at + 4] = temperature < 1e-6 ? 0 : temperature;
        words[at + 5] = topK < limits.vocabulary ? topK : 0;
        floats.set([topP, minP, repetitionPenalty, frequencyPenalty, presencePenalty], at + 6);
        words.set([logprobs, allowed ? end : 0], at + 11);
        if (!allowed) continue;
        const maskWords = Math.ceil(limits.vocabulary / 32);
        words.fill(0, end, end + maskWords).set(allowed.subarray(0, maskWords), end);
        end += maskWords;
      }
    }
    return end;
  }
}
