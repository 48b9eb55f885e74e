import { existsSync, readFileSync, readlinkSync } from 'node:fs';
import { basename } from 'node:path';

let own: number | undefined;

/** Linux's id of the calling thread. */
export const ownThread = (): number =>
  (own ??= Number(basename(readlinkSync('/proc/thread-self'))));

/** Whether a thread of this process has yet to end. A terminated worker cannot say so itself. */
export const isThreadAlive = (id: number): boolean => existsSync(`/proc/self/task/${id}`);

/** A bit of `flags`, the seventh field after the name in a thread's `stat`. */
const PF_EXITING = 4;

/** As {@link isThreadAlive}, but false too in the moment for which Linux lists a thread that has been joined. */
export function isThreadRunning(id: number): boolean {
  try {
    const stat = readFileSync(`/proc/self/task/${id}/stat`, 'latin1');
    return (Number(stat.slice(stat.lastIndexOf(')') + 2).split(' ')[6]) & PF_EXITING) === 0;
  } catch {
    return isThreadAlive(id);
  }
}
