import * as timers from 'node:timers';
import type { Pointer } from '../driver/abi';
import { libc } from '../native/libc';
import { Fifo } from '../runtime/fifo';
import type { Done } from './transfer';
import { tuning } from './tuning';

const { setImmediate } = timers;

interface Copy {
  /** Asked for when the copy starts, so that it can notice a buffer that has gone. */
  ends: () => [to: Pointer, from: Pointer];
  bytes: number;
  done: Done;
}

const waiting = new Fifo<Copy>();
let running = 0;
let helping = false;

/** Copies host memory: small amounts at once, large ones on libuv's threads. */
export function copyOnHost(ends: Copy['ends'], bytes: number, done: Done): void {
  if (bytes <= tuning.inlineCopyBytes) return copyHere({ ends, bytes, done });
  waiting.push({ ends, bytes, done });
  startWaiting();
}

function copyHere({ ends, bytes, done }: Copy): void {
  try {
    libc().memcpy(...ends(), bytes);
  } catch (error) {
    return done(error as Error);
  }
  done();
}

function copyOnThread({ ends, bytes, done }: Copy): void {
  try {
    libc().memcpy.async(...ends(), bytes, (error) => {
      running--;
      startWaiting();
      done((error ?? undefined) as Error | undefined);
    });
    running++;
  } catch (error) {
    done(error as Error);
  }
}

function startWaiting(): void {
  while (running < tuning.threadedCopies && waiting.head) copyOnThread(waiting.shift() as Copy);
  if (helping || !waiting.head) return;
  helping = true;
  setImmediate(help);
}

/** While libuv's threads are all busy, the calling thread takes one copy on each turn of its loop. */
function help(): void {
  helping = false;
  const copy = waiting.shift();
  if (copy) copyHere(copy);
  startWaiting();
}
