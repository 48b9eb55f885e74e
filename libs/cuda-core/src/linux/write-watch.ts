import { close } from 'node:fs';
import { O_CLOEXEC, O_NONBLOCK, system, tracked } from './system-calls';

/** Knows whether a file has been written to. Make one with {@link watchWrites}. */
export interface WriteWatch {
  /** Whether a process on this machine has written to it or cut it, other than through `mmap`. */
  readonly written: boolean;
  /** Ends the watch. */
  close(): void;
}

const IN_MODIFY = 0x2;
/** The watch descriptor of the event that says that others were lost. */
const OVERFLOW = -1;
/** `struct inotify_event` for a file, which has no name. */
const EVENT_BYTES = 16;

let inotify = -1;
/** By watch descriptor, of which the kernel gives one for each file. */
const watches = new Map<number, Set<{ written: boolean }>>();
const events = Buffer.alloc(256 * EVENT_BYTES);

function readEvents(): void {
  for (let bytes; inotify >= 0 && (bytes = system('read', inotify, events, events.length)) > 0;) {
    for (let at = 0; at < bytes; at += EVENT_BYTES) {
      const id = events.readInt32LE(at);
      const touched = id === OVERFLOW ? [...watches.values()] : [watches.get(id) ?? []];
      for (const states of touched) for (const state of states) state.written = true;
    }
  }
}

function closeIfUnused(): undefined {
  if (watches.size > 0) return;
  // Closing waits some milliseconds for the kernel.
  close(inotify, () => undefined);
  inotify = -1;
}

/**
 * Starts to watch an open file, which may then be closed. Unlike `fs.watch`, it tells a write from a
 * `chmod`, and answers at once. Gives nothing if the system has no inotify watch to spare.
 */
export function watchWrites(fd: number): WriteWatch | undefined {
  if (process.platform !== 'linux') return undefined;
  readEvents();
  if (inotify < 0) {
    const raw = system('inotify_init1', O_NONBLOCK | O_CLOEXEC);
    if (raw < 0) return undefined;
    inotify = tracked(raw);
  }
  const id = system('inotify_add_watch', inotify, `/proc/self/fd/${fd}`, IN_MODIFY);
  if (id < 0) return closeIfUnused();
  const state = { written: false };
  const states = (watches.get(id) ?? new Set()).add(state);
  watches.set(id, states);
  return {
    get written() {
      readEvents();
      return state.written;
    },
    close() {
      if (!states.delete(state) || states.size > 0) return;
      watches.delete(id);
      system('inotify_rm_watch', inotify, id);
      closeIfUnused();
    },
  };
}
