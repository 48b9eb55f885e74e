import {
  checkOptions,
  Context,
  type DriverError,
  invalidArgument,
  openCuda,
  toSize,
} from '@warpline/cuda-core';
import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { type AccessOptions, checkKey, checkSource } from './access';
import { chatTask } from './chat';
import { completionTask } from './completions';
import { DEFAULT_LIMITS, type Limits } from './limits';
import { Metrics } from './metrics';
import { isLoaded, Models, type ServedModel } from './models';
import { Refusal } from './refusal';
import { Service } from './service';

/** Options of {@link createHandler}. */
export interface HandlerOptions extends AccessOptions {
  /** The models, by the names that requests use. */
  readonly models: Readonly<Record<string, ServedModel>>;
  /** Where to load them. Each is spread over all of several contexts. The default is device 0. */
  readonly on?: Context | readonly Context[];
  /** The bytes of each device for all models' weights, KV caches and working memory. 85% of what is free is the default and the most. */
  readonly budget?: number;
  /**
   * The bytes of pinned host memory from which evicted models return. Where the models do not fit in the
   * budget together, the default is their size, up to half of the host's available memory or 80% for
   * a mixture. 0 is none, and a mixture's experts then come from its file.
   */
  readonly hostBudget?: number;
  /** A Jinja template to use in place of the models' own. */
  readonly chatTemplate?: string;
  /** Changes to the limits. */
  readonly limits?: Partial<Limits>;
  /** Hears of failures that are not a client's doing. It is never given a prompt. The default is `console.error`. */
  readonly onError?: (error: unknown, model?: string) => void;
}

/** OpenAI's protocol over a set of models. Disposing it fails its requests, and unloads the models. */
export interface Handler extends AsyncDisposable {
  /** Answers a request. It never rejects, and needs no `this`. */
  readonly fetch: (request: Request) => Promise<Response>;
  /** Whether clients need a key. */
  readonly hasApiKey: boolean;
  /** Resolves if a device fails for good. Every request then gets an error, and the process should exit. */
  readonly fault: Promise<DriverError>;
  /** Takes no more requests, and waits for those under way. Aborting the signal fails what is left of them. */
  drain(signal?: AbortSignal): Promise<void>;
}

const KEYS = [
  'models',
  'on',
  'budget',
  'hostBudget',
  'chatTemplate',
  'limits',
  'onError',
  'apiKey',
  'allowedHosts',
  'allowedOrigins',
] as const;

/**
 * Makes a fetch handler to mount in your own app, or to give to {@link listen}. It reads the models'
 * headers, and loads each when a request first names it.
 *
 * @example
 * ```ts
 * await using handler = await createHandler({ models: { qwen: 'hf:Qwen/Qwen3-8B-GGUF:Q4_K_M' } });
 * app.mount('/llm', handler.fetch);
 * ```
 */
export async function createHandler(options: HandlerOptions): Promise<Handler> {
  const { served, limits } = checked(options);
  const { budget, hostBudget, chatTemplate, onError = logError } = options;
  const needsContext = !options.on && ![...served.values()].every(isLoaded);
  const owned = needsContext ? openCuda().device(0).primaryContext() : undefined;
  const on = [options.on ?? owned ?? []].flat();
  const metrics = new Metrics();
  const models = await Models.open(served, { on, budget, hostBudget, chatTemplate, onError }).catch(
    (error) => {
      owned?.dispose();
      throw error;
    },
  );
  const service = new Service(models, limits, metrics, onError);
  metrics.watch(models, on, () => service.requests);
  const app = routes(service, models, metrics, options);
  return {
    fetch: async (request) => app.fetch(request),
    hasApiKey: options.apiKey !== undefined,
    fault: service.fault,
    drain: (signal) => service.drain(signal),
    async [Symbol.asyncDispose]() {
      await service[Symbol.asyncDispose]();
      await models[Symbol.asyncDispose]();
      await owned?.[Symbol.asyncDispose]();
    },
  };
}

function logError(error: unknown, model = 'The server'): void {
  console.error(`${model}:`, error);
}

function checked(options: HandlerOptions) {
  const {
    models,
    on,
    budget,
    hostBudget,
    apiKey,
    allowedHosts = [],
    allowedOrigins = [],
  } = checkOptions(options, KEYS);
  const served = new Map(
    typeof models === 'object' && !Array.isArray(models) ? Object.entries(models ?? {}) : [],
  );
  if (served.size === 0 || ![...served.values()].every(Boolean)) {
    throw invalidArgument('models', 'an object with a model for each name', models);
  }
  const contexts = [on ?? []].flat();
  if (on && (contexts.length === 0 || !contexts.every((context) => context instanceof Context))) {
    throw invalidArgument('on', 'a context, or a list of them', on);
  }
  // The key is kept out of the message.
  if (apiKey !== undefined && !(typeof apiKey === 'string' && /^[!-~]+$/.test(apiKey))) {
    throw invalidArgument('apiKey', 'printable ASCII with no spaces', apiKey && '…');
  }
  for (const [name, list] of Object.entries({ allowedHosts, allowedOrigins })) {
    if (!Array.isArray(list)) throw invalidArgument(name, 'a list', list);
  }
  if (budget !== undefined) toSize(budget, 'budget');
  if (hostBudget !== undefined) toSize(hostBudget, 'hostBudget');
  const limits = { ...DEFAULT_LIMITS };
  const names = Object.keys(limits) as (keyof Limits)[];
  const changes = checkOptions(options.limits, names);
  for (const name of names) limits[name] = toSize(changes[name] ?? limits[name], `limits.${name}`);
  return { served, limits };
}

function routes(service: Service, models: Models, metrics: Metrics, access: AccessOptions): Hono {
  const created = Math.floor(Date.now() / 1000);
  const describe = (id: string) => ({ id, object: 'model', created, owned_by: 'warpline' });
  const app = new Hono();
  app.onError((error) => service.refuse(error).response());
  app.notFound(() => new Refusal(404, 'unknown_url', 'There is no such endpoint').response());

  // Hono runs these in order, so that each guards what is below it.
  app.use((c, next) => (checkSource(c.req.raw, access), next()));
  if (access.allowedOrigins?.length) app.use(cors({ origin: [...access.allowedOrigins] }));
  app.get('/health', (c) => service.closure?.response() ?? c.json({ status: 'ok' }));
  app.use((c, next) => (checkKey(c.req.raw, access), next()));

  const { registry } = metrics;
  app.get('/metrics', async (c) =>
    c.text(await registry.metrics(), 200, { 'Content-Type': registry.contentType }),
  );
  app.get('/v1/models', (c) => c.json({ object: 'list', data: models.names.map(describe) }));
  app.get('/v1/models/:name{.+}', (c) => {
    models.find(c.req.param('name'));
    return c.json(describe(c.req.param('name')));
  });
  app.post('/v1/chat/completions', (c) => service.answer(c.req.raw, chatTask));
  app.post('/v1/completions', (c) => service.answer(c.req.raw, completionTask));
  return app;
}
