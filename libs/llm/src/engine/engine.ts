import { AbortError, StateError } from '@warpline/cuda-core';
import { range } from '@warpline/cuda-core/nvtx';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { LlmError } from '../errors';
import type { ModelSpec } from '../model/spec';
import { tileTokens } from './attention';
import { Batch, type BatchLimits, type PageMemory, type Step } from './batch';
import { type ExpertStats, ExpertTally } from './expert-tally';
import { PAGE, PagePool, type PageSource } from './pages';
import type { Job, SampledToken, TokenRequest } from './request';
import { type Residence, RETRY_MS, STARVATION_MS } from './residence';
import type { Sampler } from './sampler';
import { type Demand, Scheduler } from './scheduler';
import type { Stage } from './stage';

/** A model asks for this much more than its next request has, so that one that grows seldom asks again. */
const HEADROOM = 1.25;
/** How long an engine with no requests keeps pages for their prefixes. */
const KEEP_MS = 300_000;

/** What an engine is doing, and has done. */
export interface EngineStats extends ExpertStats {
  /** Requests that have pages and take part in steps. */
  readonly running: number;
  /** Requests that wait for a place in the batch, or for memory. */
  readonly waiting: number;
  /** Bytes of the KV cache that running requests hold, on all devices. */
  readonly cacheBytesInUse: number;
  /** Bytes of it that are kept in case their prefix comes again. */
  readonly cacheBytesIdle: number;
  /** Positions that were taken from the cache rather than computed. */
  readonly reusedTokens: number;
  /** How often a request gave up its pages to an older one, and went on later. */
  readonly preemptions: number;
  /** Bytes of its weights that are on the devices. Other models of its budget may evict them while it is idle. */
  readonly weightBytes: number;
  /** How often it has had to load weights, the first time included. */
  readonly loads: number;
}

/** Runs requests for tokens on a loaded model, in batches. */
export class Engine implements AsyncDisposable {
  /** The most positions in a sequence: the model's limit, or what the KV cache can hold if that is less. */
  readonly contextLength: number;
  private readonly stages: readonly Stage[];
  readonly #pool: PagePool<PageMemory>;
  readonly #scheduler: Scheduler<Job, PageMemory>;
  readonly #jobs = new Set<Job>();
  /** While a step is being queued its pages must stay, so jobs that end wait here. */
  #leaving: Job[] | undefined;
  /** Jobs that wait for a mask, and what wakes the loop when only they are left. */
  readonly #masking = new Set<Job>();
  #nudge: (() => void) | undefined;
  /** Set while it waits to enter its budget. */
  #entry: AbortController | undefined;
  /** Whether it has admitted nothing since it entered. Its turn is not taken from it before that. */
  #isFresh = true;
  #expiry: NodeJS.Timeout | undefined;
  #loop: Promise<void> | undefined;
  #disposal: Promise<void> | undefined;

  constructor(
    private readonly spec: ModelSpec,
    private readonly residence: Residence,
    private readonly pages: PageSource<PageMemory>,
    limits: BatchLimits,
    private readonly holdings: AsyncDisposable,
  ) {
    this.contextLength = limits.contextLength;
    this.#pool = new PagePool(pages);
    this.stages = residence.stages;
    this.#scheduler = new Scheduler(this.#pool, limits);
    residence.onWanted = () => this.#giveWay();
    // Its first request gets the chance to start before it gives way.
    this.#loop = this.#runSteps();
  }

  get stats(): EngineStats {
    const { running, waiting, reusedTokens, preemptions } = this.#scheduler;
    const pageBytes = this.stages.reduce((sum, stage) => sum + stage.pageBytes, 0);
    const [cacheBytesInUse, cacheBytesIdle] = [
      this.#pool.inUse * pageBytes,
      this.#pool.idle * pageBytes,
    ];
    const { weightBytes, loads } = this.residence;
    return {
      running,
      waiting,
      cacheBytesInUse,
      cacheBytesIdle,
      reusedTokens,
      preemptions,
      weightBytes,
      loads,
      ...ExpertTally.sum(this.stages.map(({ tally }) => tally)),
    };
  }

  /** Yields up to `maxTokens` tokens, and fewer where the context ends. Leaving the loop aborts. */
  async *generate(request: TokenRequest): AsyncGenerator<SampledToken> {
    const { prompt, maxTokens, mask, signal } = request;
    const from = prompt.length - 1;
    const to = Math.min(from + maxTokens, this.contextLength);
    const runsAhead = this.stages.length === 1 && !mask;
    yield* this.#results(
      { tokens: prompt, from, to, runsAhead },
      signal,
      request,
    ) as AsyncIterable<SampledToken>;
  }

  /** The logits that follow each position from `from` on, a row after another. */
  async logits(
    tokens: readonly number[],
    { from = tokens.length - 1, signal }: { from?: number; signal?: AbortSignal } = {},
  ): Promise<Float32Array> {
    const { vocabulary } = this.spec;
    const logits = new Float32Array((tokens.length - from) * vocabulary);
    let rows = 0;
    for await (const row of this.#results(
      { tokens, from, to: tokens.length, runsAhead: false },
      signal,
    )) {
      logits.set(row as Float32Array, rows++ * vocabulary);
    }
    return logits;
  }

  /** Fails the requests that are under way, and frees the device memory. */
  [Symbol.asyncDispose](): Promise<void> {
    return (this.#disposal ??= (async () => {
      for (const job of this.#jobs) job.fail(disposed());
      await this.#loop;
      clearTimeout(this.#expiry);
      await this.#leave();
      await this.holdings[Symbol.asyncDispose]();
    })());
  }

  /** Results are buffered, so a slow reader holds up nobody. */
  async *#results(demand: Demand, signal?: AbortSignal, request?: TokenRequest) {
    const allowed = request?.mask && (await request.mask([]));
    if (this.#disposal) throw disposed();
    if (signal?.aborted) throw new AbortError(signal);
    if (demand.to <= demand.from) return;
    let results: (SampledToken | Float32Array)[] = [];
    let failure: { error: unknown } | undefined;
    let wake: (() => void) | undefined;
    let left = demand.to - demand.from;
    const end = () => {
      if (!this.#jobs.delete(job)) return;
      signal?.removeEventListener('abort', abort);
      if (this.#leaving) this.#leaving.push(job);
      else this.#scheduler.remove(job);
      this.#masking.delete(job);
      if (this.#jobs.size === 0) this.#entry?.abort();
      this.#nudge?.();
      wake?.();
    };
    const abort = () => job.fail(new AbortError(signal as AbortSignal));
    const job: Job = {
      ...demand,
      tokens: [...demand.tokens],
      request,
      allowed,
      take: (result) => {
        left--;
        if (request && 'token' in result) {
          if (result.token < 0) throw noToken(request);
          if (request.stopTokens?.includes(result.token)) [result.finish, left] = ['stop', 0];
          else if (left === 0) result.finish = 'length';
          if (left > 0 && request.mask) void this.#appendMasked(job, request, result.token);
          else job.tokens.push(result.token);
        }
        results.push(result);
        if (left === 0) end();
        else wake?.();
      },
      fail: (error) => {
        failure = { error };
        end();
      },
    };

    signal?.addEventListener('abort', abort);
    this.#jobs.add(job);
    this.#scheduler.add(job);
    this.#nudge?.();
    this.#loop ??= this.#runSteps();
    try {
      while (results.length > 0 || this.#jobs.has(job)) {
        if (results.length === 0) await new Promise<void>((resolve) => (wake = resolve));
        const ready = results;
        results = [];
        for (const result of ready) {
          if (signal?.aborted) throw new AbortError(signal);
          yield result;
        }
      }
      if (failure) throw failure.error;
    } finally {
      end();
    }
  }

  /** The scheduler passes over a job until it has its token, so a slow mask holds up no other. */
  async #appendMasked(job: Job, { prompt, mask }: TokenRequest, token: number): Promise<void> {
    this.#masking.add(job);
    try {
      job.allowed = await mask?.([...job.tokens.slice(prompt.length), token]);
      job.tokens.push(token);
    } catch (error) {
      job.fail(error);
    }
    this.#masking.delete(job);
    this.#nudge?.();
  }

  /** Keeps two steps queued, so that the device never waits for the host between tokens. */
  async #runSteps(): Promise<void> {
    clearTimeout(this.#expiry);
    // Requests that are made together start together.
    await setImmediate();
    const queued: Promise<void>[] = [];
    let [steps, starved] = [0, 0];
    while (this.#jobs.size > 0 || queued.length > 0) {
      try {
        if (!this.residence.isIn) {
          await this.#enter();
          continue;
        }
        // While another waits for its room it takes no newcomers, so that it runs dry and leaves.
        if (this.residence.isWanted && !this.#isFresh) this.#giveWay();
        else this.#scheduler.letIn();
        this.#isFresh = false;
        const step = queued.length < 2 ? this.#scheduler.plan() : [];
        if (step.length > 0) {
          starved = 0;
          const batch = new Batch(step, tileTokens(this.spec), steps++ % 2);
          await this.#queue(batch);
          const delivery = this.#deliver(batch, queued.at(-1));
          // Its failure is dealt with below, when its turn comes.
          delivery.catch(() => undefined);
          queued.push(delivery);
        } else if (queued.length > 0) {
          await queued.shift();
        } else if (this.#masking.size > 0) {
          await new Promise<void>((resolve) => (this.#nudge = resolve));
        } else if (this.#scheduler.isHeldBack) {
          await this.#leave();
        } else if (++starved <= (2 * STARVATION_MS) / RETRY_MS) {
          // Idle models have been asked to go. If that is not enough, it queues for room, holding none.
          await (starved % 2 ? sleep(RETRY_MS) : this.#leave());
        } else {
          const message = `The device had no memory for this request's KV cache for ${STARVATION_MS / 1000} s`;
          this.#scheduler.next?.fail(new LlmError('NO_MEMORY', message));
        }
      } catch (error) {
        // After a failed step, no page can be trusted to hold what was planned for it.
        for (const job of this.#jobs) job.fail(error);
        this.#pool.forget();
        await Promise.allSettled(queued.splice(0));
      }
    }
    this.#loop = undefined;
    this.#expiry = setTimeout(() => this.#pool.forget(), KEEP_MS).unref();
    if (this.residence.isWanted) this.#giveWay();
  }

  /** Takes its place in the budget, with room for the next request, unless all its requests end first. */
  async #enter(): Promise<void> {
    const { tokens, to } = this.#scheduler.next as Job;
    const positions = Math.min(to, tokens.length * HEADROOM + PAGE);
    const pages = Math.min(Math.ceil(positions / PAGE), this.pages.limit);
    const { signal } = (this.#entry = new AbortController());
    try {
      await this.residence.enter(pages, { signal });
      this.#isFresh = true;
    } catch (error) {
      if (!(error instanceof AbortError && signal.aborted)) throw error;
    } finally {
      this.#entry = undefined;
    }
  }

  /** Gives up what it keeps only in case: its idle pages or, with no requests, everything. */
  #giveWay(): void {
    if (!this.residence.isIn) return;
    if (!this.#loop) return void this.#leave();
    this.#pool.forget();
    this.residence.shrink();
  }

  #leave(): Promise<void> {
    this.#pool.forget();
    return this.residence.leave();
  }

  async #queue(batch: Batch): Promise<void> {
    using _ = range(() => `step of ${batch.tokens} tokens`);
    const leaving: Job[] = (this.#leaving = []);
    try {
      for (const [i, stage] of this.stages.entries()) await stage.run(batch, i, this.stages[i - 1]);
    } finally {
      this.#leaving = undefined;
      for (const job of leaving) this.#scheduler.remove(job);
    }
  }

  /** Gives a step's results to its jobs, after those of the step before. */
  async #deliver(batch: Batch, before?: Promise<void>): Promise<void> {
    const { setting, stream } = this.stages[this.stages.length - 1];
    const [results] = await Promise.all([
      (setting.sampler as Sampler).collect(batch, stream),
      before,
    ]);
    jobsOfOutputs(batch.step).forEach((job, i) => {
      try {
        if (this.#jobs.has(job)) job.take(results[i]);
      } catch (error) {
        job.fail(error);
      }
    });
  }
}

const jobsOfOutputs = (step: Step) =>
  step.flatMap(({ request, outputs }) => Array<Job>(outputs).fill(request));

const disposed = () => new StateError('DISPOSED', 'The model was disposed');

function noToken({ mask }: TokenRequest): LlmError {
  const cause = "the model's weights are damaged, or its activations overflow float16";
  return new LlmError(
    'NOT_FINITE',
    `No token has a finite logit: ${mask ? 'none is allowed, or ' : ''}${cause}`,
  );
}
