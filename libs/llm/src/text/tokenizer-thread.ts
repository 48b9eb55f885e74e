import { ArgumentError, invalidArgument, LimitError, throwIfAborted } from '@warpline/cuda-core';
import { once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { LlmError } from '../errors';
import { unlessAborted } from '../unless-aborted';
import type { Vocabulary } from './vocabulary';

/** A call of a tokenizer. */
export type Job = readonly [method: 'encode' | 'encodeChat', prompt: unknown, options: object];

/** What the call gave or threw. */
export type Answer = { tokens: number[] } | { error: Error; fields: { name?: string } };

/** The thread holds a copy of the vocabulary and its index, so it ends once it has been idle this long. */
const IDLE_MS = 60_000;

/** Tokenizes on a thread that it starts when needed, one job at a time. */
export class TokenizerThread {
  #worker: Worker | undefined;
  #last: Promise<unknown> = Promise.resolve();
  #idle: NodeJS.Timeout | undefined;

  constructor(private readonly vocabulary: Vocabulary) {}

  run(job: Job, signal: AbortSignal | undefined): Promise<number[]> {
    const turn = signal ? unlessAborted(this.#last, signal) : this.#last;
    const tokens = turn.then(() => this.#ask(job, signal));
    this.#last = Promise.allSettled([this.#last, tokens]).then(() => undefined);
    return tokens;
  }

  async #ask(job: Job, signal: AbortSignal | undefined): Promise<number[]> {
    throwIfAborted(signal);
    clearTimeout(this.#idle);
    let answer: Answer;
    try {
      // Under jest this file is in src/, and the thread needs the built one.
      const path = join(__dirname, '../../dist/text/tokenizer-main.js');
      this.#worker ??= new Worker(path, { workerData: this.vocabulary, execArgv: [] });
      this.#worker.ref();
      this.#worker.postMessage(job);
      [answer] = await once(this.#worker, 'message', { signal });
    } catch (error) {
      this.#stop();
      throwIfAborted(signal);
      if ((error as Error).name !== 'DataCloneError') throw error;
      throw invalidArgument('The prompt', 'plain data, with no functions or proxies', job[1]);
    }
    this.#worker.unref();
    this.#idle = setTimeout(() => this.#stop(), IDLE_MS).unref();
    if ('tokens' in answer) return answer.tokens;
    const { error, fields } = answer;
    const kind = [ArgumentError, LimitError, LlmError].find(({ name }) => name === fields.name);
    throw kind ? Object.assign(Object.setPrototypeOf(error, kind.prototype), fields) : error;
  }

  #stop(): void {
    // Nobody waits for its answer, so nobody hears of its failure.
    void this.#worker?.on('error', () => undefined).terminate();
    this.#worker = undefined;
  }
}
