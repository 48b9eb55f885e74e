import type { DeviceBytes } from '../sources/storage';
import { type Entry, isResident, type Window } from './entry';
import type { IdleList } from './idle-list';
import type { RangeIndex } from './range-index';

/** Unchecked members of cuda-core's memory, which it keeps out of its public types. */
interface Lending extends DeviceBytes {
  readonly loanKey: object;
  sliceOfLoan(loanKey: object, start: number, end: number): DeviceBytes;
}

/** The notes that the index keeps beside a pinned entry once it has been looked up. */
const [LOAN_KEY, SLAB_MEMORY, SLAB_OFFSET] = [0, 1, 2];

/**
 * Answers lookups on one device. Among a million entries, reading one costs more than the whole
 * search. A pinned entry has no recency to update, so it is answered from its notes. Hot path.
 */
export class Lookups {
  readonly #isResident = (entry: Entry): boolean => this.#hasNotes() || isResident(entry);

  constructor(
    readonly index: RangeIndex<Entry>,
    readonly idle: IdleList,
  ) {}

  /** A resident entry that contains a range. It does not count as a use. */
  entryWith(offset: number, bytes: number): Entry | undefined {
    return this.index.find(offset, bytes, this.#isResident);
  }

  /** The memory of a range inside a resident entry, which counts as a use of it. */
  memoryOf(offset: number, bytes: number): DeviceBytes | undefined {
    const entry = this.entryWith(offset, bytes);
    if (entry === undefined) return undefined;
    const { cursor } = this.index;
    if (cursor && this.#hasNotes()) {
      const start = (cursor.note(SLAB_OFFSET) as number) + offset - cursor.key;
      const memory = cursor.note(SLAB_MEMORY) as Lending;
      return memory.sliceOfLoan(cursor.note(LOAN_KEY) as object, start, start + bytes);
    }
    const window = (entry.window ??= entry.borrow(entry));
    if (entry.pinned)
      cursor?.setNotes((window as Window & Lending).loanKey, entry.memory, entry.at);
    if (entry.idle) this.idle.touch(entry);
    const skipped = offset - entry.offset;
    return window.slice(skipped, skipped + bytes);
  }

  /** Call it when an entry loses its last pin. */
  forget(unpinned: Entry): void {
    this.index.find(unpinned.offset, unpinned.bytes);
    if (this.#hasNotes()) this.index.cursor?.setNotes();
  }

  #hasNotes(): boolean {
    return this.index.cursor?.note(LOAN_KEY) !== undefined;
  }
}
