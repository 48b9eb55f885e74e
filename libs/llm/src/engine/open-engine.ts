import type { Context, Owned } from '@warpline/cuda-core';
import { range } from '@warpline/cuda-core/nvtx';
import { type Model, ModelCache, planPlacement } from '@warpline/model-cache';
import { LlmError } from '../errors';
import type { ModelSpec } from '../model/spec';
import { Engine } from './engine';
import type { Own } from './kernels';
import { pageSourceOf } from './page-source';
import { PAGE } from './pages';
import { paddedBytes, partsOf } from './parts';
import { Stage } from './stage';

/** The most of a device's free memory that weights may take. The rest is for activations and pages. */
const WEIGHT_SHARE = 0.85;
/** The most of what is then free that pages may take. The driver needs some for graphs. */
const PAGE_SHARE = 0.9;

const sum = (values: readonly number[]) => values.reduce((a, b) => a + b, 0);

/** Where a model runs, and its limits. The caller has checked them. */
export interface EngineOptions {
  /** Layers are spread over these, in order. The engine does not own them. */
  readonly contexts: readonly Context[];
  /** The most bytes of weights on each device. What does not fit streams through at every step. */
  readonly budget?: number;
  /** The most bytes of KV cache on each device. */
  readonly cacheBytes?: number;
  /** The most sequences in a step. */
  readonly maxBatch?: number;
  /** The most tokens in a step. */
  readonly chunk?: number;
  readonly signal?: AbortSignal;
  /** Hears of the bytes of weights loaded. */
  readonly onProgress?: (done: number, total: number) => void;
}

/** Loads a model's weights. The model must stay open until the engine is disposed. */
export async function openEngine(
  model: Model,
  spec: ModelSpec,
  options: EngineOptions,
): Promise<Engine> {
  const {
    contexts,
    budget = Infinity,
    cacheBytes = Infinity,
    maxBatch = 64,
    chunk = 2048,
    signal,
  } = options;
  const { contextLength, vocabulary } = spec;
  const limits = {
    maxBatch,
    chunk: Math.min(chunk, maxBatch * contextLength),
    contextLength,
    vocabulary,
  };
  const owned: Owned[] = [];
  const own: Own = (resource) => (owned.push(resource), resource);
  const dispose = async () => {
    const disposals = owned.splice(0).toReversed();
    await Promise.all(disposals.map((resource) => resource[Symbol.asyncDispose]()));
  };

  try {
    using _ = range('load weights and kernels');
    const budgets = contexts.map((context) =>
      Math.floor(Math.min(budget, context.memoryInfo().free * WEIGHT_SHARE)),
    );
    const cache = own(new ModelCache(model, contexts, { budget: budgets }));
    const { devices } = planPlacement(partsOf(spec), budgets, { overcommit: true });
    const stages = devices.flatMap(({ tensors: parts }, i) =>
      parts.length > 0
        ? new Stage({ spec, cache, limits, own }, contexts[i], parts, budgets[i])
        : [],
    );

    for (const stage of stages) stage.loadKernels();

    const total = sum(stages.flatMap(({ pinned }) => pinned.map(({ bytes }) => bytes)));
    const done = stages.map(() => 0);
    await Promise.all(
      stages.map(({ pinned, context }, i) =>
        cache.load(pinned, context, {
          signal,
          onProgress: ({ bytesDone }) => {
            done[i] = bytesDone;
            options.onProgress?.(sum(done), total);
          },
        }),
      ),
    );

    const pages = pageSourceOf(stages, ({ context, pinned, streamed }) => {
      const streaming =
        streamed.length > 0 ? budgets[contexts.indexOf(context)] - paddedBytes(pinned) : 0;
      return Math.min(cacheBytes, (context.memoryInfo().free - streaming) * PAGE_SHARE);
    });
    if (pages.limit < 1) {
      const bytes = Math.max(...stages.map(({ pageBytes }) => pageBytes));
      throw new LlmError(
        'NO_MEMORY',
        `There is no room for one page of the KV cache, which is ${bytes} bytes`,
      );
    }
    const reach = Math.min(contextLength, pages.limit * PAGE);
    return new Engine(spec, stages, pages, { ...limits, contextLength: reach }, dispose);
  } catch (error) {
    await dispose();
    throw error;
  }
}
