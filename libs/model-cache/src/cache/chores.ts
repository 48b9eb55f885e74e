/** Work that ends by itself, and after which a batch that did not fit may fit. */
export class Chores {
  readonly #pending = new Set<Promise<unknown>>();
  readonly #onEnd: () => void;

  constructor(onEnd: () => void) {
    this.#onEnd = onEnd;
  }

  get any(): boolean {
    return this.#pending.size > 0;
  }

  /** Runs `then` once `work` has settled. Whoever needs the outcome of `work` awaits it directly. */
  add(work: Promise<unknown>, then?: () => void): void {
    const end = (): void => {
      this.#pending.delete(chore);
      then?.();
      this.#onEnd();
    };
    const chore = work.then(end, end);
    this.#pending.add(chore);
  }

  async finish(): Promise<void> {
    while (this.any) await Promise.all(this.#pending);
  }
}
