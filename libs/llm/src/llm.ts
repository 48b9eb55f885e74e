import { invalidArgument } from '@warpline/cuda-core';
import { randomInt } from 'node:crypto';
import type { Engine, EngineStats } from './engine/engine';
import { MAX_ALTERNATIVES } from './engine/request';
import { LlmError } from './errors';
import { Generation, withText } from './generation';
import type { ModelSpec } from './model/spec';
import { checkOptions, type Rules, TEMPLATE_RULES, whole } from './options';
import { type Sampling, SAMPLING_RULES } from './sampling';
import type { ChatMessage, TemplateOptions } from './text/messages';
import { TextStream } from './text/text-stream';
import type { Tokenizer } from './text/tokenizer';

/** Options of {@link Llm.generate}. */
export interface GenerateOptions extends Sampling {
  /** The most tokens to generate. The end of the context is always a limit, and the default. */
  readonly maxTokens?: number;
  /** Ends the text before the first of these: up to 64 strings of up to 256 characters. */
  readonly stop?: string | readonly string[];
  /** The tokens that end the text, in place of {@link Tokenizer.endTokens}. */
  readonly stopTokens?: readonly number[];
  /** Makes the sampling repeatable. The default is random. */
  readonly seed?: number;
  /** Reports each token's log-probability, and so many of the likeliest tokens, from 0 to 20. */
  readonly logprobs?: number;
  /**
   * Says which tokens may come next, given those generated so far: bit `t % 32` of word `t >> 5`
   * allows token `t`. It is how a grammar is enforced. Other requests go on while it is awaited.
   */
  readonly mask?: (generated: readonly number[]) => Uint32Array | Promise<Uint32Array>;
  /** Aborts the generation, and frees its memory. */
  readonly signal?: AbortSignal;
}

/** Options of {@link Llm.chat}. */
export interface ChatOptions extends GenerateOptions, TemplateOptions {}

/** Options of {@link Llm.logits}. */
export interface LogitsOptions {
  /** The first position whose logits are wanted. The default is the last. */
  readonly from?: number;
  /** Aborts the work. */
  readonly signal?: AbortSignal;
}

const isStop = (stop: unknown) =>
  typeof stop === 'string' && stop.length > 0 && stop.length <= 256 && !/\p{Cs}/u.test(stop);

const RULES: Rules = {
  ...SAMPLING_RULES,
  maxTokens: whole(0),
  stop: [
    'up to 64 strings of 1 to 256 characters',
    (stop: unknown) => [stop].flat().length <= 64 && [stop].flat().every(isStop),
  ],
  stopTokens: 'list',
  seed: whole(0),
  logprobs: whole(0, MAX_ALTERNATIVES),
  mask: 'function',
  signal: 'signal',
};

/** @internal */
export interface LlmParts {
  readonly spec: ModelSpec;
  readonly tokenizer: Tokenizer;
  readonly sampling: Sampling & { temperature: number };
  readonly engine: Engine;
  /** Frees the engine, and whatever was opened for it. */
  close(): Promise<void>;
}

/**
 * A language model on one or more GPUs. Requests that overlap run together, as one batch. Make one
 * with {@link loadLlm}.
 */
export class Llm implements AsyncDisposable {
  /** The architecture's name in the model's files. */
  readonly architecture: string;
  /** The most tokens in a prompt and its answer: the model's limit, or what the KV cache can hold. */
  readonly contextLength: number;
  /** The number of logits at each position. It may differ a little from the tokenizer's size. */
  readonly vocabulary: number;
  /** The model's tokenizer and chat template. */
  readonly tokenizer: Tokenizer;
  /** The sampling settings of a request that gives none. */
  readonly sampling: Sampling;
  readonly #parts: LlmParts;

  /** @internal */
  constructor(parts: LlmParts) {
    this.#parts = parts;
    this.architecture = parts.spec.architecture;
    this.contextLength = parts.engine.contextLength;
    this.vocabulary = parts.spec.vocabulary;
    this.tokenizer = parts.tokenizer;
    this.sampling = parts.sampling;
  }

  /** What the engine is doing, and has done. */
  get stats(): EngineStats {
    return this.#parts.engine.stats;
  }

  /** The tokens of a prompt, as {@link Llm.generate} makes them: with the model's start token. */
  tokenize(prompt: string): number[] {
    return this.tokenizer.encode(prompt, { start: true });
  }

  /**
   * Continues a text, or a list of tokens.
   *
   * @throws {@link LlmError} `CONTEXT_EXCEEDED` when the prompt leaves no room for a token.
   * @example
   * ```ts
   * const { text } = await llm.generate('Once upon a time', { maxTokens: 100 }).result();
   * ```
   */
  generate(prompt: string | readonly number[], options: GenerateOptions = {}): Generation {
    checkOptions(options, RULES);
    return this.#start(this.#tokensOf(prompt, 1), options, prompt === '');
  }

  /**
   * Writes the assistant's next message, by the model's chat template.
   *
   * @example
   * ```ts
   * for await (const { text } of llm.chat([{ role: 'user', content: 'Hello' }])) {
   *   process.stdout.write(text);
   * }
   * ```
   */
  chat(messages: readonly ChatMessage[], options: ChatOptions = {}): Generation {
    checkOptions(options, { ...RULES, ...TEMPLATE_RULES });
    const { tools, variables, ...rest } = options;
    const prompt = this.tokenizer.encodeChat(messages, { tools, variables });
    return this.#start(this.#tokensOf(prompt, 1), rest, true);
  }

  /**
   * The logits that follow a prompt: `vocabulary` of them. With `from`, there is such a row for
   * each position from that one on.
   */
  async logits(
    prompt: string | readonly number[],
    options: LogitsOptions = {},
  ): Promise<Float32Array> {
    const tokens = this.#tokensOf(prompt, 0);
    checkOptions(options, { from: whole(0, tokens.length - 1), signal: 'signal' });
    return this.#parts.engine.logits(tokens, options);
  }

  /** Fails the requests that are under way, and frees the model's memory. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#parts.close();
  }

  #tokensOf(prompt: string | readonly number[], room: number): number[] {
    if (typeof prompt !== 'string' && !Array.isArray(prompt)) {
      throw invalidArgument('The prompt', 'a string or a list of tokens', prompt);
    }
    const tokens = typeof prompt === 'string' ? this.tokenize(prompt) : [...prompt];
    if (tokens.length === 0) throw invalidArgument('The prompt', 'at least one token', prompt);
    const [value, limit] = [tokens.length, this.contextLength];
    if (value + room > limit) {
      const message = `The prompt has ${value} tokens, and the context holds ${limit}${room ? ', the answer included' : ''}`;
      throw new LlmError('CONTEXT_EXCEEDED', message, { value, limit });
    }
    return this.#checked(tokens, 'A token of the prompt');
  }

  #checked(tokens: number[], name: string): number[] {
    const [expected, passes] = whole(0, this.vocabulary - 1);
    for (const token of tokens)
      if (!passes(token as never)) throw invalidArgument(name, expected, token);
    return tokens;
  }

  #start(prompt: number[], options: GenerateOptions, startsText: boolean): Generation {
    const { engine, tokenizer, sampling } = this.#parts;
    const given: GenerateOptions = Object.fromEntries(
      Object.entries(options).filter(([, value]) => value !== undefined),
    );
    const { stop = [], stopTokens, maxTokens = Infinity, mask, ...rest } = given;
    const request = {
      ...sampling,
      seed: randomInt(2 ** 47),
      ...rest,
      prompt,
      maxTokens: Math.min(maxTokens, this.contextLength - prompt.length),
      stopTokens: stopTokens ? this.#checked([...stopTokens], 'A stop token') : tokenizer.endTokens,
      mask:
        mask && (async (generated: readonly number[]) => this.#checkedMask(await mask(generated))),
    };
    const stream = new TextStream([stop].flat(), startsText && tokenizer.addsSpace);
    return new Generation([...prompt], withText(engine.generate(request), tokenizer, stream));
  }

  #checkedMask(bits: Uint32Array): Uint32Array {
    const words = Math.ceil(this.vocabulary / 32);
    if (bits?.BYTES_PER_ELEMENT === 4 && bits.length === words && bits.some(Boolean)) return bits;
    throw invalidArgument(
      "The mask's result",
      `a Uint32Array of ${words} words that allows a token`,
      bits,
    );
  }
}
