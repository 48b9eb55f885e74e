import { inspect } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Hold } from './hold';

/** While a sweep lists what is left. */
let survivors: Set<Hold> | undefined;

/** Only its array refers to one of these, so the two are collected together. */
export class Presence {
  constructor(readonly hold: Hold) {}

  [inspect.custom](): string {
    survivors?.add(this.hold);
    return '';
  }
}

/** Always alive. A listing without it has failed, and says nothing of the others. */
const WITNESS = new Presence(new Hold(undefined));

/** Inspecting a WeakSet is the one way to list it. A WeakRef would keep its target for this turn. */
function list(present: WeakSet<Presence>): Set<Hold> | undefined {
  const found = (survivors = new Set<Hold>());
  inspect(present, { showHidden: true, maxArrayLength: null, customInspect: true, depth: 1 });
  survivors = undefined;
  return found.has(WITNESS.hold) ? found : undefined;
}

let collectGarbage: (() => void) | undefined;

function findCollector(): () => void {
  if (globalThis.gc) return globalThis.gc;
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc') as () => void;
  setFlagsFromString('--no-expose-gc');
  return gc;
}

/** Most arrays are disposed before this many more are made, and so are never registered. */
const NURSERY = 1024;
const MIN_ARRAYS = 2 ** 15;

/**
 * Frees the arrays that a program has forgotten. V8 cannot see device memory, so it collects too
 * seldom, and finalizers never run in a loop that does not yield. So once the arrays or their bytes
 * have doubled, this collects, and looks for itself at which are left.
 */
export class Collector {
  readonly #holds = new Set<Hold>();
  readonly #present = new WeakSet([WITNESS]);
  readonly #finalizers = new FinalizationRegistry<Hold>((hold) => hold.release());
  #nursery: Presence[] = [];
  #scheduled = false;
  #mostArrays = MIN_ARRAYS;
  #mostBytes: number;

  constructor(
    readonly account: { bytes: number },
    readonly minBytes: number,
  ) {
    this.#mostBytes = minBytes;
  }

  watch(presence: Presence): void {
    if (!this.#scheduled) {
      this.#scheduled = true;
      setImmediate(() => {
        this.#scheduled = false;
        this.#register();
      }).unref();
    }
    if (this.#nursery.push(presence) < NURSERY) return;
    this.#register();
    if (this.#holds.size > this.#mostArrays) this.sweep();
  }

  forget(hold: Hold): void {
    this.#holds.delete(hold);
    this.#finalizers.unregister(hold);
  }

  beforeAllocating(): void {
    if (this.account.bytes > this.#mostBytes) this.sweep();
    else this.#mostBytes = Math.min(this.#mostBytes, 4 * this.account.bytes + this.minBytes);
  }

  sweep(): void {
    this.#register();
    (collectGarbage ??= findCollector())();
    const left = list(this.#present) ?? this.#holds;
    for (const hold of this.#holds) if (!left.has(hold)) hold.release();
    this.#mostArrays = Math.max(MIN_ARRAYS, 2 * this.#holds.size);
    this.#mostBytes = Math.max(this.minBytes, 2 * this.account.bytes);
  }

  #register(): void {
    for (const presence of this.#nursery) {
      const { hold } = presence;
      if (!hold.node) continue;
      hold.collector = this;
      this.#holds.add(hold);
      this.#present.add(presence);
      this.#finalizers.register(presence, hold, hold);
    }
    this.#nursery = [];
  }
}
