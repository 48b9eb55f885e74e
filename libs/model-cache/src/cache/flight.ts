import { AbortError, type Stream } from '@warpline/cuda-core';
import { setMaxListeners } from 'node:events';
import { endOf } from '../range';
import type { Piece, Storage } from '../sources/storage';
import type { Entry } from './entry';
import type { Residency } from './residency';

/** The batch that started a flight. */
export interface FlightOwner {
  onProgress(bytesDone: number): void;
  /** Must let go of the batch's entries before it returns. */
  onFailure(error: unknown): void;
}

/** What a flight works with. */
export interface FlightPath {
  readonly residency: Residency;
  readonly model: { readonly storage: Storage };
  readonly stream: Stream;
  readonly counts: { bytesRead: number };
  /** How many flights are using the stream. */
  flying: number;
}

/** A part of an entry that another entry on the device already holds, or soon will. */
interface Copy {
  readonly from: Entry;
  readonly to: Entry;
  readonly offset: number;
  readonly bytes: number;
}

/**
 * Fills one batch's new entries. Other batches may come to wait for some of them, so when its owner
 * aborts or fails it goes quiet, drops the entries that nobody holds, and starts again on the rest.
 */
export class Flight {
  /** Settles when every entry is resident or gone. */
  readonly done: Promise<void>;
  bytesRead = 0;
  #entries: readonly Entry[];
  #owner: FlightOwner | undefined;
  #controller = sharedController();
  #onQuiet: (() => void)[] = [];

  /** `entries` are in order, each before those that it contains. */
  constructor(
    readonly path: FlightPath,
    entries: Entry[],
    owner: FlightOwner,
  ) {
    this.#entries = entries;
    this.#owner = owner;
    entries.forEach((entry) => (entry.flight = this));
    // Not at once: the caller is still admitting the batch, and progress runs the user's code.
    this.done = Promise.resolve().then(() => this.#run());
  }

  /** Says that nobody needs one of its entries any more. */
  interrupt(): void {
    this.#controller.abort();
  }

  /** Resolves once the entries that nobody needs are gone. */
  async quiet(): Promise<void> {
    if (!this.#controller.signal.aborted) return;
    await new Promise<void>((resolve) => this.#onQuiet.push(resolve));
  }

  async #run(): Promise<void> {
    try {
      while (this.#entries.length > 0) await this.#attempt();
    } finally {
      this.#drop(() => true);
    }
  }

  async #attempt(): Promise<void> {
    const { residency } = this.path;
    const { signal } = this.#controller;
    try {
      if (!signal.aborted) {
        await this.#fill(signal);
        const landed = this.#entries;
        this.#entries = [];
        landed.forEach((entry) => {
          entry.flight = undefined;
          if (entry.holds === 0) residency.settle(entry);
        });
      }
    } catch (error) {
      if (!signal.aborted && !this.#owner) throw error;
      if (!signal.aborted) this.#owner?.onFailure(error);
    }
    this.#owner = undefined;
    this.#drop((entry) => entry.holds === 0);
  }

  #drop(isUnwanted: (entry: Entry) => boolean): void {
    const dropped = this.#entries.filter(isUnwanted);
    this.#entries = this.#entries.filter((entry) => !isUnwanted(entry));
    for (const entry of dropped) this.path.residency.retire(entry);
    this.#controller = sharedController();
    for (const resolve of this.#onQuiet.splice(0)) resolve();
  }

  async #fill(signal: AbortSignal): Promise<void> {
    const { residency, model, stream, counts } = this.path;
    const { pieces, copies } = this.#plan();
    const sources = copies.map(({ from }) => from).filter(({ flight }) => flight !== this);
    for (const source of sources) residency.hold(source);
    this.path.flying++;
    try {
      const onProgress = (bytesDone: number) => this.#owner?.onProgress(bytesDone);
      const bytesRead = await model.storage.transfer(pieces, { stream, signal, onProgress });
      this.bytesRead += bytesRead;
      counts.bytesRead += bytesRead;
      if (copies.length === 0) return;

      await unlessAborted(Promise.all(flightsOf(sources).map(({ done }) => done)), signal);
      try {
        for (const copy of copies)
          bytesOf(copy.to, copy).copyFrom(bytesOf(copy.from, copy), { stream });
      } finally {
        await stream.synchronize();
      }
    } catch (error) {
      // Memory cannot go back to the driver until the copies already submitted have ended. Reuse
      // needs no wait, as it is on this stream, so a failure is not held up behind other flights.
      if (this.path.flying === 1) await stream.synchronize().catch(() => undefined);
      throw error;
    } finally {
      this.path.flying--;
      residency.letGo(sources);
    }
  }

  /** Divides the entries into what must be read and what can be copied on the device. */
  #plan(): { pieces: Piece[]; copies: Copy[] } {
    const pieces: Piece[] = [];
    const copies: Copy[] = [];
    let last: Piece | undefined;
    const read = (piece: Piece): void => {
      if (last && endOf(last) === piece.offset && continues(last, piece)) {
        const { offset, memory, at } = last;
        pieces[pieces.length - 1] = last = { offset, bytes: last.bytes + piece.bytes, memory, at };
      } else {
        pieces.push((last = piece));
      }
    };
    const { index } = this.path.residency;
    this.#entries.forEach((entry) => {
      if (!entry.mayOverlap) return read(entry);
      for (let offset = entry.offset; offset < endOf(entry);) {
        // Only entries that are filled earlier count, so that no two can wait for each other.
        const { range: from, end } = index.coverOf(offset, entry.serial);
        const bytes = Math.min(from ? end : index.startAfter(offset), endOf(entry)) - offset;
        if (from) copies.push({ from, to: entry, offset, bytes });
        else read(bytes === entry.bytes ? entry : entry.part({ offset, bytes }));
        offset += bytes;
      }
    });
    return { pieces, copies };
  }
}

/** The flights that some entries are waiting for. */
export function flightsOf(entries: readonly Entry[]): Flight[] {
  const flights = new Set<Flight>();
  entries.forEach(({ flight }) => flight && flights.add(flight));
  return [...flights];
}

function continues(before: Piece, after: Piece): boolean {
  return before.memory === after.memory && before.at + before.bytes === after.at;
}

function bytesOf(entry: Entry, { offset, bytes }: Copy) {
  const start = entry.at + offset - entry.offset;
  return entry.slab.memory.slice(start, start + bytes);
}

/** Each signal belongs to one attempt, so the listener goes with it. */
function unlessAborted(work: Promise<unknown>, signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve, reject) => {
    work.then(resolve, reject);
    if (signal.aborted) reject(new AbortError(signal));
    signal.addEventListener('abort', () => reject(new AbortError(signal)));
  });
}

/** Its signal is given to many uploads at once, which Node would warn of as a leak. */
function sharedController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}
