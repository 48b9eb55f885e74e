import type { Context } from '@warpline/cuda-core';
import type { EngineStats } from '@warpline/llm';
import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import type { LanguageModel, Models } from './models';

/** What Prometheus reads. Labels come from the server's own lists, and never from a request. */
export class Metrics {
  readonly registry = new Registry();
  readonly responses = this.#counter('responses_total', 'Responses to requests for text', 'status');
  readonly promptTokens = this.#counter('prompt_tokens_total', 'Tokens of prompts');
  readonly generatedTokens = this.#counter('generated_tokens_total', 'Tokens generated');
  readonly firstToken = new Histogram({
    ...this.#describe('first_token_seconds', 'From a request to its first token', 'model'),
    buckets: exponentialBuckets(0.005, 2, 14),
  });
  /** The counters that follow those of the models. */
  readonly #tallies = Object.entries({
    reusedTokens: this.#counter('reused_tokens_total', 'Tokens found in the KV cache'),
    preemptions: this.#counter('preemptions_total', 'Sequences that gave up their pages'),
    loads: this.#counter('model_loads_total', 'Times that weights had to be loaded'),
    expertHits: this.#counter('expert_hits_total', 'Experts that were on the device'),
    expertMisses: this.#counter('expert_misses_total', 'Experts that had to cross the link'),
    expertBytesMissed: this.#counter('expert_missed_bytes_total', 'The bytes of missed experts'),
  }) as [keyof EngineStats, Counter][];
  readonly #counted = new WeakMap<LanguageModel, EngineStats>();

  /** Adds what a model has done since it was last counted. Its own counts end when it is closed. */
  count(name: string, model: LanguageModel): void {
    const [before, now] = [this.#counted.get(model), model.stats];
    this.#counted.set(model, now);
    for (const [key, counter] of this.#tallies)
      counter.labels(name).inc(now[key] - (before?.[key] ?? 0));
  }

  /** Adds the gauges. */
  watch(models: Models, contexts: readonly Context[], requests: () => number): void {
    const gauge = (
      name: string,
      help: string,
      collect: (self: Gauge) => void,
      ...labels: string[]
    ) => {
      const self: Gauge = new Gauge({
        ...this.#describe(name, help, ...labels),
        collect: () => collect(self),
      });
    };
    const ofModels = (name: string, help: string, read: (stats: EngineStats) => number) => {
      const collect = (self: Gauge) => {
        for (const model of models.names) {
          const stats = models.loaded(model)?.stats;
          self.labels(model).set(stats ? read(stats) : 0);
        }
      };
      gauge(name, help, collect, 'model');
    };
    gauge('requests', 'Requests that are waiting or under way', (self) => self.set(requests()));
    ofModels('model_weight_bytes', 'Weights that are on the devices', (stats) => stats.weightBytes);
    ofModels('sequences_running', 'Sequences in the batch', ({ running }) => running);
    ofModels('sequences_waiting', 'Sequences that wait for the batch', ({ waiting }) => waiting);
    ofModels(
      'kv_cache_used_bytes',
      'KV cache of running sequences',
      (stats) => stats.cacheBytesInUse,
    );
    ofModels(
      'kv_cache_idle_bytes',
      'KV cache kept for its prefixes',
      (stats) => stats.cacheBytesIdle,
    );
    const ofDevices = (name: string, help: string, read: (context: Context) => number) => {
      const collect = (self: Gauge) => {
        for (const context of contexts) self.labels(`${context.device.ordinal}`).set(read(context));
      };
      gauge(name, help, collect, 'device');
    };
    const { budget } = models;
    ofDevices('budget_bytes', 'The budget', () => budget.bytes);
    ofDevices('budget_used_bytes', 'What models take of it', (on) => budget.stats(on).usedBytes);
    ofDevices('device_free_bytes', 'Free memory', (on) => on.memoryInfo().free);
    gauge('process_resident_bytes', "The process's host memory", (self) =>
      self.set(process.memoryUsage.rss()),
    );
    gauge('host_tier_bytes', 'Pinned memory that holds weights', (self) =>
      self.set(contexts.length > 0 ? budget.stats(contexts[0]).hostBytes : 0),
    );
  }

  #describe(name: string, help: string, ...labelNames: string[]) {
    return { name: `warpline_${name}`, help, labelNames, registers: [this.registry] };
  }

  #counter(name: string, help: string, label = 'model'): Counter {
    return new Counter(this.#describe(name, help, label));
  }
}
