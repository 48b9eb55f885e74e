import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Claim, ClaimSet } from './claim';
import type { DeviceBudget } from './device-budget';
import { EndLog } from './end-log';
import { assertCanFit, assertCanWait, fitsBeside, isPinned, isWanted, refusal } from './fit';
import { DEFAULT_TIMEOUT_MS } from './options';
import { type Waiter, WaiterList } from './waiter-list';

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const FIRST_PATIENCE_MS = 100;
/** How many of the oldest waiters a retry may try in vain. Only these can get priority. */
const OLDEST_FEW = 8;
/** Judging visits every lease, so it happens only often enough to average this many a request. */
const LEASES_PER_EVENT = 16;
/** A sweep works and rests by turns, which bounds its share of the event loop. */
const SWEEP_WORK_MS = 1;
const SWEEP_REST_MS = 10;

/** Nobody sees it: a prefetch that fails resolves to false. */
const DROPPED = new Error('There is no room to prefetch');

/**
 * Decides whose turn it is in one budget. A request that fits goes ahead of one that waits. Once only
 * such overtakers are in a waiter's way, it gets priority, and newcomers wait while they end. An
 * overtaker may itself be waiting for newcomers, so if none ends soon, priority pauses until one has.
 *
 * A retry costs the same however many wait. It tries the oldest few, then the smallest until one does
 * not fit, and the twins of each that it grants. Any other can fit only by sharing memory that is
 * held. Finding those takes trying them all, which is left to a sweep in the background.
 */
export class WaitQueue {
  /** The claims that have room. */
  readonly granted = new ClaimSet();
  /** The leases and loads among them whose bytes are on their way. */
  readonly loading = new Set<Claim>();
  // Loads are apart, since they never wait for leases and so must not queue behind them.
  readonly #loads = new WaiterList();
  readonly #leases = new WaiterList();
  /** The waiters that newcomers must let go first. */
  readonly #priorities = new Set<Waiter>();
  /** The waiters that found the device full. */
  readonly #forDevice = new Set<Waiter>();
  readonly #ends = new EndLog();
  #patienceMs = FIRST_PATIENCE_MS;
  #patience: NodeJS.Timeout | undefined;
  #isPaused = false;
  /** When priority began, and the newest claim when it last took effect. */
  #priorityStart = 0;
  #lastOvertaker = 0;
  #newestSerial = 0;
  /** How often waiters have been tried. */
  #tries = 0;
  /** The visits to leases that later events must pay for before waiters are judged again. */
  #judgingDebt = 0;
  #isSweeping = false;
  #isSweepDue = false;

  constructor(readonly budget: DeviceBudget) {}

  get length(): number {
    return this.#loads.length + this.#leases.length;
  }

  get waitsForDevice(): boolean {
    return this.#forDevice.size > 0;
  }

  /** Gives a claim room if it can have it now. Hot path. */
  tryAdmit(claim: Claim): boolean {
    this.#newestSerial = claim.serial;
    return !this.#mustYield(claim) && this.#grant(claim);
  }

  /** Resolves once a claim has room. `timeout` limits the time without progress. */
  async admit(claim: Claim, timeout = DEFAULT_TIMEOUT_MS): Promise<void> {
    if (this.tryAdmit(claim)) return;
    if (claim.purpose === 'prefetch') throw DROPPED;
    assertCanFit(claim);
    if (this.budget.askForRoom(claim) && claim.purpose === 'load') {
      // It would not wait for them, but they may make way at once.
      await nextTurn();
      claim.throwIfCancelled();
      if (this.#grant(claim)) return;
    }
    assertCanWait(claim);
    this.#tries++;
    await new Promise<void>((resolve, reject) => {
      const cancel = () => {
        waiter.settle(claim.reason);
        this.retry();
      };
      const waiter: Waiter = {
        claim,
        bytes: claim.bytesNeeded(() => false),
        key: claim.key,
        horizon: claim.serial,
        progressAt: performance.now(),
        timer: undefined,
        settle: (error) => {
          claim.signal.removeEventListener('abort', cancel);
          this.#remove(waiter);
          if (error) reject(error);
          else resolve();
        },
      };
      claim.signal.addEventListener('abort', cancel);
      this.#listOf(claim).add(waiter);
      if (claim.deviceCapacity !== undefined) this.#forDevice.add(waiter);
      if (timeout <= LONGEST_TIMER_MS) this.#startTimer(waiter, timeout);
      if (this.#mayJudge()) this.#cancelPrefetchesFor(claim);
      if (this.#mustYield(claim)) this.#startPatience();
    });
  }

  /** Forgets a claim that has given up its room. Hot path. */
  end(claim: Claim): void {
    // One that never had room frees none, and its failure is no progress for those behind it.
    if (!this.granted.has(claim)) return;
    this.granted.delete(claim);
    if (this.#mayHelp(claim)) {
      this.#logEnd(claim);
      if (this.#isPaused && claim.serial <= this.#lastOvertaker) this.#resumePriority();
    }
    this.budget.roomChanged(claim);
  }

  /** Gives room to the waiters that can have it. Call it when some may have come free, as from a claim. */
  retry(from?: Claim): void {
    if (!this.#mayHelp(from)) return;
    const judges = this.#mayJudge();
    this.#retryAmong(this.#loads, judges);
    this.#retryAmong(this.#leases, judges);
    this.#tries++;
  }

  /** A lease that began after the waiters were last tried gives back only what they could not use. */
  #mayHelp(claim: Claim | undefined): boolean {
    return this.length > 0 && (claim?.purpose !== 'lease' || claim.grantedAt < this.#tries);
  }

  #retryAmong(list: WaiterList, judges: boolean): void {
    this.#tryOldest(list, judges);
    if (list.length <= OLDEST_FEW) return;
    for (let waiter; (waiter = list.smallest) && this.#tryWithTwins(waiter););
    this.#sweepSoon();
  }

  #tryOldest(list: WaiterList, judges: boolean): void {
    let left = 0;
    for (const waiter of list.oldestFirst()) {
      if (!this.#tryWithTwins(waiter, judges) && ++left === OLDEST_FEW) return;
    }
  }

  #tryWithTwins(waiter: Waiter, judges = false): boolean {
    if (!this.#try(waiter, judges)) return false;
    for (const twin of this.#listOf(waiter.claim).twinsOf(waiter)) if (!this.#try(twin)) break;
    return true;
  }

  /** Says whether a waiter has left, with room or with an error. */
  #try(waiter: Waiter, judges = false): boolean {
    const { claim } = waiter;
    try {
      if (this.#mustYield(claim)) {
        this.#startPatience();
        return false;
      }
      if (!this.#grant(claim)) {
        if (claim.deviceCapacity !== undefined) this.#forDevice.add(waiter);
        if (judges) this.#judge(waiter);
        return false;
      }
      waiter.settle();
    } catch (error) {
      waiter.settle(error as Error);
    }
    return true;
  }

  #sweepSoon(): void {
    this.#isSweepDue = true;
    if (!this.#isSweeping) void this.#sweep();
  }

  /** Does what retries have left undone: judges the oldest waiters, and tries them all. */
  async #sweep(): Promise<void> {
    this.#isSweeping = true;
    while (this.#isSweepDue) {
      let restAt = await rest();
      this.#isSweepDue = false;
      for (const list of [this.#loads, this.#leases]) {
        this.#tryOldest(list, true);
        this.#tries++;
        for (const waiter of list.oldestFirst(this.#newestSerial)) {
          if (this.#tryWithTwins(waiter)) this.retry();
          this.#tries++;
          if (performance.now() > restAt) restAt = await rest();
        }
      }
    }
    this.#isSweeping = false;
  }

  /** Counts an event, and says whether it may visit every lease. If not, a sweep will. */
  #mayJudge(): boolean {
    const isPaid = (this.#judgingDebt -= LEASES_PER_EVENT) <= 0;
    if (isPaid) this.#judgingDebt = this.granted.size;
    else this.#sweepSoon();
    return isPaid;
  }

  /** A load never waits for leases, and a lease of pinned ranges keeps nobody out. Hot path. */
  #mustYield(claim: Claim): boolean {
    if (this.#priorities.size === 0 || this.#isPaused || claim.purpose === 'load') return false;
    for (const first of this.#priorities) {
      if (first.claim.serial < claim.serial) return claim.bytesNeeded(isPinned) > 0;
    }
    return false;
  }

  #listOf({ purpose }: Claim): WaiterList {
    return purpose === 'load' ? this.#loads : this.#leases;
  }

  #grant(claim: Claim): boolean {
    if (!claim.tryGrant()) return false;
    claim.grantedAt = this.#tries;
    this.granted.add(claim);
    return true;
  }

  #judge(waiter: Waiter): void {
    const { claim } = waiter;
    assertCanFit(claim);
    assertCanWait(claim);
    this.#cancelPrefetchesFor(claim);
    if (this.#priorities.has(waiter)) return;
    if (!fitsBeside(claim, ({ serial }) => serial < claim.serial)) return;
    waiter.horizon = this.#newestSerial + 1;
    if (this.#priorities.add(waiter).size === 1) this.#restartPriority();
  }

  #cancelPrefetchesFor(claim: Claim): void {
    const prefetches = this.granted.filter(({ purpose }) => purpose === 'prefetch');
    if (prefetches.length === 0 || !fitsBeside(claim, isWanted)) return;
    if (fitsBeside(claim, () => true)) return;
    for (const prefetch of prefetches) prefetch.cancel(DROPPED);
  }

  #startPatience(): void {
    this.#patience ??= setTimeout(() => {
      this.#patience = undefined;
      this.#isPaused = true;
      this.retry();
    }, this.#patienceMs);
  }

  #restartPriority(): void {
    clearTimeout(this.#patience);
    this.#patience = undefined;
    this.#priorityStart = performance.now();
    this.#resumePriority();
  }

  /** Overtakers have been seen to last this long, so the next ones are given longer. */
  #resumePriority(): void {
    this.#isPaused = false;
    this.#lastOvertaker = this.#newestSerial;
    this.#patienceMs = Math.max(FIRST_PATIENCE_MS, 2 * (performance.now() - this.#priorityStart));
  }

  #remove(waiter: Waiter): void {
    clearTimeout(waiter.timer);
    this.#listOf(waiter.claim).delete(waiter);
    this.#forDevice.delete(waiter);
    if (this.#priorities.delete(waiter)) this.#restartPriority();
  }

  #logEnd({ serial }: Claim): void {
    this.#ends.add(serial, performance.now());
    // Only now does visiting every waiter cost no more than the ends have.
    if (this.#ends.length <= this.length) return;
    for (const list of [this.#loads, this.#leases])
      for (const waiter of list.oldestFirst()) this.#updateProgress(waiter);
    this.#ends.clear();
  }

  #updateProgress(waiter: Waiter): void {
    waiter.progressAt = Math.max(waiter.progressAt, this.#ends.lastBefore(waiter.horizon));
  }

  /** Ends a wait `timeout` after its last progress. */
  #startTimer(waiter: Waiter, timeout: number): void {
    const since = waiter.progressAt;
    const check = () => {
      this.#updateProgress(waiter);
      if (waiter.progressAt === since && this.#isLoadingBefore(waiter.horizon))
        waiter.progressAt = performance.now();
      if (waiter.progressAt > since) this.#startTimer(waiter, timeout);
      else this.#timeOut(waiter, timeout);
    };
    // Node keeps a list of timers for each distinct delay.
    waiter.timer = setTimeout(check, Math.max(0, Math.ceil(since + timeout - performance.now())));
  }

  #isLoadingBefore(horizon: number): boolean {
    for (const { serial } of this.loading) if (serial < horizon) return true;
    return false;
  }

  #timeOut(waiter: Waiter, timeout: number): void {
    const { claim } = waiter;
    try {
      if (!this.#grant(claim)) throw refusal(claim, ` It waited ${timeout} ms in vain.`);
      waiter.settle();
    } catch (error) {
      waiter.settle(error as Error);
    }
    this.budget.roomChanged();
  }
}

/** Pauses a sweep, and gives the time of its next pause. */
async function rest(): Promise<number> {
  await new Promise((resolve) => setTimeout(resolve, SWEEP_REST_MS));
  return performance.now() + SWEEP_WORK_MS;
}
