import { ArgumentError, LimitError } from '@warpline/cuda-core';
import { type Model, ModelCache } from '@warpline/model-cache';
import type { Group, GroupModule } from '@warpline/multigpu';
import { type Config, readConfig, readSteps } from './architecture';
import { llamaModule } from './kernels/generated';
import { Sequence, type SequenceOptions } from './sequence';
import { loadStages, type Stage } from './stage';
import { Tokenizer } from './tokenizer';

/** The most of a device's free memory that weights may take. The rest is for the sequences. */
const WEIGHT_SHARE = 0.85;

/** A llama model on a group of devices. It owns neither the model nor the group. */
export class Llama implements Disposable {
  private constructor(
    readonly config: Config,
    readonly tokenizer: Tokenizer,
    readonly group: Group,
    readonly cache: ModelCache,
    readonly stages: readonly Stage[],
    private readonly module: GroupModule,
  ) {}

  /** Checks the model and loads it. `budget` limits the bytes of weights on each device. */
  static async load(model: Model, group: Group, budget = Infinity): Promise<Llama> {
    const config = readConfig(model.metadata);
    const tokenizer = new Tokenizer(model.metadata);
    const steps = readSteps(model, config);

    const budgets = group.contexts.map((context) =>
      Math.min(budget, context.memoryInfo().free * WEIGHT_SHARE),
    );
    const cache = new ModelCache(model, group.contexts, { budget: budgets });
    const module = group.loadModule(llamaModule.ptx);
    try {
      const stages = await loadStages(cache, module, steps, budgets);
      return new Llama(config, tokenizer, group, cache, stages, module);
    } catch (error) {
      cache.dispose();
      module.dispose();
      throw error;
    }
  }

  /** Yields the text of up to `count` tokens that follow the prompt, each the likeliest. */
  async *generate(
    prompt: string,
    count: number,
    options?: SequenceOptions,
  ): AsyncGenerator<string> {
    const {
      tokenizer,
      config: { contextLength },
    } = this;
    const unread = tokenizer.encode(prompt);
    const length = unread.length + count;
    if (unread.length === 0) {
      throw new ArgumentError('INVALID_ARGUMENT', 'This model needs a prompt', prompt);
    }
    if (length > contextLength) {
      const message = `The prompt and its continuation are ${length} tokens, and the model's limit is ${contextLength}`;
      throw new LimitError(message, length, contextLength);
    }

    using sequence = new Sequence(this, length, options);
    for (const token of unread.slice(0, -1)) await sequence.append(token);
    // A token may hold part of a character.
    const decoder = new TextDecoder();
    let token = unread[unread.length - 1];
    for (let i = 0; i < count; i++) {
      token = likeliest(await sequence.append(token));
      if (token === tokenizer.end) return;
      const text = decoder.decode(tokenizer.bytes[token], { stream: true });
      yield i === 0 && !prompt && tokenizer.addsSpace ? text.replace(/^ /, '') : text;
    }
  }

  /** It does not wait for the memory, which the graph of an unfinished text would still hold. */
  [Symbol.dispose](): void {
    this.cache.dispose();
    this.module.dispose();
  }
}

function likeliest(logits: Float32Array): number {
  let best = 0;
  for (let token = 1; token < logits.length; token++)
    if (logits[token] > logits[best]) best = token;
  return best;
}
