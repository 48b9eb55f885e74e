import { AbortError, WarplineError } from '@warpline/cuda-core';
import { isAbsolute } from 'node:path';
import { performance } from 'node:perf_hooks';
import type { Verdict } from '../report/report';
import { Child, STARTUP_SECONDS } from './child';
import { explain } from './explain';
import type { Job, Plan } from './plan';
import type { Settings } from './settings';

/**
 * Runs jobs in child processes: one for each suite file, and a new one whenever one is spoilt. The
 * built-in suites share one, since on hardware each new process costs more than most suites take.
 */
export class Supervisor {
  #child: Child | undefined;
  #file: string | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly signal?: AbortSignal,
  ) {}

  /** Plans in a child too, so that a driver that crashes or hangs as it starts is reported. */
  async plan(sources: readonly string[]): Promise<Plan> {
    const child = (this.#child = new Child());
    try {
      const { settings, signal } = this;
      const plan = await child.ask('plan', [settings, sources], STARTUP_SECONDS, signal);
      // It goes on to run the built-in suites, unless it has loaded a file that might disturb them.
      if (sources.some((source) => isAbsolute(source))) await this.close();
      child.takeOutput();
      return plan;
    } catch (error) {
      await this.close();
      if (!(error instanceof WarplineError) || error.code !== 'PROCESS_FAILED') throw error;
      const summary = `Loading the suites and opening the driver failed. ${error.message}`;
      throw new WarplineError(error.code, `${summary}\n${child.takeOutput()}`.trim());
    }
  }

  async run(job: Job): Promise<Verdict> {
    if (job.verdict) return job.verdict;
    const file = isAbsolute(job.source) ? job.source : undefined;
    if (job.environment || file !== this.#file) await this.close();
    const { settings, signal } = this;
    const child = (this.#child ??= new Child(job.environment));
    this.#file = file;

    let start = performance.now();
    let verdict: Verdict;
    let spoilt = true;
    try {
      await child.ask('prepare', [settings, job], STARTUP_SECONDS, signal);
      start = performance.now();
      ({ verdict, spoilt } = await child.ask('execute', [settings, job], settings.timeout, signal));
    } catch (error) {
      const seconds = (performance.now() - start) / 1000;
      verdict = { status: 'failed', reason: explain(error), seconds };
    }
    if (spoilt || job.environment) await this.close();
    // Ctrl-C reaches the child too, whose death then says nothing about the machine.
    if (signal?.aborted) throw new AbortError(signal);
    return { ...verdict, output: child.takeOutput() || undefined };
  }

  async close(): Promise<void> {
    const child = this.#child;
    this.#child = undefined;
    await child?.end();
  }
}
