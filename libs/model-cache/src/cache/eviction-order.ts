/** Something that can be evicted: a range on a device, or in the host tier. */
export abstract class Evictable {
  /** How often it has been asked for. One that was only prefetched has 0. */
  uses = 0;
  /** Set while it may be evicted. */
  list: UseList | undefined = undefined;
  older: Evictable | undefined = undefined;
  newer: Evictable | undefined = undefined;
  addedAt = 0;
  abstract readonly size: number;
  /** Names it among all that share its order, even once it has been evicted. */
  abstract get key(): string;
}

class UseList {
  oldest: Evictable | undefined;
  newest: Evictable | undefined;
  bytes = 0;
}

/** The part of the capacity that a scan cannot take from what has been used twice. */
const PROTECTED_SHARE = 0.8;
/** Bounds the memory of evictions where ranges are tiny. */
const MAX_REMEMBERED = 100_000;

/**
 * Which item to evict next, in constant time. What has been used once goes before what has been used
 * again, and each kind goes oldest first. An item that returns soon after its eviction counts as used
 * again, so a new working set displaces an old one.
 */
export class EvictionOrder<T extends Evictable> {
  readonly #lists = [new UseList(), new UseList(), new UseList()];
  #clock = 0;
  /** The keys of what was evicted lately, and in the capacity's worth before that. */
  #evicted = [new Set<string>(), new Set<string>()];
  #evictedBytes = 0;

  constructor(readonly capacity: number) {}

  /** The size of the items that were prefetched and have not been used yet. */
  get prefetchedBytes(): number {
    return this.#lists[0].bytes;
  }

  /** Counts a use of an item that is not in the order. Hot path. */
  use(item: T): void {
    const hasReturned =
      item.uses === 0 && this.#evicted.some((keys) => keys.size > 0 && keys.has(item.key));
    item.uses = hasReturned ? 2 : Math.min(item.uses + 1, 2);
  }

  /** Hot path. */
  add(item: T): void {
    const list = (item.list = this.#lists[item.uses]);
    item.addedAt = ++this.#clock;
    item.older = list.newest;
    if (list.newest) list.newest.newer = item;
    else list.oldest = item;
    list.newest = item;
    list.bytes += item.size;
  }

  /** For an item that is in the order. Hot path. */
  delete(item: T): void {
    const { older, newer } = item;
    const list = item.list as UseList;
    if (older) older.newer = newer;
    else list.oldest = newer;
    if (newer) newer.older = older;
    else list.newest = older;
    list.bytes -= item.size;
    item.list = item.older = item.newer = undefined;
  }

  /** The least useful item. A prefetch spares earlier ones, which are needed sooner. */
  next(sparePrefetched = false): T | undefined {
    const [{ oldest: prefetched }, once, again] = this.#lists;
    const isOverShare = again.bytes > this.capacity * PROTECTED_SHARE;
    const used = isOverShare ? again.oldest : (once.oldest ?? again.oldest);
    if (sparePrefetched || !prefetched) return used as T | undefined;
    return (used && used.addedAt < prefetched.addedAt ? used : prefetched) as T;
  }

  noteEviction(item: T): void {
    if (item.uses === 0) return;
    const [latest] = this.#evicted;
    latest.add(item.key);
    this.#evictedBytes += item.size;
    if (this.#evictedBytes < this.capacity && latest.size < MAX_REMEMBERED) return;
    this.#evicted = [new Set(), latest];
    this.#evictedBytes = 0;
  }
}
