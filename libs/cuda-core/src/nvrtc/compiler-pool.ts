import { availableParallelism } from 'node:os';
import { clearTimeout, setTimeout } from 'node:timers';
import { AbortError } from '../base/errors';
import type { Job, Reply } from './compiler-main';
import { CompilerProcess } from './compiler-process';

/** Each holds about 100 MB while it lives. */
const MAX_PROCESSES = 8;

/** Compilations come in bursts, so a process waits this long for the next. */
const IDLE_MILLISECONDS = 2000;

const idle = new Map<CompilerProcess, NodeJS.Timeout>();
const waiting = new Set<() => void>();
let running = 0;

function takeCompiler(library: string): CompilerProcess {
  const resting = [...idle.keys()].findLast((each) => each.alive && each.library === library);
  if (!resting) return new CompilerProcess(library);
  clearTimeout(idle.get(resting));
  idle.delete(resting);
  return resting;
}

function rest(compiler: CompilerProcess): void {
  const retire = () => {
    idle.delete(compiler);
    compiler.stop();
  };
  idle.set(compiler, setTimeout(retire, IDLE_MILLISECONDS).unref());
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
        compiler = takeCompiler(job.libraries[job.libraries.length - 1]);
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
