import { randomInt } from 'node:crypto';
import type { Context } from '@warpline/cuda-core';
import type { Llm } from '@warpline/llm';
import type { Model } from '@warpline/model-cache';
import { DECODED, type Job, type Work } from './works';

/** Every token is drawn as in a chat, and reaches JavaScript as text. */
const SAMPLING = { temperature: 0.8, topK: 40, topP: 0.95, minP: 0.05, stopTokens: [] };

/** A new prompt each time, so that no prefix is reused. */
const promptOf = (length: number) => Array.from({ length }, () => randomInt(259, 32_000));

/** Tokens a second. Decoding is timed from when every sequence has had its first token. */
export async function speedOf(llm: Llm, { timed, prompt, sequences }: Job): Promise<number> {
  const maxTokens = timed === 'prompt' ? 1 : DECODED + 1;
  const prompts = Array.from({ length: sequences }, () => promptOf(prompt));
  const start = performance.now();
  const arrivals = await Promise.all(
    prompts.map(async (tokens) => {
      const times: number[] = [];
      const chunks = llm.generate(tokens, { ...SAMPLING, maxTokens })[Symbol.asyncIterator]();
      while (!(await chunks.next()).done) times.push(performance.now());
      if (times.length !== maxTokens)
        throw new Error(`${times.length} tokens came, of ${maxTokens}`);
      return times;
    }),
  );
  const first = Math.max(...arrivals.map(([time]) => time));
  if (timed === 'prompt') return (1000 * prompt) / (first - start);
  const later = arrivals.flat().filter((time) => time > first);
  return (1000 * later.length) / (Math.max(...later) - first);
}

/** MiB of an otherwise idle device that are neither weights nor pages in use, the driver's included. */
export async function overheadOf(llm: Llm, model: Model, context: Context): Promise<number> {
  let most = 0;
  for await (const { finish } of llm.generate(promptOf(4096), { ...SAMPLING, maxTokens: 8 })) {
    const { total, free } = context.memoryInfo();
    if (!finish && llm.stats.running > 0)
      most = Math.max(most, total - free - model.bytes - llm.stats.cacheBytesInUse);
  }
  return most / 2 ** 20;
}

/** The per cent of the memory's nominal bandwidth that one token a second needs, for weights and keys. */
export function shareOfToken(
  model: Model,
  { device }: Context,
  { prompt, sequences }: Work,
): number {
  const isTied = !model.tensors.some(({ name }) => name === 'output.weight');
  const weights = model.tensors.filter(({ name }) => isTied || name !== 'token_embd.weight');
  const keysAndValues = model.select('blk.*.attn_{k,v}.weight').map(({ shape }) => 2 * shape[0]);
  const sum = (values: number[]) => values.reduce((a, b) => a + b);
  const bytes =
    sum(weights.map((tensor) => tensor.bytes)) / sequences +
    sum(keysAndValues) * (prompt + DECODED / 2);
  const bandwidth =
    (2000 * device.attribute('MEMORY_CLOCK_RATE') * device.attribute('GLOBAL_MEMORY_BUS_WIDTH')) /
    8;
  return (100 * bytes) / bandwidth;
}
