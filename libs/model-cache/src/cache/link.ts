import { AbortError } from '@warpline/cuda-core';

/** Two keep the link busy while one hands over, and leave a miss little to compete with. */
const PREFETCHES_AT_ONCE = 2;

/** Takes turns on the way from the host to a device. Prefetches have it only while no miss does. */
export class Link {
  #misses = 0;
  #prefetches = 0;
  readonly #waiting = new Set<() => void>();

  forMiss(): Disposable {
    this.#misses++;
    return { [Symbol.dispose]: () => (this.#misses--, this.#startPrefetches()) };
  }

  forPrefetch(signal: AbortSignal): Promise<Disposable> {
    return new Promise((resolve, reject) => {
      const abort = () => (this.#waiting.delete(start), reject(new AbortError(signal)));
      const start = () => {
        signal.removeEventListener('abort', abort);
        this.#prefetches++;
        resolve({ [Symbol.dispose]: () => (this.#prefetches--, this.#startPrefetches()) });
      };
      if (signal.aborted) return abort();
      signal.addEventListener('abort', abort);
      this.#waiting.add(start);
      this.#startPrefetches();
    });
  }

  #startPrefetches(): void {
    for (const start of this.#waiting) {
      if (this.#misses > 0 || this.#prefetches === PREFETCHES_AT_ONCE) return;
      this.#waiting.delete(start);
      start();
    }
  }
}
