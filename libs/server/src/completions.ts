import type { Generation } from '@warpline/llm';
import { z } from 'zod';
import { type Limits, MAX_INLINE_CHARACTERS } from './limits';
import type { LanguageModel } from './models';
import { COMMON, lengthOf, only, optionsOf, parseBody } from './parameters';
import { type Choice, finite, type Task, textOf } from './task';

const tokens = z.array(z.int().min(0)).min(1);

const BODY = z.strictObject({
  ...COMMON,
  prompt: z.union(
    [
      z.string().transform((text) => [text]),
      tokens.transform((ids) => [ids]),
      z.array(z.string()).min(1),
      z.array(tokens).min(1),
    ],
    'expected a text, a list of tokens, or a list of either',
  ),
  logprobs: z.int().min(0).max(20).optional(),
  echo: only(false),
  best_of: only(1),
  suffix: only(''),
});

/** The protocol's default for this endpoint. */
const USUAL_TOKENS = 16;

/** A request to `/v1/completions`. */
export function completionTask(text: string, limits: Limits): Task {
  const body = parseBody(BODY, text);
  const { n, logprobs, max_tokens: tokens = Math.min(USUAL_TOKENS, limits.outputTokens) } = body;
  const prompts: (string | number[])[] = body.prompt;
  const choices = n * prompts.length;
  const maxTokens = lengthOf({ choices, logprobs, tokens, param: 'max_tokens' }, limits);
  return {
    body,
    kind: { id: 'cmpl', whole: 'text_completion', streamed: 'text_completion' },
    characters: Math.max(...prompts.map(({ length }) => length)),
    async start(model, signal, more) {
      const isLong = prompts.reduce((sum, { length }) => sum + length, 0) > MAX_INLINE_CHARACTERS;
      const ready = [...prompts];
      for (const [i, prompt] of prompts.entries()) {
        if (isLong && prompt && typeof prompt === 'string')
          ready[i] = await model.tokenizer.encodeAsync(prompt, { start: true, signal });
      }
      return ready.flatMap((prompt) => {
        let tokenized: string | readonly number[] = prompt;
        return Array.from({ length: n }, (_, i) => {
          const options = { ...optionsOf(body, i), maxTokens, logprobs, ...more() };
          const generation = model.generate(tokenized, options);
          tokenized &&= generation.promptTokens;
          return choiceOf(model, generation, logprobs !== undefined);
        });
      });
    },
  };
}

function choiceOf(model: LanguageModel, generation: Generation, isScored: boolean): Choice {
  const scores: { token: string; logprob: number; top: object; offset: number }[] = [];
  let [all, finished] = ['', null as string | null];
  const written = (text: string, some: typeof scores) => ({
    text,
    finish_reason: finished,
    logprobs: isScored
      ? {
          tokens: some.map(({ token }) => token),
          token_logprobs: some.map(({ logprob }) => logprob),
          top_logprobs: some.map(({ top }) => top),
          text_offset: some.map(({ offset }) => offset),
        }
      : null,
  });
  return {
    promptTokens: generation.promptTokens,
    chunks: generation,
    push({ text, token, logprob, alternatives = [], finish = null }) {
      if (isScored) {
        // Of tokens with the same text, the likeliest comes last and stays.
        const others = alternatives
          .toReversed()
          .map((t) => [textOf(model, t.token), finite(t.logprob)]);
        const top = Object.fromEntries(others);
        scores.push({
          token: textOf(model, token),
          logprob: finite(logprob),
          top,
          offset: all.length,
        });
      }
      all += text;
      finished = finish;
      return text || finish || isScored ? [written(text, scores.slice(-1))] : [];
    },
    whole: () => written(all, scores),
  };
}
