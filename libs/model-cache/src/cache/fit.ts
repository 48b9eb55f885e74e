// Whether a claim could fit in its budget, and the error that says why it does not.
import { CapacityError } from '../errors';
import { sumOf } from '../range';
import type { Claim } from './claim';
import type { Entry } from './entry';
import { inTheWay } from './lease';

/** Thousands of waiters may fail together, behind thousands of leases. */
const MAX_DESCRIBED = 64;

export function isPinned({ pins }: Entry): boolean {
  return pins > 0;
}

/** Whether a claim will stay until its owner ends it. */
export function isWanted({ isDraining, purpose }: Claim): boolean {
  return !isDraining && purpose !== 'prefetch';
}

/** Throws unless a claim would fit once every lease had ended. */
export function assertCanFit(claim: Claim): void {
  if (claim.bytesNeeded(isPinned) > freeBeside(claim, claim.budget.pinned))
    throw refusal(claim, '', true);
}

/** Throws unless what a claim may wait for could make room. */
export function assertCanWait(claim: Claim): void {
  const { all } = claim.budget;
  const mayChange = all.some((budget) => budget.queue.granted.size > 0 || budget.isUnmapping);
  if (!mayChange || (claim.purpose === 'load' && !fitsBeside(claim, isWanted))) {
    throw refusal(claim, '');
  }
}

/** Whether a claim would fit if only pins and the claims that pass a test were left. */
export function fitsBeside(claim: Claim, stays: (other: Claim) => boolean): boolean {
  const { queue, pinned } = claim.budget;
  const others = queue.granted.filter(stays);
  const kept = new Set(others.flatMap(({ entries }) => entries));
  const isCounted = ({ pins, outer }: Entry) =>
    pins > 0 || (outer && (outer.pins > 0 || kept.has(outer)));
  const taken =
    pinned +
    sumOf(others, ({ ownBytes }) => ownBytes) +
    sumOf([...kept], (entry) => (isCounted(entry) ? 0 : entry.size));
  const needed = claim.bytesNeeded((entry) => isPinned(entry) || kept.has(entry));
  return needed <= freeBeside(claim, taken);
}

function freeBeside({ budget, deviceCapacity = Infinity }: Claim, taken: number): number {
  return Math.max(0, Math.min(budget.limit, deviceCapacity) - taken);
}

/** `isHopeless`: it would not fit even if every lease ended. */
export function refusal(claim: Claim, detail: string, isHopeless = false): CapacityError {
  const { given, pinned, held, limit, all, device } = claim.budget;
  const isDevice = claim.deviceCapacity !== undefined || given > limit + 256;
  const budgets = isHopeless ? [] : isDevice ? all : [claim.budget];
  const others = budgets.flatMap(({ queue }) => queue.granted.sample(MAX_DESCRIBED));
  const leases = others.slice(0, MAX_DESCRIBED).map((other) => other.describe());
  const count = sumOf(budgets, ({ queue }) => queue.granted.size);
  const explanation =
    (isDevice ? 'the device is out of memory' : `its budget is ${given}`) +
    (pinned > 0 ? `, and loaded ranges pin ${pinned}.` : '.') +
    detail +
    inTheWay(leases, count);
  const needed = claim.bytesNeeded(isHopeless ? isPinned : ({ holds }) => holds > 0);
  const free = freeBeside(claim, isHopeless ? pinned : held);
  return new CapacityError(
    isDevice ? 'OUT_OF_MEMORY' : 'OVER_BUDGET',
    { device: device.ordinal, needed, free, leases },
    explanation,
  );
}
