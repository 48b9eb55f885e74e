import type { Done } from './transfer';

/** One job on the host that is done in shares. It ends with the last of them, giving the first error. */
export class Batch {
  #left = 0;
  #error: Error | undefined;

  constructor(private readonly done: Done) {}

  addShare(): void {
    this.#left++;
  }

  endShare(error?: Error): void {
    this.#error ??= error;
    if (--this.#left === 0) this.done(this.#error);
  }
}
