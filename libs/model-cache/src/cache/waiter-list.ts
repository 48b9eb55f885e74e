import type { Claim } from './claim';
import { SortedList } from './sorted-list';

/** A claim that has no room yet. */
export interface Waiter {
  readonly claim: Claim;
  /** The room that it needs if it shares nothing. */
  readonly bytes: number;
  /** Its claim's `key`. */
  readonly key: string;
  /** The end of a claim older than this counts as progress. There are only so many. */
  horizon: number;
  /** When it began to wait, or last saw progress. */
  progressAt: number;
  timer: NodeJS.Timeout | undefined;
  settle(error?: Error): void;
}

/** Waiters by age, by size and by what they ask for. It may change while it is being walked. */
export class WaiterList {
  length = 0;
  readonly #byAge = new SortedList<Waiter>();
  readonly #bySize = new SortedList<Waiter>(({ claim }) => claim.serial);
  readonly #byKey = new Map<string, Set<Waiter>>();

  get smallest(): Waiter | undefined {
    return this.#bySize.atOrAfter(0);
  }

  /** Those whose serials are at most `newest`. */
  *oldestFirst(newest = Infinity): Generator<Waiter> {
    let waiter = this.#byAge.atOrAfter(0);
    while (waiter && waiter.claim.serial <= newest) {
      yield waiter;
      waiter = this.#byAge.atOrAfter(waiter.claim.serial + 1);
    }
  }

  /** Those that ask for the same as this one, oldest first. */
  twinsOf({ key }: Waiter): Iterable<Waiter> {
    return this.#byKey.get(key) ?? [];
  }

  add(waiter: Waiter): void {
    const { claim, bytes, key } = waiter;
    this.length++;
    this.#byAge.add(claim.serial, waiter);
    this.#bySize.add(bytes, waiter);
    this.#byKey.set(key, (this.#byKey.get(key) ?? new Set<Waiter>()).add(waiter));
  }

  /** For a waiter that is in the list. */
  delete(waiter: Waiter): void {
    const { claim, bytes, key } = waiter;
    this.length--;
    this.#byAge.delete(claim.serial, waiter);
    this.#bySize.delete(bytes, waiter);
    const twins = this.#byKey.get(key) as Set<Waiter>;
    twins.delete(waiter);
    if (twins.size === 0) this.#byKey.delete(key);
  }
}
