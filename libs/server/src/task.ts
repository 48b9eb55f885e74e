import type { Chunk, GenerateOptions } from '@warpline/llm';
import type { LanguageModel } from './models';
import type { Common } from './parameters';

/** One answer to a request, and how the protocol writes it. */
export interface Choice {
  readonly promptTokens: readonly number[];
  readonly chunks: AsyncIterable<Chunk>;
  /** Takes the next chunk, and gives what to stream for it. */
  push(chunk: Chunk): object[];
  /** The whole answer, once every chunk has been pushed. */
  whole(): object;
}

/** A request that has been checked as far as it can be without its model. */
export interface Task {
  readonly body: Common;
  /** The start of its id, and its `object` when whole and when streamed. */
  readonly kind: { readonly id: string; readonly whole: string; readonly streamed: string };
  /** The length of its longest prompt's text. */
  readonly characters: number;
  /** The JSON Schema that the masks enforce, as text. */
  readonly schema?: string;
  /** Makes its answers: `n` for each prompt. `more` gives each its signal and its mask. */
  start(model: LanguageModel, signal: AbortSignal, more: () => GenerateOptions): Promise<Choice[]>;
}

/** JSON has no infinity, and the protocol writes this for a token that cannot come. */
export const finite = (logprob = 0) => Math.max(logprob, -9999);

/** The protocol's text for a token. One with no text of its own goes by its name. */
export function textOf({ tokenizer }: LanguageModel, token: number): string {
  return Buffer.from(tokenizer.bytesOf(token)).toString() || tokenizer.nameOf(token);
}
