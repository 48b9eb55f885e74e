/** Positions in a page of the KV cache. kernels/batch.cuh has the same number. */
export const PAGE = 64;

/** The keys and values of up to {@link PAGE} positions, in every layer. */
export interface Page<Memory> {
  readonly memory: Memory;
  users: number;
  /** Names the tokens from the sequence's start to the page's end, once the page is full. */
  prefix?: string;
}

/** Where pages' memory comes from. */
export interface PageSource<Memory> {
  /** The most pages there may be. */
  readonly limit: number;
  /** The most pages to keep, unused, in case their prefix comes again. */
  readonly keep: number;
  /** Gives `undefined` when there is no memory. */
  allocate(): Memory | undefined;
  free(memory: Memory): void;
}

/** Takes pages as they are needed, shares those with the same prefix, and gives the rest back. */
export class PagePool<Memory> {
  readonly #byPrefix = new Map<string, Page<Memory>>();
  /** Least recently used first. */
  readonly #idle = new Set<Page<Memory>>();
  #inUse = 0;

  constructor(private readonly source: PageSource<Memory>) {}

  get inUse(): number {
    return this.#inUse;
  }

  get idle(): number {
    return this.#idle.size;
  }

  /** How many more pages may be in use. */
  get room(): number {
    return this.source.limit - this.#inUse;
  }

  /** An empty page, if there is memory for one. */
  take(): Page<Memory> | undefined {
    const memory = (this.room > this.idle ? this.source.allocate() : undefined) ?? this.#evict();
    if (memory === undefined) return undefined;
    this.#inUse++;
    return { memory, users: 1 };
  }

  /** The page that holds a prefix. It may be evicted until it is shared. */
  find(prefix: string): Page<Memory> | undefined {
    return this.#byPrefix.get(prefix);
  }

  share(page: Page<Memory>): void {
    if (page.users++ > 0) return;
    this.#idle.delete(page);
    this.#inUse++;
  }

  /** Offers a full page to other sequences. */
  publish(page: Page<Memory>, prefix: string): void {
    if (!this.#byPrefix.has(prefix)) this.#byPrefix.set((page.prefix = prefix), page);
  }

  /** Takes back a sequence's pages. Its last is evicted first, since each needs those before it. */
  release(pages: readonly Page<Memory>[]): void {
    for (const page of pages.toReversed()) {
      if (--page.users > 0) continue;
      this.#inUse--;
      if (page.prefix) this.#idle.add(page);
      else this.source.free(page.memory);
    }
    this.#trim(this.source.keep);
  }

  /** Frees the pages that are kept only for their prefixes. */
  forget(): void {
    this.#trim(0);
  }

  #trim(keep: number): void {
    while (this.idle > keep) this.source.free(this.#evict() as Memory);
  }

  #evict(): Memory | undefined {
    const [page] = this.#idle;
    if (!page) return undefined;
    this.#idle.delete(page);
    this.#byPrefix.delete(page.prefix as string);
    return page.memory;
  }
}
