import { Context, openContext } from '@warpline/cuda-core';
import { MemoryBudget, type Model, openModel } from '@warpline/model-cache';
import { setImmediate } from 'node:timers/promises';
import { types } from 'node:util';
import { readKernels } from './engine/kernels';
import { openEngine } from './engine/open-engine';
import { Llm } from './llm';
import { describeModel } from './model/describe';
import { checkOptions, type Rules, whole } from './options';
import { samplingOf } from './sampling';
import { type ModelSource, tokenizerOf, type TokenizerOptions } from './text/load-tokenizer';

/** How far {@link loadLlm} has come. */
export interface LlmProgress {
  /** `download` comes first, for a model from the hub that is not yet in its cache. */
  readonly stage: 'download' | 'load';
  /** The bytes of this stage that are done. */
  readonly bytesDone: number;
  /** All the bytes of this stage. */
  readonly bytesTotal: number;
}

/** Options of {@link loadLlm}. */
export interface LoadLlmOptions extends TokenizerOptions {
  /**
   * Where to run. The layers are spread over several contexts. The default is device 0. Given a promise,
   * the model's header is read while the contexts open.
   */
  readonly on?: Context | readonly Context[] | Promise<Context | readonly Context[]>;
  /**
   * A `MemoryBudget` that it shares with other models, for its weights, KV cache and working memory. Or
   * the most bytes of weights on each device. Experts and layers that do not fit are fetched as steps need them.
   */
  readonly budget?: MemoryBudget | number;
  /** The most bytes of keys and values on each device. The default is what is free. */
  readonly cacheBytes?: number;
  /** The most requests that run at once, 64 by default. Others wait. */
  readonly maxBatch?: number;
  /** The most tokens of prompts in one step, 2,048 by default. */
  readonly chunk?: number;
  /** Called as the model is downloaded and loaded. */
  readonly onProgress?: (progress: LlmProgress) => void;
}

const areContexts = (on: unknown) =>
  [on].flat().length > 0 && [on].flat().every((context) => context instanceof Context);

const RULES: Rules = {
  on: ['a context, or a list of them', (on: unknown) => types.isPromise(on) || areContexts(on)],
  budget: [
    'a MemoryBudget, or a whole number from 1 up',
    (budget: never) => (budget as unknown) instanceof MemoryBudget || whole(1)[1](budget),
  ],
  cacheBytes: whole(1),
  maxBatch: whole(1, 256),
  chunk: whole(1, 8192),
  chatTemplate: 'string',
  onProgress: 'function',
  signal: 'signal',
};

/**
 * Loads a language model onto a GPU.
 *
 * @param source - The model. One that is already open stays yours to dispose, after the result.
 * @throws {@link LlmError} before any weight is loaded, when the model has something that is not
 *   implemented.
 * @example
 * ```ts
 * await using llm = await loadLlm('hf:Qwen/Qwen3-8B-GGUF:Q4_K_M');
 * ```
 */
export async function loadLlm(
  source: ModelSource | Model,
  options: LoadLlmOptions = {},
): Promise<Llm> {
  checkOptions(options, RULES);
  const { on, chatTemplate, onProgress, signal, ...limits } = options;
  const owned: AsyncDisposable[] = [];
  const own = <T extends AsyncDisposable>(resource: T) => (owned.unshift(resource), resource);
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= disposeAll(owned));
  const opening = Promise.resolve(on ?? openContext().then(own));
  const opened = Promise.allSettled([opening]);

  try {
    const model = isModel(source)
      ? source
      : own(
          await openModel(source, {
            signal,
            onProgress: ({ bytesDone, bytesTotal }) =>
              onProgress?.({ stage: 'download', bytesDone, bytesTotal }),
          }),
        );
    const spec = await describeModel(model);
    const tokenizer = await tokenizerOf(model, chatTemplate);
    const sampling = await samplingOf(model);
    readKernels(spec);

    // The vocabulary is indexed while the driver starts, or else while the first weights are on their way.
    const indexing = setImmediate().then(() => tokenizer.prepare());
    const indexed = Promise.allSettled([indexing]);
    const contexts = [await opening].flat();
    checkOptions({ on: contexts }, RULES);
    const loading = openEngine(model, spec, {
      ...limits,
      contexts,
      signal,
      onProgress: (bytesDone, bytesTotal) => onProgress?.({ stage: 'load', bytesDone, bytesTotal }),
    }).then(own);
    await Promise.allSettled([loading, indexed]);
    const [engine] = await Promise.all([loading, indexing]);
    return new Llm({ spec, tokenizer, sampling, engine, close });
  } catch (error) {
    if (!on) await opened;
    await close();
    throw error;
  }
}

function isModel(source: ModelSource | Model): source is Model {
  return typeof source === 'object' && source !== null && 'tensors' in source;
}

async function disposeAll([first, ...rest]: readonly AsyncDisposable[]): Promise<void> {
  if (!first) return;
  try {
    await first[Symbol.asyncDispose]();
  } finally {
    await disposeAll(rest);
  }
}
