import { performance } from 'node:perf_hooks';
import * as timers from 'node:timers';

// Taken at load, so that fake timers installed by a user's tests never reach them.
const { setImmediate, setTimeout, clearTimeout } = timers;
export const now = performance.now.bind(performance);

/** How long after the last sign of progress the poller looks on every turn of the event loop. */
const EAGER_MS = 2;
/** How long waits may be answered by spinning before the event loop must be given a turn. */
const TURN_MS = 1;
const BACKGROUND_MS = 10;
const MAX_SLEEP_MS = 8;
/** The poller sleeps at least this many times as long as its last look took. */
const SLEEP_RATIO = 15;
/** The share by which sleeping may lengthen a long wait. */
const OVERSLEEP = 0.02;

/** Whether something needs polling, and whether the program is waiting for it. */
export type Interest = 'none' | 'background' | 'foreground';

export interface Pollable {
  readonly interest: Interest;
  /** Never throws. */
  poll(): void;
}

/**
 * Waits for the GPU without holding a thread: eagerly while things are moving, then on a timer.
 * Only foreground interest keeps the process alive.
 */
export class Poller {
  readonly #watched = new Set<Pollable>();
  readonly #last: Pollable;
  #timer: NodeJS.Timeout | undefined;
  #immediate = false;
  #eagerUntil = 0;
  #turnStart: number | undefined;

  /** `last` is polled after the others on every tick, to act on what they found. */
  constructor(last: Pollable) {
    this.#last = last;
  }

  /** Polls `source` until it loses interest. */
  watch(source: Pollable): void {
    if (source !== this.#last) this.#watched.add(source);
    const { interest } = source;
    if (interest === 'foreground') this.wake();
    else if (interest === 'background' && !this.#immediate) this.#sleep(BACKGROUND_MS, false);
  }

  /** Notes progress: more is likely soon. */
  wake(): void {
    this.#eagerUntil = now() + EAGER_MS;
    this.#tickSoon();
  }

  /** Waits that end while spinning resolve as microtasks, so a loop of them must be made to yield. */
  maySpin(time: number): boolean {
    if (this.#turnStart === undefined) {
      this.#turnStart = time;
      setImmediate(() => (this.#turnStart = undefined));
    }
    return time - this.#turnStart < TURN_MS;
  }

  #tickSoon(): void {
    if (this.#immediate) return;
    this.#immediate = true;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    setImmediate(this.#tick);
  }

  #sleep(ms: number, keepAlive: boolean): void {
    this.#timer ??= setTimeout(this.#tick, ms).unref();
    if (keepAlive) this.#timer.ref();
  }

  readonly #tick = (): void => {
    const start = now();
    // Set while polling, so that progress noted meanwhile schedules nothing.
    this.#immediate = true;
    this.#timer = undefined;
    for (const source of this.#watched) source.poll();
    this.#last.poll();
    this.#immediate = false;

    let interest = this.#last.interest;
    for (const source of this.#watched) {
      const wanted = source.interest;
      if (wanted === 'none') this.#watched.delete(source);
      else if (interest !== 'foreground') interest = wanted;
    }
    const end = now();
    if (interest === 'background') this.#sleep(BACKGROUND_MS, false);
    else if (interest === 'none') return;
    // By the look's start: one that a collection held up has missed the progress made meanwhile.
    else if (start < this.#eagerUntil) this.#tickSoon();
    else {
      const ms = Math.max(1, (end - start) * SLEEP_RATIO, (end - this.#eagerUntil) * OVERSLEEP);
      this.#sleep(Math.min(MAX_SLEEP_MS, Math.floor(ms)), true);
    }
  };
}
