import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import type { Backend } from '@warpline/cuda-core';
import type { Launch } from './cases/case';
import type { Outcome, Reply } from './worker';

export interface PoolOptions {
  jobs: number;
  /** Seconds that one case may take. */
  timeout: number;
}

/**
 * Runs launches in child processes. A fault on a GPU is fatal to its whole process, so a worker
 * that faults, crashes or hangs is replaced, and only the case that it was running is lost.
 */
export async function runAll(
  backend: Backend,
  launches: readonly Launch[],
  { jobs, timeout }: PoolOptions,
): Promise<Outcome[]> {
  const outcomes: Outcome[] = [];
  const waiting = launches.entries();
  const work = async () => {
    let worker: ChildProcess | undefined;
    for (const [index, launch] of waiting) {
      worker ??= fork(join(__dirname, 'worker.js'), [backend], { serialization: 'advanced' });
      const reply = await ask(worker, launch, timeout);
      outcomes[index] = reply;
      if (reply.poisoned) {
        worker.kill('SIGKILL');
        worker = undefined;
      }
    }
    worker?.kill('SIGKILL');
  };
  await Promise.all(Array.from({ length: jobs }, work));
  return outcomes;
}

async function ask(worker: ChildProcess, launch: Launch, timeout: number): Promise<Reply> {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(`no answer in ${timeout} s`), timeout * 1000);
  const onExit = (status: number | null, signal: string | null) =>
    stop.abort(`the worker ended with ${signal ?? status}`);
  worker.once('exit', onExit);
  try {
    const { ptx, entry, shape, args } = launch;
    worker.send({ ptx, entry, shape, args });
    const [reply] = await once(worker, 'message', { signal: stop.signal });
    return reply as Reply;
  } catch (error) {
    return { error: String(stop.signal.reason ?? error), poisoned: true };
  } finally {
    clearTimeout(timer);
    worker.off('exit', onExit);
  }
}
