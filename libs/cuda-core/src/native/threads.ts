import { existsSync, readlinkSync } from 'node:fs';
import { basename } from 'node:path';

let own: number | undefined;

/** Linux's id of the calling thread. */
export const ownThread = (): number =>
  (own ??= Number(basename(readlinkSync('/proc/thread-self'))));

/** Whether a thread of this process has yet to end. A terminated worker cannot say so itself. */
export const isThreadAlive = (id: number): boolean => existsSync(`/proc/self/task/${id}`);
