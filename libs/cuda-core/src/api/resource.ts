import type { Lifetime } from '../engine/lifetime';

const dropped = new FinalizationRegistry<Lifetime>((lifetime) => {
  if (lifetime.disposed) return;
  const { label, runtime } = lifetime;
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

/** @internal Disposes `lifetime` if `owner` is collected first. */
export function reclaimWhenDropped(owner: object, lifetime: Lifetime): void {
  dropped.register(owner, lifetime, lifetime);
}

/** @internal Returns the lifetime of something whose owner is disposing it. */
export function disown(lifetime: Lifetime): Lifetime {
  dropped.unregister(lifetime);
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
  /** Disposes it, and resolves once it has been freed. */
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
