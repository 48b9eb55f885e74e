import { availableParallelism } from 'node:os';
import { clearTimeout, setTimeout } from 'node:timers';
import { AbortError } from '../base/errors';
import type { Job, Reply } from './compiler-main';
import { CompilerProcess } from './compiler-process';

/** Each holds about 100 MB while it lives. */
const MAX_PROCESSES = 8;

/** Compilations come in bursts, so a process waits this long for the next. */
const IDLE_MILLISECONDS = 2000;

const idle: { compiler: CompilerProcess; timer: NodeJS.Timeout }[] = [];
const waiting = new Set<() => void>();
let running = 0;

function takeCompiler(): CompilerProcess {
  const resting = idle.pop();
  if (!resting) return new CompilerProcess();
  clearTimeout(resting.timer);
  return resting.compiler.alive ? resting.compiler : takeCompiler();
}

function rest(compiler: CompilerProcess): void {
  idle.push({ compiler, timer: setTimeout(() => compiler.stop(), IDLE_MILLISECONDS).unref() });
}

function startWaiting(): void {
  for (const start of waiting) {
    if (running >= Math.min(availableParallelism(), MAX_PROCESSES)) return;
    waiting.delete(start);
    start();
  }
}

/** Compiles in a process of the pool, once one is free. */
export function runCompiler(job: Job, signal?: AbortSignal): Promise<Reply> {
  if (signal?.aborted) return Promise.reject(new AbortError(signal));
  return new Promise((resolve, reject) => {
    let compiler: CompilerProcess | undefined;
    const abort = (): void => {
      if (signal && waiting.delete(start)) reject(new AbortError(signal));
      compiler?.stop();
    };
    const start = async (): Promise<void> => {
      running++;
      try {
        compiler = takeCompiler();
        resolve(await compiler.run(job));
        rest(compiler);
      } catch (error) {
        reject(signal?.aborted ? new AbortError(signal) : error);
      } finally {
        signal?.removeEventListener('abort', abort);
        running--;
        startWaiting();
      }
    };
    signal?.addEventListener('abort', abort, { once: true });
    waiting.add(start);
    startWaiting();
  });
}
