/** The items that one chunk holds. Insertion moves at most this many. */
const CHUNK = 128;

/**
 * Items in the order of a numeric key, then of a tie-breaker, for up to millions of items. In a list
 * that long each object touched is a miss of the CPU's cache, so keys, ties and items each lie
 * in a flat array, in chunks of a fixed size, and a search reads no item.
 * No two items may have the same key and tie.
 */
export class SortedList<T> {
  readonly #keys: number[] = [];
  readonly #ties: number[] = [];
  readonly #items: (T | undefined)[] = [];
  // For each chunk, in order: its first key, where it starts in the flat arrays, and its length.
  readonly #firstKeys: number[] = [];
  readonly #starts: number[] = [];
  readonly #lengths: number[] = [];
  readonly #spareStarts: number[] = [];
  readonly #tieOf: (item: T) => number;
  // Where the last search ended: the last item not after what was sought, or index -1.
  #chunk = 0;
  #index = -1;

  constructor(tieOf: (item: T) => number = () => 0) {
    this.#tieOf = tieOf;
  }

  get empty(): boolean {
    return this.#starts.length === 0;
  }

  /** The key of the item last returned. */
  get key(): number {
    return this.#keys[this.#found()];
  }

  /** The tie of the item last returned. */
  get tie(): number {
    return this.#ties[this.#found()];
  }

  #found(): number {
    return this.#starts[this.#chunk] + this.#index;
  }

  add(key: number, item: T): void {
    const tie = this.#tieOf(item);
    const keys = this.#keys;
    const lengths = this.#lengths;
    let chunk = lengths.length - 1;
    let index = chunk < 0 ? CHUNK : lengths[chunk];
    // Batches arrive in order, so most items go at the end, and fill their chunks.
    if (chunk < 0 || key > keys[this.#starts[chunk] + index - 1]) {
      if (index === CHUNK) {
        this.#insertChunk(++chunk, key);
        index = 0;
      }
    } else {
      this.#openGap(key, tie);
      chunk = this.#chunk;
      index = this.#index + 1;
      if (index === 0) this.#firstKeys[chunk] = key;
    }
    const at = this.#starts[chunk] + index;
    keys[at] = key;
    this.#ties[at] = tie;
    this.#items[at] = item;
    lengths[chunk]++;
  }

  /** Removes an item that is in the list. */
  delete(key: number, item: T): void {
    this.#seek(key, this.#tieOf(item));
    const chunk = this.#chunk;
    const start = this.#starts[chunk];
    const length = --this.#lengths[chunk];
    for (let at = start + this.#index; at < start + length; at++) this.#move(at + 1, at);
    this.#items[start + length] = undefined;
    this.#firstKeys[chunk] = this.#keys[start];
    if (length > 0) return;
    this.#spareStarts.push(start);
    for (const list of [this.#firstKeys, this.#starts, this.#lengths]) list.splice(chunk, 1);
  }

  /** The last item whose key is at most `key`. Continue with `previous`. Hot path. */
  atOrBefore(key: number): T | undefined {
    this.#seek(key, Infinity);
    return this.#index < 0 ? undefined : this.#items[this.#found()];
  }

  /** The item before the one last returned. */
  previous(): T | undefined {
    if (--this.#index < 0) {
      if (this.#chunk === 0) return undefined;
      this.#index = this.#lengths[--this.#chunk] - 1;
    }
    return this.#items[this.#found()];
  }

  /** The first item whose key is at least `key`. */
  atOrAfter(key: number): T | undefined {
    this.#seek(key, -Infinity);
    const [chunk, next] = [this.#chunk, this.#index + 1];
    if (next < this.#lengths[chunk]) return this.#items[this.#starts[chunk] + next];
    return chunk + 1 < this.#starts.length ? this.#items[this.#starts[chunk + 1]] : undefined;
  }

  /**
   * Both searches probe first where evenly spread keys would put the answer, and then beside it,
   * which often settles it within one cache line. Otherwise they go on by halves.
   */
  #seek(key: number, tie: number): void {
    const firstKeys = this.#firstKeys;
    const last = firstKeys.length - 1;
    this.#chunk = 0;
    this.#index = -1;
    if (last < 0) return;

    let chunk = 0;
    let probe = Math.max(1, guess(key, firstKeys[0], firstKeys[last], last, last));
    for (let high = last, guessing = true; chunk < high; guessing = false) {
      const first = firstKeys[probe];
      if (first < key || (first === key && this.#tiedWithin(this.#starts[probe], tie)))
        chunk = probe;
      else high = probe - 1;
      if (guessing) probe = chunk === probe ? probe + 1 : high;
      else probe = (chunk + high + 1) >> 1;
    }

    const keys = this.#keys;
    const start = this.#starts[chunk];
    const length = this.#lengths[chunk];
    let index = -1;
    probe =
      chunk < last
        ? guess(key, firstKeys[chunk], firstKeys[chunk + 1], length, length - 1)
        : length >> 1;
    for (let high = length - 1, guessing = true; index < high; guessing = false) {
      const found = keys[start + probe];
      if (found < key || (found === key && this.#tiedWithin(start + probe, tie))) index = probe;
      else high = probe - 1;
      if (guessing) probe = index < 0 ? high : index + 1;
      else probe = (index + high + 1) >> 1;
    }
    this.#chunk = chunk;
    this.#index = index;
  }

  #tiedWithin(at: number, tie: number): boolean {
    return tie === Infinity || this.#ties[at] <= tie;
  }

  /** Seeks, and frees the place after the one found. */
  #openGap(key: number, tie: number): void {
    this.#seek(key, tie);
    if (this.#lengths[this.#chunk] === CHUNK) {
      this.#split(this.#chunk);
      this.#seek(key, tie);
    }
    const start = this.#starts[this.#chunk];
    const gap = start + this.#index + 1;
    for (let at = start + this.#lengths[this.#chunk]; at > gap; at--) this.#move(at - 1, at);
  }

  #split(chunk: number): void {
    const half = CHUNK / 2;
    const from = this.#starts[chunk] + half;
    const to = this.#insertChunk(chunk + 1, this.#keys[from]);
    for (let moved = 0; moved < half; moved++) this.#move(from + moved, to + moved);
    this.#items.fill(undefined, from, from + half);
    this.#lengths[chunk] = this.#lengths[chunk + 1] = half;
  }

  #move(from: number, to: number): void {
    this.#keys[to] = this.#keys[from];
    this.#ties[to] = this.#ties[from];
    this.#items[to] = this.#items[from];
  }

  /** Adds an empty chunk, and returns its start. */
  #insertChunk(chunk: number, firstKey: number): number {
    const start = this.#spareStarts.pop() ?? this.#keys.length;
    if (start === this.#keys.length) {
      this.#keys.length = this.#ties.length = this.#items.length = start + CHUNK;
    }
    this.#firstKeys.splice(chunk, 0, firstKey);
    this.#starts.splice(chunk, 0, start);
    this.#lengths.splice(chunk, 0, 0);
    return start;
  }
}

/** Which of `steps` equal steps from `low` to `high` holds `key`, from 0 up to `most`. */
function guess(key: number, low: number, high: number, steps: number, most: number): number {
  const step = ((key - low) * steps) / (high - low);
  return step > 0 ? Math.min(step, most) | 0 : 0;
}
