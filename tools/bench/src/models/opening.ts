import { gguf } from '@huggingface/gguf';
import { openModel } from '@warpline/model-cache';
import { equal } from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { Report } from '../report/report';
import { compare, timeBoth, type Trial } from './comparison';
import { writeGguf, writeSafetensors, writeSharded } from './generated-models';

const ROUNDS = 7;

setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc') as () => void;

/** So that no trial pays for the garbage of the one before. A second pass ends the first's sweeping. */
function collectGarbage(): void {
  gc();
  gc();
}

async function inScratchFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), 'warpline-bench-'));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function opening(path: string, tensors: number, tokens = 0): Trial {
  return async () => {
    using model = await openModel(path);
    return () => {
      equal(model.tensors.length, tensors);
      equal(model.metadata.strings('tokenizer.ggml.tokens', []).length, tokens);
    };
  };
}

/** Opens a GGUF with a large vocabulary, beside `@huggingface/gguf`, which always decodes it. */
export function measureVocabulary(report: Report): Promise<void> {
  const [tensors, tokens] = [300, 150_000];
  return inScratchFolder(async (folder) => {
    const path = writeGguf(folder, tensors, tokens);
    const peer: Trial = async () => {
      const { tensorInfos } = await gguf(path, { allowLocalFile: true });
      return () => equal(tensorInfos.length, tensors);
    };
    const times = await timeBoth(ROUNDS, [opening(path, tensors, tokens), peer], collectGarbage);
    const title = 'Open a GGUF with 150,000 tokens';
    compare(report, { title, beside: '@huggingface/gguf', unit: 'ms', bound: 0.2 }, times);
  });
}

/** Opens 500,000 tensors, beside 50,000, in each kind of model, on a clean heap and on a used one. */
export async function measureOpenScaling(report: Report): Promise<void> {
  const writers = {
    GGUF: (folder: string, tensors: number) => writeGguf(folder, tensors, 0),
    safetensors: writeSafetensors,
    sharded: writeSharded,
  };
  for (const [kind, write] of Object.entries(writers)) {
    const measure = async (folder: string) => {
      const [many, few] = [500_000, 50_000].map((count) => opening(write(folder, count), count));
      for (const beforeEach of [collectGarbage, undefined]) {
        const title = `Open 500,000 tensors, ${kind}${beforeEach ? '' : ', with garbage left'}`;
        const [ours, tenth] = await timeBoth(ROUNDS, [many, few], beforeEach);
        const row = { title, beside: '10 × 50,000 tensors:', unit: 'ms', bound: 1.5 };
        compare(report, row, [ours, tenth.map((time) => 10 * time)]);
      }
    };
    await inScratchFolder(measure);
  }
}
