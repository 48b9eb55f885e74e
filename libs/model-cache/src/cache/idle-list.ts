import type { Entry } from './entry';

/** The entries that may be evicted, least recently used first. Walk it by `newer`. */
export class IdleList {
  oldest: Entry | undefined;
  /** Their memory. */
  bytes = 0;
  #newest: Entry | undefined;

  /** Adds an entry as the most recently used, or moves it there. */
  touch(entry: Entry): void {
    this.delete(entry);
    entry.idle = true;
    entry.older = this.#newest;
    if (this.#newest) this.#newest.newer = entry;
    else this.oldest = entry;
    this.#newest = entry;
    this.bytes += entry.size;
  }

  delete(entry: Entry): void {
    if (!entry.idle) return;
    const { older, newer } = entry;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.#newest = older;
    entry.idle = false;
    entry.older = entry.newer = undefined;
    this.bytes -= entry.size;
  }

  /** A copy, which stays the same while entries are evicted. */
  toArray(): Entry[] {
    const entries = [];
    for (let entry = this.oldest; entry; entry = entry.newer) entries.push(entry);
    return entries;
  }
}
