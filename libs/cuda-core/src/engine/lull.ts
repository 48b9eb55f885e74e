import { now } from './poller';
import { hasEnded, type Point, type Timeline } from './queue/timeline';
import type { Runtime } from './runtime';

/** Added to twice the time that the devices took to drain, for how long work may be held back. */
const GRACE_MS = 20;

/**
 * Makes a quiet moment on devices that have none, by keeping new work on the host until what the driver
 * has been given has ended.
 *
 * It first waits, holding nothing back, for the work that is already queued. A kernel that never ends
 * therefore delays nothing, and one that starts meanwhile costs a single pause.
 */
export class Lull {
  #trial: { since: number; ends: Point[] } | undefined;
  #holdUntil = 0;

  constructor(private readonly runtime: Runtime) {}

  /** Whether timelines must give the driver nothing more. */
  get holdsWork(): boolean {
    return this.#holdUntil !== 0 && now() < this.#holdUntil;
  }

  /** Takes the next step. Once this returns true no kernel is running, and none starts until `end`. */
  approach(): boolean {
    const busy = [...this.runtime.devices.values()].flatMap((device) => [...device.busy]);
    if (this.holdsWork) return busy.every((timeline) => timeline.isDrained());
    const { since, ends } = (this.#trial ??= { since: now(), ends: busy.map(endOf) });
    for (const end of ends) if (!hasEnded(end) && !end.timeline.isDone(end.sequence)) return false;
    this.#trial = undefined;
    this.#holdUntil = now() + 2 * (now() - since) + GRACE_MS;
    for (const timeline of busy) timeline.revokeCredit();
    return false;
  }

  end(): void {
    if (this.#holdUntil !== 0) this.runtime.poller.wake();
    this.#trial = undefined;
    this.#holdUntil = 0;
  }
}

function endOf(timeline: Timeline): Point {
  timeline.pin(timeline.issued);
  return { timeline, sequence: timeline.issued };
}
