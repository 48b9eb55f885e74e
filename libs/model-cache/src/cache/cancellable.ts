import { AbortError } from '@warpline/cuda-core';
import { once, setMaxListeners } from 'node:events';

/** The requests that follow each signal. They share a listener, since adding one visits all the others. */
const followers = new WeakMap<AbortSignal, Set<Cancellable>>();

function cancelFollowers(this: AbortSignal): void {
  for (const request of followers.get(this) ?? []) request.cancel(new AbortError(this));
}

/** A request that its caller, its cache or a more urgent request may stop. */
export class Cancellable {
  /** Why it was cancelled. */
  reason: Error | undefined = undefined;
  #controller: AbortController | undefined = undefined;

  /** Aborted when it is cancelled. It is made on demand, since a hit never waits. */
  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      // It is given to many uploads at once, which Node would warn of as a leak.
      setMaxListeners(0, this.#controller.signal);
      if (this.reason) this.#controller.abort();
    }
    return this.#controller.signal;
  }

  /** Stops it waiting or loading. */
  cancel(reason: Error): void {
    this.reason ??= reason;
    this.#controller?.abort();
  }

  throwIfCancelled(): void {
    if (this.reason) throw this.reason;
  }

  /** Waits for others' work, but not once it has been cancelled. */
  async unlessCancelled(work: Promise<unknown>[]): Promise<void> {
    if (work.length === 0) return;
    this.throwIfCancelled();
    await Promise.race([Promise.all(work), once(this.signal, 'abort')]);
    this.throwIfCancelled();
  }

  /** Lets a caller's signal cancel it, until the result is disposed. */
  follow(signal: AbortSignal | undefined): Disposable | undefined {
    if (!signal) return undefined;
    const requests = followers.get(signal) ?? new Set();
    followers.set(signal, requests.add(this));
    if (requests.size === 1) signal.addEventListener('abort', cancelFollowers);
    const stop = () => {
      requests.delete(this);
      if (requests.size === 0) signal.removeEventListener('abort', cancelFollowers);
    };
    return { [Symbol.dispose]: stop };
  }
}

/** Takes over a claim that has just been awaited. Its cache may have been disposed in between. */
export function accept<T extends Cancellable & { end(): void }>(claim: T): T {
  if (!claim.reason) return claim;
  claim.end();
  throw claim.reason;
}
