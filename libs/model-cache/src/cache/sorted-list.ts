/** A chunk is split when it passes this length. Insertion moves at most one chunk's items. */
const MAX_CHUNK = 256;

/**
 * Items in the order of a numeric key, then of a tie-breaker, for up to millions of items. Keys lie
 * apart from the items in short flat arrays, so that a search touches few cache lines and no item
 * but the one that it finds. No two items may have the same key and tie.
 */
export class SortedList<T> {
  readonly #keys: number[][] = [];
  readonly #items: T[][] = [];
  readonly #firstKeys: number[] = [];
  readonly #tieOf: (item: T) => number;
  // Where the last search ended: the last item not after what was sought, or index -1.
  #chunk = 0;
  #index = -1;

  constructor(tieOf: (item: T) => number = () => 0) {
    this.#tieOf = tieOf;
  }

  get empty(): boolean {
    return this.#keys.length === 0;
  }

  add(key: number, item: T): void {
    const last = this.#keys.length - 1;
    const lastKeys = last < 0 ? undefined : this.#keys[last];
    // Batches arrive in order, so most items go at the end, and fill their chunks.
    if (!lastKeys || key > lastKeys[lastKeys.length - 1]) {
      if (!lastKeys || lastKeys.length === MAX_CHUNK)
        return this.#insertChunk(last + 1, [key], [item]);
      lastKeys.push(key);
      this.#items[last].push(item);
      return;
    }
    this.#seek(key, this.#tieOf(item));
    const chunk = this.#chunk;
    const [keys, items] = [this.#keys[chunk], this.#items[chunk]];
    keys.splice(this.#index + 1, 0, key);
    items.splice(this.#index + 1, 0, item);
    this.#firstKeys[chunk] = keys[0];
    if (keys.length > MAX_CHUNK) {
      this.#insertChunk(chunk + 1, keys.splice(MAX_CHUNK / 2), items.splice(MAX_CHUNK / 2));
    }
  }

  /** Removes an item that is in the list. */
  delete(key: number, item: T): void {
    this.#seek(key, this.#tieOf(item));
    const chunk = this.#chunk;
    const keys = this.#keys[chunk];
    keys.splice(this.#index, 1);
    this.#items[chunk].splice(this.#index, 1);
    if (keys.length > 0) this.#firstKeys[chunk] = keys[0];
    else for (const list of [this.#keys, this.#items, this.#firstKeys]) list.splice(chunk, 1);
  }

  /** The last item whose key is at most `key`. Continue with `previous`. Hot path. */
  atOrBefore(key: number): T | undefined {
    this.#seek(key, Infinity);
    return this.#index < 0 ? undefined : this.#items[this.#chunk][this.#index];
  }

  /** The item before the one last returned. */
  previous(): T | undefined {
    if (--this.#index < 0) {
      if (this.#chunk === 0) return undefined;
      this.#index = this.#items[--this.#chunk].length - 1;
    }
    return this.#items[this.#chunk][this.#index];
  }

  /** The first item whose key is at least `key`. */
  atOrAfter(key: number): T | undefined {
    if (this.empty) return undefined;
    this.#seek(key, -Infinity);
    return this.#items[this.#chunk][this.#index + 1] ?? this.#items[this.#chunk + 1]?.[0];
  }

  #seek(key: number, tie: number): void {
    const firstKeys = this.#firstKeys;
    let chunk = 0;
    for (let high = firstKeys.length - 1; chunk < high;) {
      const middle = (chunk + high + 1) >> 1;
      const first = firstKeys[middle];
      if (first < key || (first === key && this.#tiedWithin(middle, 0, tie))) chunk = middle;
      else high = middle - 1;
    }
    const keys = this.#keys[chunk];
    let index = -1;
    let high = keys ? keys.length - 1 : -1;
    // In a long list every probe misses the CPU's cache, so the first two go where evenly spread
    // keys would put the answer, and beside it. They often settle it within one cache line.
    const share =
      chunk + 1 < firstKeys.length
        ? (key - firstKeys[chunk]) / (firstKeys[chunk + 1] - firstKeys[chunk])
        : 0.5;
    let probe = share > 0 ? Math.floor(Math.min(share * (high + 1), high)) : 0;
    for (let guessing = true; index < high; guessing = false) {
      const found = keys[probe];
      if (found < key || (found === key && this.#tiedWithin(chunk, probe, tie))) index = probe;
      else high = probe - 1;
      if (guessing) probe = index < 0 ? high : index + 1;
      else probe = (index + high + 1) >> 1;
    }
    this.#chunk = chunk;
    this.#index = index;
  }

  #tiedWithin(chunk: number, index: number, tie: number): boolean {
    return tie === Infinity || this.#tieOf(this.#items[chunk][index]) <= tie;
  }

  #insertChunk(chunk: number, keys: number[], items: T[]): void {
    this.#keys.splice(chunk, 0, keys);
    this.#items.splice(chunk, 0, items);
    this.#firstKeys.splice(chunk, 0, keys[0]);
  }
}
