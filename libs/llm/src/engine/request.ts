import type { Sampling } from '../sampling';
import type { Demand } from './scheduler';

/** The most alternatives that can be reported with a token. */
export const MAX_ALTERNATIVES = 20;

/** Tokens to continue. The caller has checked it. */
export interface TokenRequest extends Sampling {
  readonly temperature: number;
  /** A safe integer. */
  readonly seed: number;
  /** How many alternatives to report. Without it there are no log-probabilities. */
  readonly logprobs?: number;
  readonly prompt: readonly number[];
  readonly maxTokens: number;
  readonly stopTokens?: readonly number[];
  readonly signal?: AbortSignal;
  /** Gives a bit for each token that may follow those generated so far. */
  readonly mask?: (generated: readonly number[]) => Uint32Array | Promise<Uint32Array>;
}

/** A token and the logarithm of its probability under the model, before sampling changed it. */
export interface ScoredToken {
  /** Its id. */
  readonly token: number;
  /** The natural logarithm. */
  readonly logprob: number;
}

/** One generated token. */
export interface SampledToken {
  readonly token: number;
  readonly logprob?: number;
  readonly alternatives?: ScoredToken[];
  /** Set on the last. With `stop`, the token is one of `stopTokens`. */
  finish?: 'stop' | 'length';
}

/** A request inside the engine. */
export interface Job extends Demand {
  readonly tokens: number[];
  /** Absent when only logits are wanted. */
  readonly request?: TokenRequest;
  /** The tokens that may come next. */
  allowed?: Uint32Array;
  /** Takes the result for each position in turn: a token, or with no request a row of logits. */
  take(result: SampledToken | Float32Array): void;
  fail(error: unknown): void;
}
