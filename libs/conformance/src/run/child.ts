import { AbortError, WarplineError } from '@warpline/cuda-core';
import { type ChildProcess, fork } from 'node:child_process';
import { join } from 'node:path';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import type { Job } from './plan';
import { type Reply, type Requests, valueOf } from './protocol';

/** The folder of the built scripts. Under jest, `__dirname` may be in the sources. */
export const SCRIPTS = join(__dirname, '../../dist/run');

/** Starting a process and the driver takes many seconds on a machine with many GPUs. */
export const STARTUP_SECONDS = 120;

/** A process that is stuck in the driver may outlast SIGKILL. */
const DEATH_MS = 5000;
const KEPT_OUTPUT_CHARACTERS = 16_384;

/** A process that runs cases, or the steps of a diagnosis. Whatever goes wrong in it comes back as a rejection. */
export class Child {
  readonly #process: ChildProcess;
  /** Resolves to how it ended. */
  readonly #ended: Promise<string>;
  #output = '';

  constructor(environment: Job['environment'] = {}) {
    // What a case prints goes into reports, where a task runner's forced colour has no place.
    const env: NodeJS.ProcessEnv = { ...process.env, FORCE_COLOR: undefined };
    for (const [name, value] of Object.entries(environment)) env[name] = value ?? undefined;
    const child = fork(join(SCRIPTS, 'child-main.js'), { env, execArgv: [], silent: true });
    this.#process = child;
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => {
        this.#output = (this.#output + text).slice(-KEPT_OUTPUT_CHARACTERS);
      });
    }
    this.#ended = new Promise((resolve) => {
      child.on('error', (error) => resolve(`failed: ${error.message}`));
      child.on('exit', (status, signal) =>
        resolve(signal ? `was killed by ${signal}` : `exited with status ${status}`),
      );
    });
  }

  /** The end of what it has printed since this was last called. */
  takeOutput(): string {
    const output = this.#output;
    this.#output = '';
    return output;
  }

  async ask<Method extends keyof Requests>(
    method: Method,
    args: Parameters<Requests[Method]>,
    seconds: number,
    signal?: AbortSignal,
  ): Promise<Awaited<ReturnType<Requests[Method]>>> {
    if (signal?.aborted) throw new AbortError(signal);
    let stopWaiting = (): void => undefined;
    const reply = new Promise<Reply>((resolve, reject) => {
      const fail = (how: string) => reject(new WarplineError('PROCESS_FAILED', how));
      const timer = setTimeout(() => fail(`It timed out after ${seconds} s`), seconds * 1000);
      const abort = () => reject(new AbortError(signal as AbortSignal));
      signal?.addEventListener('abort', abort);
      this.#process.on('message', resolve);
      void this.#ended.then((how) => fail(`Its process ${how}`));
      stopWaiting = () => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', abort);
        this.#process.off('message', resolve);
      };
    });
    // A process that has gone shows as its exit, which says more than a broken pipe.
    this.#process.send({ method, args }, () => undefined);
    try {
      return valueOf(await reply) as Awaited<ReturnType<Requests[Method]>>;
    } finally {
      stopWaiting();
      // Output that was written before the reply is read in the same turn of the event loop.
      await new Promise((resolve) => setImmediate(resolve));
    }
  }

  /** Ends the process. Waiting for that keeps its memory and contexts out of the next one's way. */
  async end(): Promise<void> {
    const child = this.#process;
    child.kill('SIGKILL');
    let timer: NodeJS.Timeout | undefined;
    await Promise.race([this.#ended, new Promise((late) => (timer = setTimeout(late, DEATH_MS)))]);
    clearTimeout(timer);
    for (const stream of child.stdio) stream?.destroy();
    if (child.connected) child.disconnect();
    child.unref();
  }
}
