import type { Context } from '@warpline/cuda-core';
import { Cancellable } from './cancellable';
import type { DeviceBudget } from './device-budget';
import type { Entry } from './entry';

/** Why room is wanted. A lease waits for other leases, a load only for work, a prefetch for nothing. */
export type Purpose = 'lease' | 'load' | 'prefetch';

let claims = 0;

/** One caller's share of a budget, from asking for it until the last work that uses it has ended. */
export abstract class Claim extends Cancellable {
  /** Orders claims by age. */
  readonly serial = claims++;
  /** Set once its owner is done with it, and only queued work is not. */
  isDraining = false;
  /** The entries that it keeps resident. */
  entries: Entry[] = [];
  /** The bytes that it takes beside them. */
  ownBytes = 0;
  /** Set when it was the device that had no room, to the most that the device could offer. */
  deviceCapacity: number | undefined = undefined;
  /** Where it is in the list of those that have room, or -1. */
  slot = -1;
  /** How often its queue had tried its waiters when it got its room. */
  grantedAt = -1;

  constructor(
    readonly budget: DeviceBudget,
    readonly context: Context,
    readonly purpose: Purpose,
  ) {
    super();
  }

  /** Claims with the same key can share all of their room. */
  abstract get key(): string;

  /** Takes its room, evicting as needed, or else takes nothing. */
  abstract tryGrant(): boolean;

  /** The room that it needs if it can count only on the entries that pass a test. */
  abstract bytesNeeded(stays: (entry: Entry) => boolean): number;

  /** Names it in the error of a request that it is in the way of. */
  abstract describe(): string;

  /** Evicts for `bytes` that the device does not have. Says whether to try again at once. */
  protected relieveDevice(bytes: number, refusals: number, wholeBlocks?: boolean): boolean {
    const { budget, context } = this;
    this.deviceCapacity = budget.capacity(context);
    return (
      budget.held + this.ownBytes <= this.deviceCapacity &&
      budget.relieveDevice(context, bytes, refusals, wholeBlocks)
    );
  }
}

/** A set of claims, in no order. A `Set` would take a fifth of the time of a lease that hits. */
export class ClaimSet {
  readonly #claims: Claim[] = [];

  get size(): number {
    return this.#claims.length;
  }

  has(claim: Claim): boolean {
    return claim.slot >= 0;
  }

  add(claim: Claim): void {
    claim.slot = this.#claims.push(claim) - 1;
  }

  /** For a claim that is in the set. */
  delete(claim: Claim): void {
    const last = this.#claims.pop() as Claim;
    if (last !== claim) this.#claims[(last.slot = claim.slot)] = last;
    claim.slot = -1;
  }

  filter(accepts: (claim: Claim) => boolean): Claim[] {
    return this.#claims.filter(accepts);
  }

  /** Any `count` of them, or all if there are no more, oldest first. */
  sample(count: number): Claim[] {
    return this.#claims.slice(0, count).sort((a, b) => a.serial - b.serial);
  }
}
