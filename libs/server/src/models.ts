import { AbortError, type Context, DriverError } from '@warpline/cuda-core';
import { type Llm, loadLlm, type ModelSource } from '@warpline/llm';
import { MemoryBudget, openModel } from '@warpline/model-cache';
import { type Loan, Pool } from './pool';
import { Refusal } from './refusal';

/** What a server asks of a model. An {@link Llm} has it all. */
export type LanguageModel = Pick<
  Llm,
  'generate' | 'tokenizer' | 'vocabulary' | 'contextLength' | 'stats'
>;

/** A model to load when it is asked for, or one that is loaded and stays yours. */
export type ServedModel = ModelSource | LanguageModel;

/** Each open model keeps its tokenizer, files and kernels, which the budget does not count. */
const MAX_OPEN = 16;
/** What a model needs to run, over its weights. Models that do not all have that will be swapped. */
const LEAST_ROOM = 1.5;
/** The most of the host's available memory that the host tier takes by default, and to hold a whole mixture. */
const [HOST_SHARE, MIXTURE_SHARE] = [0.5, 0.8];
/** The default budget, as a share of the free memory. */
const FREE_SHARE = 0.85;

/** Whether a served model is already loaded. */
export const isLoaded = (model: ServedModel): model is LanguageModel =>
  typeof model === 'object' && 'generate' in model;

/** What a model weighs in the choice of a host tier. */
export interface Load {
  readonly bytes: number;
  readonly isMixture?: boolean;
}

/** The default host tier. It is pinned, so there is none unless models will be swapped. */
export function hostTierFor(
  loads: readonly Load[],
  budget: number,
  available: number,
): number | undefined {
  const total = loads.reduce((sum, { bytes }) => sum + bytes, 0);
  if (loads.length < 2 || total * LEAST_ROOM <= budget) return undefined;
  // The tier has pages of its own, and a model's last is partly empty.
  const whole = total + loads.length * 2 ** 21;
  // A mixture's experts are held all or not at all.
  const mixtures = loads
    .filter(({ bytes, isMixture }) => isMixture && bytes <= available * MIXTURE_SHARE)
    .map(({ bytes }) => bytes + 2 ** 21);
  return Math.floor(Math.min(whole, Math.max(available * HOST_SHARE, ...mixtures)));
}

/** Where and how models are loaded. */
export interface LoadSettings {
  readonly on: readonly Context[];
  readonly budget?: number;
  readonly hostBudget?: number;
  readonly chatTemplate?: string;
  onError(error: unknown, name?: string): void;
}

/** The models that are served. Each is opened when first asked for, and they all share one budget. */
export class Models implements AsyncDisposable {
  readonly #pool: Pool<Llm>;

  private constructor(
    private readonly served: ReadonlyMap<string, ServedModel>,
    private readonly settings: LoadSettings,
    readonly budget: MemoryBudget,
  ) {
    this.#pool = new Pool(MAX_OPEN, settings.onError);
  }

  /** Reads each model's size. One that cannot be read is reported, and tried again when asked for. */
  static async open(served: ReadonlyMap<string, ServedModel>, settings: LoadSettings) {
    const { on } = settings;
    const loads: Load[] = [];
    for (const [name, source] of served) {
      if (isLoaded(source)) continue;
      try {
        await using model = await openModel(source);
        const isMixture = model.tensors.some(({ name }) => /_exps\.|\.experts\./.test(name));
        loads.push({ bytes: model.bytes, isMixture });
      } catch (error) {
        settings.onError(error, name);
      }
    }
    const free = Math.min(...on.map((context) => context.memoryInfo().free));
    const bytes = Math.min(settings.budget ?? Infinity, free * FREE_SHARE);
    const { hostBudget = hostTierFor(loads, bytes * on.length, process.availableMemory()) } =
      settings;
    return new Models(served, settings, new MemoryBudget(bytes, { hostBudget }));
  }

  get names(): string[] {
    return [...this.served.keys()];
  }

  /** A model, if it is open. */
  loaded(name: string): LanguageModel | undefined {
    const model = this.find(name);
    return isLoaded(model) ? model : this.#pool.peek(name);
  }

  /** A name is only ever looked up here. It is never a path or a download. */
  find(name: string): ServedModel {
    const model = this.served.get(name);
    if (model !== undefined) return model;
    const message = 'No model of that name is served. GET /v1/models lists them';
    throw new Refusal(404, 'model_not_found', message, 'model');
  }

  /** Opens a model if need be, and keeps it open until the loan ends. */
  async borrow(name: string, signal: AbortSignal): Promise<Loan<LanguageModel>> {
    const source = this.find(name);
    if (isLoaded(source)) return { value: source, discard() {}, [Symbol.dispose]() {} };
    try {
      const { on, chatTemplate } = this.settings;
      const open = (signal: AbortSignal) =>
        loadLlm(source, { on, budget: this.budget, chatTemplate, signal });
      return await this.#pool.borrow({ key: name, open }, signal);
    } catch (error) {
      if (error instanceof AbortError || (error instanceof DriverError && error.fatal)) throw error;
      this.settings.onError(error, name);
      // The message would show the client paths on this machine.
      const cause = (error as { code?: string }).code ?? 'an internal error';
      throw new Refusal(500, 'model_unavailable', `The model cannot be loaded: ${cause}`, 'model');
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#pool[Symbol.asyncDispose]();
  }
}
