import type { Lifetime } from '../engine/lifetime';

const dropped = new FinalizationRegistry<Lifetime>((lifetime) => {
  if (lifetime.disposed) return;
  const { label, runtime } = lifetime;
  runtime.driver.noteDropped?.(label);
  if (!runtime.warnedKinds.has(label)) {
    runtime.warnedKinds.add(label);
    process.emitWarning(
      `An undisposed ${label} was garbage-collected and has been reclaimed. ` +
        'Declare it with `using`, or call dispose(). Later ones will not be reported.',
      { type: 'WarplineWarning', code: 'WARPLINE_UNDISPOSED' },
    );
  }
  lifetime.dispose();
});

/** Registering costs a tenth of a launch, so what is disposed at once is spared it. */
const newest: object[] = [];
const NEWEST_ENTRIES = 128;
let scheduled = false;

function registerNewest(): void {
  for (let i = 0; i < newest.length; i += 2) {
    const lifetime = newest[i + 1] as Lifetime;
    if (!lifetime.disposed) dropped.register(newest[i] as object, lifetime, lifetime);
  }
  newest.length = 0;
}

/** @internal Disposes `lifetime` if `owner` is collected first. */
export function reclaimWhenDropped(owner: object, lifetime: Lifetime): void {
  if (newest.push(owner, lifetime) >= NEWEST_ENTRIES) registerNewest();
  if (scheduled) return;
  scheduled = true;
  void Promise.resolve().then(() => {
    scheduled = false;
    registerNewest();
  });
}

/** @internal Returns the lifetime of something whose owner is disposing it. */
export function disown(lifetime: Lifetime): Lifetime {
  if (newest.at(-1) === lifetime) newest.length -= 2;
  else dropped.unregister(lifetime);
  return lifetime;
}

/** Something that must be disposed, with `using`, `await using` or {@link Owned.dispose}. */
export interface Owned extends Disposable, AsyncDisposable {
  /** Whether it, or whatever owns it, has been disposed. */
  readonly disposed: boolean;
  /** Invalidates it at once, and frees it when that is safe and will not block. Never throws. */
  dispose(): void;
  /** The same as {@link Owned.dispose}. */
  [Symbol.dispose](): void;
  /** Disposes it, and resolves once it has been freed, or only a graph or a borrower keeps it. */
  [Symbol.asyncDispose](): Promise<void>;
}

/** The base of contexts, streams, events, graphs, modules and libraries. */
export abstract class Resource implements Owned {
  readonly #lifetime: Lifetime;
  readonly #owned: boolean;

  /** @internal */
  constructor(lifetime: Lifetime, owned = true) {
    this.#lifetime = lifetime;
    this.#owned = owned;
    if (owned) reclaimWhenDropped(this, lifetime);
  }

  /** @internal */
  get lifetime(): Lifetime {
    return this.#lifetime;
  }

  get disposed(): boolean {
    return this.#lifetime.disposed;
  }

  dispose(): void {
    if (this.#owned) disown(this.#lifetime).dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#owned) await disown(this.#lifetime).disposeAndWait();
  }
}
