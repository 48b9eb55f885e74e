import type { Pointer } from '../driver/abi';
import { libc } from '../native/libc';
import { Fifo } from '../runtime/fifo';
import type { Done } from './transfer';
import { tuning } from './tuning';

interface Copy {
  /** Asked for when the copy starts, so that it can notice a buffer that has gone. */
  ends: () => [to: Pointer, from: Pointer];
  bytes: number;
  done: Done;
}

const waiting = new Fifo<Copy>();
let running = 0;

/** Copies host memory: small amounts at once, large ones on libuv's threads. */
export function copyOnHost(ends: Copy['ends'], bytes: number, done: Done): void {
  if (bytes <= tuning.inlineCopyBytes) {
    libc().memcpy(...ends(), bytes);
    return done();
  }
  waiting.push({ ends, bytes, done });
  startWaiting();
}

function startWaiting(): void {
  for (let copy; running < tuning.threadedCopies && (copy = waiting.shift());) {
    const { ends, bytes, done } = copy;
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
}
