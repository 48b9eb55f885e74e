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
    if (this.empty) return this.#insertChunk(0, [key], [item]);
    this.#seek(key, this.#tieOf(item));
    const chunk = this.#chunk;
    const [keys, items] = [this.#keys[chunk], this.#items[chunk]];
    insertAt(keys, this.#index + 1, key);
    insertAt(items, this.#index + 1, item);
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
    for (let high = keys ? keys.length - 1 : -1; index < high;) {
      const middle = (index + high + 1) >> 1;
      const found = keys[middle];
      if (found < key || (found === key && this.#tiedWithin(chunk, middle, tie))) index = middle;
      else high = middle - 1;
    }
    this.#chunk = chunk;
    this.#index = index;
  }

  #tiedWithin(chunk: number, index: number, tie: number): boolean {
    return tie === Infinity || this.#tieOf(this.#items[chunk][index]) <= tie;
  }

  #insertChunk(chunk: number, keys: number[], items: T[]): void {
    insertAt(this.#keys, chunk, keys);
    insertAt(this.#items, chunk, items);
    insertAt(this.#firstKeys, chunk, keys[0]);
  }
}

function insertAt<T>(list: T[], index: number, item: T): void {
  if (index === list.length) list.push(item);
  else list.splice(index, 0, item);
}
