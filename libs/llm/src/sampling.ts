import type { Model } from '@warpline/model-cache';
import { folderOf } from './model/describe';
import { Settings } from './model/settings';
import { between, type Rule, whole } from './options';

/**
 * How each token is chosen: by the penalties, then the temperature, then the cuts in this order. The
 * defaults are the model's own, where its files give any.
 */
export interface Sampling {
  /** Divides the logits. 0 always takes the likeliest token. Otherwise the default is 0.7. */
  readonly temperature?: number;
  /** Keeps only so many of the likeliest tokens. 0 keeps all. */
  readonly topK?: number;
  /** Keeps the fewest tokens that have this much of the probability. 1 keeps all. */
  readonly topP?: number;
  /** Keeps the tokens that are at least this share as likely as the likeliest. 0 keeps all. */
  readonly minP?: number;
  /** Divides the positive logits of tokens in the prompt or the output, and multiplies the negative. 1 is off. */
  readonly repetitionPenalty?: number;
  /** Is taken from a token's logit for each time that it has been generated. */
  readonly frequencyPenalty?: number;
  /** Is taken from a token's logit if it has been generated. */
  readonly presencePenalty?: number;
}

/** What each setting may be. */
export const SAMPLING_RULES: Record<keyof Sampling, Rule> = {
  temperature: between(0, 100),
  topK: whole(0),
  topP: between(0, 1),
  minP: between(0, 1),
  repetitionPenalty: between(0.01, 100),
  frequencyPenalty: between(-100, 100),
  presencePenalty: between(-100, 100),
};

/** Each setting's key in GGUF and in generation_config.json. */
const KEYS = {
  temperature: ['temp', 'temperature'],
  topK: ['top_k', 'top_k'],
  topP: ['top_p', 'top_p'],
  minP: ['min_p', 'min_p'],
  repetitionPenalty: ['penalty_repeat', 'repetition_penalty'],
} as const;

/** Ways of choosing tokens that are not implemented, each with the value that turns it off. */
const UNIMPLEMENTED = {
  mirostat: 0,
  xtc_probability: 0,
  num_beams: 1,
  typical_p: 1,
  epsilon_cutoff: 0,
  eta_cutoff: 0,
  penalty_alpha: 0,
  no_repeat_ngram_size: 0,
  min_length: 0,
  min_new_tokens: 0,
  guidance_scale: 1,
  bad_words_ids: null,
  suppress_tokens: null,
  begin_suppress_tokens: null,
  sequence_bias: null,
  forced_bos_token_id: null,
  forced_eos_token_id: null,
  stop_strings: null,
  top_h: null,
  exponential_decay_length_penalty: null,
  encoder_repetition_penalty: 1,
  sequence: null,
};

/** The settings that a model's files recommend. */
export async function samplingOf(model: Model): Promise<Sampling & { temperature: number }> {
  const folder = folderOf(model);
  const file =
    folder === undefined
      ? Settings.ofGguf(model.metadata, 'general.sampling.')
      : ((await Settings.ofFile(folder, 'generation_config.json')) ?? new Settings(''));
  for (const [key, off] of Object.entries(UNIMPLEMENTED)) file.allow(key, off);

  const sampling: Record<string, number> & { temperature: number } = { temperature: 0.7 };
  for (const [name, keys] of Object.entries(KEYS)) {
    const key = keys[folder === undefined ? 0 : 1];
    // Some files turn top-k off with -1.
    if (!file.has(key) || file.get(key) === -1) continue;
    sampling[name] = file.checked(key, ...SAMPLING_RULES[name as keyof Sampling]);
  }
  // The penalty here looks at every token so far, which GGUF writes as -1.
  if ((sampling.repetitionPenalty ?? 1) !== 1) file.allow('penalty_last_n', -1);
  return file.get('do_sample') === false ? { ...sampling, temperature: 0 } : sampling;
}
