import { isMainThread } from 'node:worker_threads';
import type { Timeline } from './queue/timeline';
import type { Cleanup, Lifetime } from './lifetime';
import { type Interest, now, type Pollable } from './poller';
import type { Runtime } from './runtime';

type Scope = NonNullable<Cleanup['blocksOn']>;

/** The poller looks at every timeline. A disposal looks at a few, so that its cost is bounded. */
const POLLED_AT_ONCE = 16;
/** How long releases that nobody awaits wait for an idle device, and what may wait longer to be reused. */
const PARKED_MS = 1000;
const PARKED_BYTES = 64 * 2 ** 20;

/**
 * Releases disposed resources when that is safe and will not block. `cuMemFree` and its like wait
 * for every running kernel, which is a deadlock if one of them waits for JavaScript, so those calls
 * are parked until the device is idle, or a lull has been made for them.
 */
export class Reaper implements Pollable {
  readonly #runtime: Runtime;
  readonly #fresh = new Set<Lifetime>();
  /** How many resources wait for work on each timeline. */
  readonly #waiting = new Map<Timeline, number>();
  readonly #parked = new Map<Scope, Set<Lifetime>>();
  /** The parked resources that have a `reuseKey`. */
  readonly #reusable = new Map<string, Lifetime[]>();
  #awaited = 0;
  /** How many of the awaited releases need an idle device. */
  #awaitedBlocking = 0;
  #parkedSince: number | undefined;
  #overdue = false;
  #polling = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  get interest(): Interest {
    if (this.#fresh.size + this.#waiting.size + this.#parked.size === 0) return 'none';
    return this.urgency;
  }

  /** The end of a process frees everything, but the end of a worker does not. */
  get urgency(): Interest {
    return this.#awaited > 0 || !isMainThread ? 'foreground' : 'background';
  }

  /** Takes a disposed resource whose release may have become possible. */
  add(lifetime: Lifetime): void {
    this.#fresh.add(lifetime);
    if (!this.#polling) this.#runtime.poller.watch(this);
  }

  async keepAliveFor(release: Promise<void>, blocking: boolean): Promise<void> {
    this.#awaited++;
    if (blocking) this.#awaitedBlocking++;
    this.#runtime.poller.wake();
    await release;
    this.#awaited--;
    if (blocking) this.#awaitedBlocking--;
  }

  /** Whether a busy device has put off any release. */
  get isBehind(): boolean {
    return this.#parked.size > 0;
  }

  /** Hands over a parked resource to be used again, so that a busy device does not fill up. */
  reuse(scope: Scope, key: string): Lifetime | undefined {
    const alike = this.#reusable.get(key);
    const lifetime = alike?.pop();
    if (!alike?.length) this.#reusable.delete(key);
    if (!lifetime) return undefined;
    this.#parked.get(scope)?.delete(lifetime);
    lifetime.markReleased();
    return lifetime;
  }

  poll(): void {
    // A free or a query would invalidate a capture.
    if (this.#polling || this.interest === 'none' || this.#runtime.capture) return;
    this.#polling = true;
    this.#pollInTurn();
    const { lull } = this.#runtime;
    const quiet = this.#needsLull() && lull.approach();
    do {
      for (const lifetime of this.#fresh) {
        this.#fresh.delete(lifetime);
        this.#consider(lifetime);
      }
      this.#releaseParked(quiet);
    } while (this.#fresh.size > 0);
    if (this.#parked.size === 0) {
      this.#parkedSince = undefined;
      this.#overdue = false;
    }
    if (!this.#needsLull()) lull.end();
    this.#polling = false;
  }

  #needsLull(): boolean {
    if (this.#parked.size === 0) return false;
    if (this.#awaitedBlocking > 0 || this.#overdue) return true;
    if (now() - (this.#parkedSince ??= now()) < PARKED_MS) return false;
    this.#parkedSince = undefined;
    const all = [...this.#parked.values()].flatMap((parked) => [...parked]);
    const bytes = all.reduce((sum, { cleanup }) => sum + (cleanup.reusableBytes ?? Infinity), 0);
    return (this.#overdue = bytes > PARKED_BYTES);
  }

  #pollInTurn(): void {
    let left = Math.min(POLLED_AT_ONCE, this.#waiting.size);
    for (const [timeline, count] of this.#waiting) {
      if (left-- === 0) return;
      this.#waiting.delete(timeline);
      this.#waiting.set(timeline, count);
      timeline.poll();
    }
  }

  #consider(lifetime: Lifetime): void {
    if (lifetime.released || lifetime.holds > 0 || lifetime.children?.size) return;
    const { inOrder, blocksOn, reuseKey } = lifetime.cleanup;
    for (const [timeline, sequence] of inOrder ? [] : lifetime.pendingUses()) {
      if (!timeline.isDone(sequence)) return this.#wait(lifetime, timeline, sequence);
    }
    if (!blocksOn) return this.#release(lifetime);
    const parked = this.#parked.get(blocksOn) ?? new Set<Lifetime>();
    if (parked.has(lifetime)) return;
    this.#parked.set(blocksOn, parked.add(lifetime));
    if (reuseKey === undefined) return;
    const alike = this.#reusable.get(reuseKey) ?? [];
    alike.push(lifetime);
    this.#reusable.set(reuseKey, alike);
  }

  #wait(lifetime: Lifetime, timeline: Timeline, sequence: number): void {
    this.#waiting.set(timeline, (this.#waiting.get(timeline) ?? 0) + 1);
    timeline.after(sequence, () => {
      const left = (this.#waiting.get(timeline) ?? 0) - 1;
      if (left > 0) this.#waiting.set(timeline, left);
      else this.#waiting.delete(timeline);
      this.add(lifetime);
    });
  }

  #releaseParked(quiet: boolean): void {
    for (const [scope, parked] of this.#parked) {
      if (!quiet && !scope.isQuiet()) continue;
      this.#parked.delete(scope);
      for (const lifetime of parked) {
        this.#reusable.delete(lifetime.cleanup.reuseKey ?? '');
        this.#release(lifetime);
      }
    }
  }

  #release(lifetime: Lifetime): void {
    if (lifetime.released || lifetime.holds > 0) return;
    try {
      lifetime.cleanup.release?.();
    } catch {
      // After a sticky fault every free fails, and disposal must not hide the fault's own error.
    }
    lifetime.markReleased();
  }
}
