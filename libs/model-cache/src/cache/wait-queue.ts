import { setImmediate as nextTurn } from 'node:timers/promises';
import { CapacityError } from '../errors';
import { sumOf } from '../range';
import { type Claim, ClaimSet } from './claim';
import type { DeviceBudget } from './device-budget';
import type { Entry } from './entry';
import { inTheWay } from './lease';
import { DEFAULT_TIMEOUT_MS } from './options';

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const FIRST_PATIENCE_MS = 100;
/** Only the oldest few waiters are considered for priority, since judging one visits every lease. */
const MAX_JUDGED = 8;

/** Nobody sees it: a prefetch that fails resolves to false. */
const DROPPED = new Error('There is no room to prefetch');

interface Waiter {
  readonly claim: Claim;
  /** The end of a claim older than this counts as progress. There are only so many. */
  horizon: number;
  /** Whether newcomers must let it go first. */
  hasPriority: boolean;
  timer: NodeJS.Timeout | undefined;
  settle(error?: Error): void;
}

/**
 * Decides whose turn it is in one budget. A request that fits goes ahead of one that waits. Once only
 * such overtakers are in a waiter's way, it gets priority, and newcomers wait while they end. An
 * overtaker may itself be waiting for newcomers, so if none ends soon, priority pauses until one has.
 */
export class WaitQueue {
  /** The claims that have room. */
  readonly granted = new ClaimSet();
  /** Oldest first. */
  readonly #waiters = new Set<Waiter>();
  #priorities = 0;
  #patienceMs = FIRST_PATIENCE_MS;
  #patience: NodeJS.Timeout | undefined;
  #isPaused = false;
  /** When priority began, and the newest claim when it last took effect. */
  #priorityStart = 0;
  #lastOvertaker = 0;
  #newestSerial = 0;
  /** How often waiters have been tried. */
  #tries = 0;

  constructor(readonly budget: DeviceBudget) {}

  get length(): number {
    return this.#waiters.size;
  }

  get waitsForDevice(): boolean {
    for (const { claim } of this.#waiters) if (claim.deviceCapacity !== undefined) return true;
    return false;
  }

  /** Gives a claim room if it can have it now. Hot path. */
  tryAdmit(claim: Claim): boolean {
    this.#newestSerial = claim.serial;
    return !(this.#priorities > 0 && !this.#isPaused && mustYield(claim)) && this.#grant(claim);
  }

  /** Resolves once a claim has room. `timeout` limits the time without progress. */
  async admit(claim: Claim, timeout = DEFAULT_TIMEOUT_MS): Promise<void> {
    if (this.tryAdmit(claim)) return;
    if (claim.purpose === 'prefetch') throw DROPPED;
    this.#assertCanFit(claim);
    if (this.budget.askForRoom(claim) && claim.purpose === 'load') {
      // It would not wait for them, but they may make way at once.
      await nextTurn();
      claim.throwIfCancelled();
      if (this.#grant(claim)) return;
    }
    this.#assertCanWait(claim);
    this.#tries++;
    await new Promise<void>((resolve, reject) => {
      const cancel = () => {
        waiter.settle(claim.reason);
        this.retry();
      };
      const waiter: Waiter = {
        claim,
        horizon: claim.serial,
        hasPriority: false,
        timer:
          timeout > LONGEST_TIMER_MS
            ? undefined
            : setTimeout(() => this.#timeOut(waiter, timeout), timeout),
        settle: (error) => {
          claim.signal.removeEventListener('abort', cancel);
          this.#remove(waiter);
          if (error) reject(error);
          else resolve();
        },
      };
      claim.signal.addEventListener('abort', cancel);
      this.#waiters.add(waiter);
      this.#cancelPrefetchesFor(claim);
      if (this.#priorities > 0 && !this.#isPaused) this.#startPatience();
    });
  }

  /** Forgets a claim that has given up its room. Hot path. */
  end(claim: Claim): void {
    this.granted.delete(claim);
    if (this.#mayHelp(claim)) {
      for (const { horizon, timer } of this.#waiters) if (claim.serial < horizon) timer?.refresh();
      if (this.#isPaused && claim.serial <= this.#lastOvertaker) this.#resumePriority();
    }
    this.budget.roomChanged(claim);
  }

  /** Gives room to the waiters that can have it. Call it when some may have come free, as from a claim. */
  retry(from?: Claim): void {
    if (!this.#mayHelp(from)) return;
    let isBehindPriority = false;
    let judged = 0;
    for (const waiter of this.#waiters) {
      const { claim } = waiter;
      try {
        if (isBehindPriority && !this.#isPaused && mustYield(claim)) this.#startPatience();
        else if (this.#grant(claim)) waiter.settle();
        else if (claim.purpose === 'load' || judged++ < MAX_JUDGED) this.#judge(waiter);
      } catch (error) {
        waiter.settle(error as Error);
      }
      isBehindPriority ||= waiter.hasPriority;
    }
    this.#tries++;
  }

  /** A lease that began after the waiters were last tried gives back only what they could not use. */
  #mayHelp(claim: Claim | undefined): boolean {
    return this.#waiters.size > 0 && (claim?.purpose !== 'lease' || claim.grantedAt < this.#tries);
  }

  #grant(claim: Claim): boolean {
    if (!claim.tryGrant()) return false;
    claim.state = 'held';
    claim.grantedAt = this.#tries;
    this.granted.add(claim);
    return true;
  }

  #judge(waiter: Waiter): void {
    const { claim } = waiter;
    this.#assertCanFit(claim);
    this.#assertCanWait(claim);
    this.#cancelPrefetchesFor(claim);
    if (waiter.hasPriority || !this.#fitsBeside(claim, ({ serial }) => serial < claim.serial))
      return;
    waiter.hasPriority = true;
    waiter.horizon = this.#newestSerial + 1;
    if (this.#priorities++ === 0) this.#restartPriority();
  }

  #cancelPrefetchesFor(claim: Claim): void {
    const prefetches = [...this.granted].filter(({ purpose }) => purpose === 'prefetch');
    if (prefetches.length === 0 || !this.#fitsBeside(claim, isWanted)) return;
    if (this.#fitsBeside(claim, () => true)) return;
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
    this.#waiters.delete(waiter);
    if (!waiter.hasPriority) return;
    waiter.hasPriority = false;
    this.#priorities--;
    this.#restartPriority();
  }

  #timeOut(waiter: Waiter, timeout: number): void {
    const { claim, horizon } = waiter;
    const isLoading = (other: Claim) =>
      other.state === 'loading' && isWanted(other) && other.serial < horizon;
    if ([...this.granted].some(isLoading)) return void waiter.timer?.refresh();
    try {
      if (!this.#grant(claim)) throw this.#refusal(claim, ` It waited ${timeout} ms in vain.`);
      waiter.settle();
    } catch (error) {
      waiter.settle(error as Error);
    }
    this.budget.roomChanged();
  }

  #assertCanFit(claim: Claim): void {
    if (!this.#fitsBeside(claim, () => false)) throw this.#refusal(claim, '', () => false);
  }

  /** Throws unless what a claim may wait for could make room. */
  #assertCanWait(claim: Claim): void {
    const { all } = this.budget;
    const mayChange = all.some((budget) => budget.queue.granted.size > 0 || budget.isUnmapping);
    if (!mayChange || (claim.purpose === 'load' && !this.#fitsBeside(claim, isWanted))) {
      throw this.#refusal(claim, '');
    }
  }

  #fitsBeside(claim: Claim, stays: (other: Claim) => boolean): boolean {
    const { needed, free } = this.#sizesBeside(claim, stays);
    return needed <= free;
  }

  /** What a claim would need and find, if only pins and the claims that pass a test were left. */
  #sizesBeside(claim: Claim, stays: (other: Claim) => boolean) {
    const { limit, pinned, device } = this.budget;
    const others = [...this.granted].filter(stays);
    const kept = new Set(others.flatMap(({ entries }) => entries));
    const isCounted = ({ pins, outer }: Entry) =>
      pins > 0 || (outer && (outer.pins > 0 || kept.has(outer)));
    const taken =
      pinned +
      sumOf(others, ({ ownBytes }) => ownBytes) +
      sumOf([...kept], (entry) => (isCounted(entry) ? 0 : entry.size));
    return {
      device: device.ordinal,
      needed: claim.bytesNeeded((entry) => entry.pins > 0 || kept.has(entry)),
      free: Math.max(0, Math.min(limit, claim.deviceCapacity ?? limit) - taken),
    };
  }

  #refusal(claim: Claim, detail: string, stays = (_other: Claim) => true): CapacityError {
    const { given, pinned, limit, all } = this.budget;
    const isDevice = claim.deviceCapacity !== undefined || given > limit + 256;
    const others = (isDevice ? all : [this.budget]).flatMap(({ queue }) => [...queue.granted]);
    const leases = others.filter(stays).map((other) => other.describe());
    const explanation =
      (isDevice ? 'the device is out of memory' : `its budget is ${given}`) +
      (pinned > 0 ? `, and loaded ranges pin ${pinned}.` : '.') +
      detail +
      inTheWay(leases);
    const sizes = this.#sizesBeside(claim, stays);
    return new CapacityError(
      isDevice ? 'OUT_OF_MEMORY' : 'OVER_BUDGET',
      { ...sizes, leases },
      explanation,
    );
  }
}

/** A load never waits for leases, and a lease of pinned ranges keeps nobody out. */
function mustYield(claim: Claim): boolean {
  return claim.purpose !== 'load' && claim.bytesNeeded(({ pins }) => pins > 0) > 0;
}

/** Whether a claim will stay until its owner ends it. */
function isWanted({ state, purpose }: Claim): boolean {
  return state !== 'draining' && purpose !== 'prefetch';
}
