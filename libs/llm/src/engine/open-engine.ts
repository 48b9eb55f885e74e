import type { Context } from '@warpline/cuda-core';
import { range } from '@warpline/cuda-core/nvtx';
import {
  MemoryBudget,
  type Model,
  ModelCache,
  paddedBytes,
  planPlacement,
} from '@warpline/model-cache';
import { LlmError } from '../errors';
import type { ModelSpec } from '../model/spec';
import type { BatchLimits } from './batch';
import { Engine } from './engine';
import { kernelsOf } from './kernels';
import { pageSourceOf } from './page-source';
import { PAGE } from './pages';
import { partsOf } from './parts';
import { type EntryOptions, Residence } from './residence';
import { pageBytesOf, Stage } from './stage';
import { Holdings, workingBytes } from './working-memory';

/** The most of a budget or a device that weights may take. The rest is for pages. */
const WEIGHT_SHARE = 0.85;
/** The most of what a device then has free that pages may take. The driver needs some for graphs. */
const PAGE_SHARE = 0.9;
/** Steps are made smaller until their working memory is within this share of a budget. */
const WORKING_SHARE = 0.25;

/** What models that were given no `MemoryBudget` share. */
const wholeDevice = new MemoryBudget(Infinity);

/** What mixtures share whose budget has no host tier. It evicts idle experts once the host is short. */
const wholeHost = new MemoryBudget(0, { hostBudget: Infinity });

/** Where a model runs, and its limits. The caller has checked them. */
export interface EngineOptions extends Partial<EntryOptions> {
  /** Layers are spread over these, in order. The engine does not own them. */
  readonly contexts: readonly Context[];
  /** The budget for all its memory, or the most bytes of weights on each device. What does not fit is fetched as steps need it. */
  readonly budget?: MemoryBudget | number;
  /** The most bytes of KV cache on each device. */
  readonly cacheBytes?: number;
  /** The most sequences in a step. */
  readonly maxBatch?: number;
  /** The most tokens in a step. */
  readonly chunk?: number;
}

/** Loads a model's weights. The model must stay open until the engine is disposed. */
export async function openEngine(
  model: Model,
  spec: ModelSpec,
  options: EngineOptions,
): Promise<Engine> {
  const { contexts, cacheBytes = Infinity, onProgress } = options;
  const { signal = new AbortController().signal } = options;
  const [budget, mostWeights] =
    options.budget instanceof MemoryBudget
      ? [options.budget, Infinity]
      : [wholeDevice, options.budget ?? Infinity];
  const holdings = new Holdings();
  const { own } = holdings;

  try {
    using _ = range('load weights and kernels');
    const sites = contexts.map((context) => ({
      context,
      kernels: kernelsOf(context, own),
      ...roomOn(context, contexts, budget),
    }));
    const working = (limits: BatchLimits) =>
      Math.max(...sites.map((site) => workingBytes({ ...site, spec, limits, samples: true })));
    const least = Math.min(...sites.map(({ inBudget }) => inBudget));
    const limits = limitsOf(spec, options, (limits) => working(limits) <= least * WORKING_SHARE);
    const pageBytes = pageBytesOf(spec, Math.ceil(spec.layers.length / contexts.length));
    const budgets = sites.map(({ inBudget, onDevice }) => {
      const room = Math.min(inBudget - working(limits), onDevice);
      return Math.max(0, Math.floor(Math.min(mostWeights, room * WEIGHT_SHARE, room - pageBytes)));
    });

    const cache = own(new ModelCache(model, contexts, { budget }));
    const home =
      budget.hostBudget === undefined
        ? own(new ModelCache(model, contexts, { budget: wholeHost }))
        : cache;
    const common = { spec, limits, own, cache, home };
    const { devices } = planPlacement(partsOf(spec), budgets, { overcommit: true });
    const stages = devices.flatMap(({ tensors: parts }, i) =>
      parts.length > 0 ? new Stage(common, contexts[i], sites[i].kernels, parts, budgets[i]) : [],
    );
    if (stages.length === 0) {
      const message = `There is no room for weights: steps need ${working(limits) + pageBytes} bytes, the budget has ${budget.bytes}, and the device ${sites[0].onDevice}`;
      throw new LlmError('NO_MEMORY', message);
    }
    const residence = new Residence(budget, stages);
    const pages = pageSourceOf(residence, (stage) => {
      const { inBudget, onDevice } = sites[contexts.indexOf(stage.context)];
      const taken = paddedBytes(stage.weights.plan.resident) + stage.roomFor(0);
      return Math.min(cacheBytes, inBudget - taken, (onDevice - taken) * PAGE_SHARE);
    });
    if (pages.limit < 1) {
      const bytes = Math.max(...stages.map(({ pageBytes }) => pageBytes));
      const message = `There is no room for one page of the KV cache, which is ${bytes} bytes`;
      throw new LlmError('NO_MEMORY', message);
    }

    for (const stage of stages) stage.loadKernels();
    await residence.enter(1, { signal, onProgress });
    const contextLength = Math.min(spec.contextLength, pages.limit * PAGE);
    return new Engine(spec, residence, pages, { ...limits, contextLength }, holdings);
  } catch (error) {
    await holdings[Symbol.asyncDispose]();
    throw error;
  }
}

/** What a context could have of a budget and of its device, once the other models had left. */
function roomOn(context: Context, contexts: readonly Context[], budget: MemoryBudget) {
  const sharers = contexts.filter(({ device }) => device === context.device).length;
  const { free, total } = context.memoryInfo();
  const { mappedBytes, reservedBytes } = budget.stats(context);
  return {
    inBudget: Math.floor(budget.bytes / sharers / 256) * 256,
    onDevice: Math.min(free + mappedBytes + reservedBytes, total) / sharers,
  };
}

/** The limits that were asked for, and for the rest the largest that fit. */
function limitsOf(
  { contextLength, vocabulary }: ModelSpec,
  options: EngineOptions,
  fits: (limits: BatchLimits) => boolean,
): BatchLimits {
  for (let divisor = 1; ; divisor *= 2) {
    const { maxBatch = Math.max(64 / divisor, 8), chunk = 2048 / divisor } = options;
    const longest = Math.min(chunk, maxBatch * contextLength);
    const limits = { maxBatch, chunk: longest, contextLength, vocabulary };
    if (divisor === 32 || fits(limits)) return limits;
  }
}
