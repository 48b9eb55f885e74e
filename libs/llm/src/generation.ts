import { StateError } from '@warpline/cuda-core';
import type { SampledToken, ScoredToken } from './engine/request';
import type { TextStream } from './text/text-stream';
import type { Tokenizer } from './text/tokenizer';

/** Why a generation ended: an end token or a stop string, or else `maxTokens` or the context. */
export type Finish = 'stop' | 'length';

/** One generated token. */
export interface Chunk {
  /** The text that it completes. It may be empty, and never has part of a character or a stop string. */
  readonly text: string;
  /** Its id. */
  readonly token: number;
  /** With the `logprobs` option, the natural logarithm of its probability under the model. */
  readonly logprob?: number;
  /** With the `logprobs` option, the likeliest tokens at its place, best first. */
  readonly alternatives?: readonly ScoredToken[];
  /** On the last chunk, why it is the last. */
  readonly finish?: Finish;
}

/** A whole generation. */
export interface Completion {
  /** All of its text. */
  readonly text: string;
  /** All of its tokens, with the one that ended it. */
  readonly tokens: number[];
  /** Why it ended. */
  readonly finish: Finish;
}

/**
 * A request to a model. Loop over it, or call {@link Generation.result}, once. It starts then, and
 * leaving the loop aborts it.
 */
export class Generation implements AsyncIterable<Chunk> {
  /** The prompt, as the model sees it. */
  readonly promptTokens: readonly number[];
  #chunks: AsyncIterator<Chunk> | undefined;

  /** @internal */
  constructor(promptTokens: readonly number[], chunks: AsyncIterator<Chunk>) {
    this.promptTokens = promptTokens;
    this.#chunks = chunks;
  }

  /** The tokens as they come. */
  [Symbol.asyncIterator](): AsyncIterator<Chunk> {
    const chunks = this.#chunks;
    if (!chunks) throw new StateError('INVALID_STATE', 'A generation can be read only once');
    this.#chunks = undefined;
    return chunks;
  }

  /** Runs it to its end. */
  async result(): Promise<Completion> {
    const completion = { text: '', tokens: [] as number[], finish: 'length' as Finish };
    for await (const { text, token, finish = 'length' } of this) {
      completion.text += text;
      completion.tokens.push(token);
      completion.finish = finish;
    }
    return completion;
  }
}

/** Adds text to the engine's tokens, and ends them at a stop string. */
export async function* withText(
  events: AsyncIterable<SampledToken>,
  tokenizer: Tokenizer,
  stream: TextStream,
): AsyncGenerator<Chunk> {
  let last: Chunk | undefined;
  for await (const event of events) {
    const bytes = event.finish === 'stop' ? new Uint8Array() : tokenizer.bytesOf(event.token);
    const text = stream.push(bytes, event.finish !== undefined);
    if (stream.stopped) {
      last = { ...event, text, finish: 'stop' };
      break;
    }
    yield { ...event, text };
  }
  // After the loop, so that the engine has stopped however long the reader takes.
  if (last) yield last;
}
