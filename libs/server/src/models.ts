import { AbortError, type Context, DriverError } from '@warpline/cuda-core';
import { type Llm, loadLlm, type ModelSource } from '@warpline/llm';
import { openModel } from '@warpline/model-cache';
import { type Loan, Pool } from './pool';
import { Refusal } from './refusal';

/** What a server asks of a model. An {@link Llm} has it all. */
export type LanguageModel = Pick<
  Llm,
  'chat' | 'generate' | 'tokenizer' | 'vocabulary' | 'contextLength' | 'stats'
>;

/** A model to load when it is asked for, or one that is loaded and stays yours. */
export type ServedModel = ModelSource | LanguageModel;

/** Each loaded model also has working memory, which the budget does not count. */
const MAX_LOADED = 8;
/** A model's least share of the budget, over its weights. The rest is for its KV cache. */
const LEAST_ROOM = 1.5;
/** The most of its share that a model's weights take. More of them are streamed. */
const WEIGHT_SHARE = 0.85;
/** The default budget, as a share of the free memory. */
const FREE_SHARE = 0.85;

/** Whether a served model is already loaded. */
export const isLoaded = (model: ServedModel): model is LanguageModel =>
  typeof model === 'object' && 'generate' in model;

/** Each model's share of a device's budget, given its weights there. They all fit where they can. */
export function sharesOf(weights: readonly number[], budget: number): number[] {
  const least = weights.map((bytes) => bytes * LEAST_ROOM);
  const spare = (budget - least.reduce((sum, bytes) => sum + bytes, 0)) / weights.length;
  const allFit = spare >= 0 && weights.length <= MAX_LOADED;
  return least.map((bytes) =>
    Math.floor(allFit ? bytes + spare : Math.min(budget, Math.max(bytes, budget / MAX_LOADED))),
  );
}

/** Where and how models are loaded. */
export interface LoadSettings {
  readonly on: readonly Context[];
  readonly budget?: number;
  readonly chatTemplate?: string;
  onLoad(name: string): void;
  onError(error: unknown, name?: string): void;
}

/** The models that are served. This alone knows how they share the devices. */
export class Models implements AsyncDisposable {
  readonly #pool: Pool<Llm>;

  private constructor(
    private readonly served: ReadonlyMap<string, ServedModel>,
    private readonly sizes: ReadonlyMap<string, { weights: number; share: number }>,
    private readonly settings: LoadSettings,
    budget: number,
  ) {
    this.#pool = new Pool(budget, settings.onError);
  }

  /** Reads each model's size. One that cannot be read is reported, and tried again when asked for. */
  static async open(served: ReadonlyMap<string, ServedModel>, settings: LoadSettings) {
    const { on } = settings;
    const weights = new Map<string, number>();
    for (const [name, source] of served) {
      if (isLoaded(source)) continue;
      try {
        await using model = await openModel(source);
        weights.set(name, Math.ceil(model.bytes / on.length));
      } catch (error) {
        settings.onError(error, name);
      }
    }
    const free = Math.min(...on.map((context) => context.memoryInfo().free));
    const budget = Math.floor(Math.min(settings.budget ?? Infinity, free * FREE_SHARE));
    const shares = sharesOf([...weights.values()], budget);
    const sizes = new Map(
      Array.from(weights, ([name, weights], i) => [name, { weights, share: shares[i] }]),
    );
    return new Models(served, sizes, settings, budget);
  }

  get names(): string[] {
    return [...this.served.keys()];
  }

  /** Requests that wait for another model to make way. */
  get waiting(): number {
    return this.#pool.waiting;
  }

  /** A model, if it is on the devices now. */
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

  /** Loads a model if need be, and keeps it loaded until the loan ends. */
  async borrow(name: string, signal: AbortSignal): Promise<Loan<LanguageModel>> {
    const source = this.find(name);
    if (isLoaded(source)) return { value: source, discard() {}, [Symbol.dispose]() {} };
    try {
      const { weights, share } = this.sizes.get(name) ?? (await this.#sizeNow(source));
      const { on, chatTemplate, onLoad } = this.settings;
      const budget = Math.floor(share * WEIGHT_SHARE);
      const cacheBytes = share - Math.min(weights, budget);
      const open = (signal: AbortSignal) => {
        onLoad(name);
        return loadLlm(source, { on, budget, cacheBytes, chatTemplate, signal });
      };
      return await this.#pool.borrow({ key: name, cost: share, open }, signal);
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

  /** A model that was damaged at the start has no share, so it takes the whole budget in its turn. */
  async #sizeNow(source: ModelSource) {
    await using model = await openModel(source);
    return {
      weights: Math.ceil(model.bytes / this.settings.on.length),
      share: this.#pool.capacity,
    };
  }
}
