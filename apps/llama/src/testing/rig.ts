import { openCuda } from '@warpline/cuda-core';
import { openModel } from '@warpline/model-cache';
import { openGroup } from '@warpline/multigpu';
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Llama } from '../llama';
import { Sequence } from '../sequence';

const MODELS = process.env.WARPLINE_MODELS ?? resolve(__dirname, '../../../../../shared/models');

export const backend = process.env.WARPLINE_TEST_BACKEND === 'cuda' ? 'cuda' : 'sim';
export const STORIES = join(MODELS, 'stories260K.gguf');
export const QUANTISED = join(MODELS, 'stories260K-Q4_0.gguf');
export const SPLIT = join(MODELS, 'stories260K-Q4_0-split-00001-of-00004.gguf');

/** What llama.cpp makes of {@link STORIES}. */
export const greedy = () =>
  JSON.parse(readFileSync(join(MODELS, 'stories260K.greedy.json'), 'utf8'));

/** Runs a suite on the public model files, or skips it and says why. */
export function describeWithModels(title: string, suite: () => void): void {
  if (existsSync(STORIES)) describe(title, suite);
  else it.skip(`${title}: no model files in ${MODELS}; set WARPLINE_MODELS`, () => undefined);
}

const owned: any[] = [];
afterEach(async () => {
  for (const resource of owned.splice(0).reverse()) {
    await (resource[Symbol.asyncDispose] ?? resource[Symbol.dispose]).call(resource);
  }
});

/** Disposes something when the test ends. */
export function own<T extends AsyncDisposable | Disposable>(resource: T): T {
  owned.push(resource);
  return resource;
}

/** Loads a model on the backend under test. `[0, 0]` stands in for two devices. */
export async function load(source: string | Uint8Array, { devices = [0], budget = Infinity } = {}) {
  const model = own(await openModel(source));
  const group = own(await openGroup(openCuda({ backend }), { devices }));
  return own(await Llama.load(model, group, budget));
}

export async function textOf(pieces: AsyncIterable<string>): Promise<string> {
  let text = '';
  for await (const piece of pieces) text += piece;
  return text;
}

/** The logits after each of the tokens. */
export async function logitsOf(llama: Llama, tokens: number[]): Promise<number[][]> {
  using sequence = new Sequence(llama, tokens.length);
  const logits: number[][] = [];
  for (const token of tokens) logits.push([...(await sequence.append(token))]);
  return logits;
}

/** The largest difference between two lists of the same length. A NaN in either gives NaN. */
export function distance(actual: number[], expected: number[]): number {
  expect(actual).toHaveLength(expected.length);
  return actual.reduce((most, value, i) => Math.max(most, Math.abs(value - expected[i])), 0);
}
