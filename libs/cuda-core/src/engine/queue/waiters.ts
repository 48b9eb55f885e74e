/** Told that an operation has ended, or why it never will. */
export interface Listener {
  (error: Error | undefined): void;
  /** Set once it has failed in some other way, so that an earlier failure is kept for another wait. */
  deaf?: boolean;
}

interface Waiter {
  listener: Listener;
  foreground: boolean;
}

/** Who is waiting for which operation of one stream. */
export class Waiters {
  count = 0;
  /** How many of them the program is awaiting. */
  foreground = 0;
  readonly #bySequence = new Map<number, Waiter[]>();

  /** Whether anyone may ask about exactly this operation. */
  wants(sequence: number): boolean {
    return this.#bySequence.has(sequence);
  }

  want(sequence: number): Waiter[] {
    let waiters = this.#bySequence.get(sequence);
    if (!waiters) this.#bySequence.set(sequence, (waiters = []));
    return waiters;
  }

  add(sequence: number, listener: Listener, foreground: boolean): void {
    this.want(sequence).push({ listener, foreground });
    this.count++;
    if (foreground) this.foreground++;
  }

  /** Tells those who wait for operations `from` to `to`. */
  notify(
    from: number,
    to: number,
    errorAt: (sequence: number, report: boolean) => Error | undefined,
  ): void {
    for (let sequence = from; sequence <= to && this.#bySequence.size > 0; sequence++) {
      const waiters = this.#bySequence.get(sequence);
      if (!waiters) continue;
      this.#bySequence.delete(sequence);
      for (const { listener, foreground } of waiters) {
        this.count--;
        if (foreground) this.foreground--;
        listener(errorAt(sequence, foreground && !listener.deaf));
      }
    }
  }
}
