import TinyQueue from 'tinyqueue';
import { StringTable } from './string-table';
import { Kind, type Vocabulary } from './vocabulary';

/** Two neighbouring symbols that could be joined, by their offsets in the word. */
interface Pair {
  readonly start: number;
  readonly middle: number;
  readonly end: number;
  readonly rank: number;
}

const SPACE = 0x20;

/** Byte-pair encoding: starts from characters, and keeps joining the best pair of neighbours. */
export class Merger {
  readonly #kinds: Vocabulary['kinds'];
  readonly #names: StringTable;
  readonly #order: StringTable | ArrayLike<number>;
  #key = new Uint8Array(64);

  constructor({ names, kinds, order }: Vocabulary) {
    this.#kinds = kinds;
    this.#names = new StringTable(names);
    this.#order = 'merges' in order ? new StringTable(order.merges) : order.scores;
  }

  /** The token of any kind that has this name, or -1. */
  find(name: string): number {
    const bytes = Buffer.from(name);
    return this.#names.find(bytes, 0, bytes.length);
  }

  /** The token that part of a word spells, or -1. Text never makes a control token. */
  tokenOf(word: Uint8Array, start: number, end: number): number {
    const id = this.#names.find(word, start, end);
    return id >= 0 && (this.#kinds[id] === Kind.normal || this.#kinds[id] === Kind.added) ? id : -1;
  }

  /** Calls `emit` with each of the symbols that are left when no more can be joined. */
  merge(word: Uint8Array, emit: (start: number, end: number) => void): void {
    const { length } = word;
    // By a symbol's start: its end, or 0 once it has been joined to the one before.
    const ends = new Int32Array(length);
    // By a symbol's end: its start.
    const starts = new Int32Array(length + 1);
    const pairs = new TinyQueue<Pair>([], (a, b) => a.rank - b.rank || a.start - b.start);
    const offer = (middle: number) => {
      if (middle === 0 || middle === length) return;
      const [start, end] = [starts[middle], ends[middle]];
      const rank = this.#rank(word, start, middle, end);
      if (rank !== undefined) pairs.push({ start, middle, end, rank });
    };

    for (let start = 0, end = 1; start < length; start = end++) {
      while (end < length && (word[end] & 0xc0) === 0x80) end++;
      ends[start] = end;
      starts[end] = start;
      offer(start);
    }
    for (let pair = pairs.pop(); pair; pair = pairs.pop()) {
      const { start, middle, end } = pair;
      if (ends[start] !== middle || ends[middle] !== end) continue;
      ends[start] = end;
      ends[middle] = 0;
      starts[end] = start;
      offer(start);
      offer(end);
    }
    for (let start = 0; start < length; start = ends[start]) emit(start, ends[start]);
  }

  #rank(word: Uint8Array, start: number, middle: number, end: number): number | undefined {
    const id = this.tokenOf(word, start, end);
    if (id < 0) return undefined;
    if (!(this.#order instanceof StringTable)) return -this.#order[id];
    if (this.#key.length <= end - start) this.#key = new Uint8Array(2 * (end - start));
    let length = 0;
    for (let i = start; i < end; i++) {
      if (i === middle) this.#key[length++] = SPACE;
      this.#key[length++] = word[i];
    }
    const rank = this.#order.find(this.#key, 0, length);
    return rank < 0 ? undefined : rank;
  }
}
