import { Fifo } from '../../base/fifo';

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

/** A failure passes to the streams that wait for the failed work, and the first wait reports it. */
const reported = new WeakSet<Error>();

/** Who is waiting for which operation of one stream. */
export class Waiters {
  count = 0;
  /** How many of them the program is awaiting. */
  foreground = 0;
  readonly #bySequence = new Map<number, Waiter[]>();
  /** Operations that failed after their callers had returned, oldest first, until a wait covers them. */
  readonly #failures = new Fifo<{ sequence: number; error: Error }>();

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

  noteFailure(sequence: number, error: Error): void {
    this.#failures.push({ sequence, error });
  }

  /** The first unreported failure at or before `sequence`. */
  failureBy(sequence: number): Error | undefined {
    const failures = this.#failures;
    while (failures.head && reported.has(failures.head.error)) failures.shift();
    return failures.head && failures.head.sequence <= sequence ? failures.head.error : undefined;
  }

  /** As `failureBy`, for a wait that will report it. It stands for the others up to `sequence`. */
  takeFailure(sequence: number): Error | undefined {
    const first = this.failureBy(sequence);
    for (let error = first; error; error = this.failureBy(sequence)) reported.add(error);
    return first;
  }

  /** Tells those who wait for operations `from` to `to`. */
  notify(from: number, to: number, fault: Error | undefined): void {
    let failure: Error | undefined;
    for (let sequence = from; sequence <= to && this.#bySequence.size > 0; sequence++) {
      const waiters = this.#bySequence.get(sequence);
      if (!waiters) continue;
      this.#bySequence.delete(sequence);
      for (const { listener, foreground } of waiters) {
        this.count--;
        if (foreground) {
          this.foreground--;
          if (!listener.deaf) failure = this.takeFailure(sequence) ?? failure;
        }
        listener(fault ?? failure);
      }
    }
  }
}
