import { AbortError } from '@warpline/cuda-core';

/** Something in a pool, which stays there until this is disposed. */
export interface Loan<T> extends Disposable {
  readonly value: T;
  /** Keeps it from later borrowers, and closes it when the present ones are done. */
  discard(): void;
}

/** What a pool needs to know to open something. */
export interface Order<T> {
  /** Orders with one key share what is opened. */
  readonly key: string;
  /** The signal is aborted when nobody waits for the result any longer. */
  open(signal: AbortSignal): Promise<T>;
}

interface Entry<T> {
  readonly key: string;
  readonly opened: Promise<T>;
  readonly opening: AbortController;
  value?: T;
  users: number;
}

interface Waiter<T> {
  readonly order: Order<T>;
  admit(entry: Entry<T>): void;
}

/**
 * Opens up to so many things on demand, and closes the idle ones, least recently used first, to
 * make room. Borrowers are served in order: one that waits for room holds back those behind it, so
 * that what is in use falls idle and nobody starves.
 */
export class Pool<T extends AsyncDisposable> implements AsyncDisposable {
  /** In the order of their last use. */
  readonly #entries = new Map<string, Entry<T>>();
  readonly #waiters = new Set<Waiter<T>>();
  readonly #closing = new Map<Entry<T>, Promise<void>>();
  #used = 0;

  constructor(
    private readonly capacity: number,
    private readonly onError: (error: unknown) => void,
  ) {}

  /** What is open under a key. */
  peek(key: string): T | undefined {
    return this.#entries.get(key)?.value;
  }

  borrow(order: Order<T>, signal: AbortSignal): Promise<Loan<T>> {
    return new Promise((resolve, reject) => {
      if (signal.aborted) throw new AbortError(signal);
      let held: Entry<T> | undefined;
      const release = () => {
        if (held) this.#release(held);
        else if (this.#waiters.delete(waiter)) this.#admit();
        held = undefined;
      };
      const fail = (error: unknown) => {
        signal.removeEventListener('abort', abort);
        release();
        reject(error);
      };
      const abort = () => fail(new AbortError(signal));
      const waiter: Waiter<T> = {
        order,
        admit: (entry) => {
          held = entry;
          entry.users++;
          entry.opened.then((value) => {
            signal.removeEventListener('abort', abort);
            resolve({ value, discard: () => this.#forget(entry), [Symbol.dispose]: release });
          }, fail);
        },
      };
      signal.addEventListener('abort', abort);
      this.#waiters.add(waiter);
      this.#admit();
    });
  }

  /** Closes everything. The loans must have ended. */
  async [Symbol.asyncDispose](): Promise<void> {
    for (const entry of this.#entries.values()) this.#close(entry);
    await Promise.all(this.#closing.values());
  }

  #admit(): void {
    for (const waiter of this.#waiters) {
      const { order } = waiter;
      const entry = this.#entries.get(order.key) ?? this.#open(order);
      if (!entry) return;
      this.#waiters.delete(waiter);
      waiter.admit(entry);
    }
  }

  /** Gives nothing while there is no room. It starts to make some, if an entry is idle. */
  #open({ key, open }: Order<T>): Entry<T> | undefined {
    if (this.#used === this.capacity) {
      const idle = [...this.#entries.values()].find(({ users }) => users === 0);
      if (idle && this.#closing.size === 0) this.#close(idle);
      return undefined;
    }
    const opening = new AbortController();
    const entry: Entry<T> = { key, opening, opened: open(opening.signal), users: 0 };
    entry.opened.then(
      (value) => (entry.value = value),
      () => this.#forget(entry),
    );
    this.#used++;
    this.#entries.set(key, entry);
    return entry;
  }

  #release(entry: Entry<T>): void {
    if (--entry.users > 0) return;
    const isKept = this.#entries.get(entry.key) === entry && entry.value !== undefined;
    if (isKept && this.#entries.delete(entry.key)) this.#entries.set(entry.key, entry);
    else this.#close(entry);
    this.#admit();
  }

  #forget(entry: Entry<T>): void {
    if (this.#entries.get(entry.key) === entry) this.#entries.delete(entry.key);
  }

  #close(entry: Entry<T>): void {
    this.#forget(entry);
    if (entry.value === undefined) entry.opening.abort();
    const closed = entry.opened
      .then(
        (value) => value[Symbol.asyncDispose](),
        () => undefined,
      )
      .catch(this.onError)
      .then(() => {
        this.#used--;
        this.#closing.delete(entry);
        this.#admit();
      });
    this.#closing.set(entry, closed);
  }
}
