/** An operation that failed after its caller had returned, and those that were queued behind it. */
export interface Failure {
  readonly error: Error;
  readonly from: number;
  /** The last operation queued before a wait on this stream reported it. Until then, all of them. */
  to: number;
  /** A query failed, which says nothing of the work. */
  readonly harmless: boolean;
}

/** Old fences may still be awaited, but a stream that fails for months must not grow. */
export const KEPT = 256;

/** The errors that the program has been given, on whichever stream. */
const heard = new WeakSet<Error>();

export const isHeard = (error: Error): boolean => heard.has(error);

export function markHeard(error: Error): Error {
  // A promise can be rejected with anything.
  if (Object(error) === error) heard.add(error);
  return error;
}

/** Which of one stream's operations have failed, or may have read the results of one that did. */
export class Failures {
  #all: Failure[] = [];
  #unreported: Failure[] = [];

  get hasUnheard(): boolean {
    return this.#unreported.some(({ error }) => !isHeard(error));
  }

  add(from: number, error: Error, harmless: boolean): void {
    if (this.#unreported.some((other) => other.error === error && other.from <= from)) return;
    if (this.#unreported.length >= KEPT && this.#unreported[0].from <= from) return;
    const failure = { error, from, to: Infinity, harmless };
    this.#unreported.push(failure);
    if (!harmless && this.#all.push(failure) > KEPT) this.#all.shift();
  }

  /** The first failure at or before `sequence` that no wait on this stream has reported. */
  unreported(sequence: number): Failure | undefined {
    if (this.#unreported.length === 0) return undefined;
    return this.#unreported.find(({ from }) => from <= sequence);
  }

  /** As `unreported`, for failures of work only. */
  spoiling(sequence: number): Failure | undefined {
    if (this.#unreported.length === 0) return undefined;
    return this.#unreported.find(({ from, harmless }) => from <= sequence && !harmless);
  }

  /** Why the operation's results cannot be trusted, if they cannot. */
  at(sequence: number): Error | undefined {
    const unreported = this.unreported(sequence);
    if (unreported || this.#all.length === 0) return unreported?.error;
    return this.#all.findLast(({ from, to }) => from <= sequence && sequence <= to)?.error;
  }

  /** As `at`, for a wait that will report it. Work queued after `issued` starts afresh. */
  report(sequence: number, issued: number): Error | undefined {
    const error = this.at(sequence);
    if (error === undefined) return undefined;
    for (const failure of this.#unreported) {
      if (failure.from > sequence) continue;
      failure.to = issued;
      markHeard(failure.error);
    }
    this.#unreported = this.#unreported.filter(({ to }) => to === Infinity);
    return error;
  }
}
