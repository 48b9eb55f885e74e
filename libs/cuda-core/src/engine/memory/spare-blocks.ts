import type { Point } from '../queue/timeline';

/** Device memory as the driver allocated it. */
export interface MemoryBlock {
  readonly pointer: number;
  readonly bytes: number;
  /** Its last uses that may not have ended, at most one for each timeline. */
  after: Point[];
  /** Whether it has been spare since the last sweep. */
  stale: boolean;
}

/** How many blocks of one size a search looks at, from the newest. */
const SEARCHED = 16;

/** Disposed blocks, by size and by age. Hot path. */
export class SpareBlocks implements Iterable<MemoryBlock> {
  bytes = 0;
  readonly #bySize = new Map<number, MemoryBlock[]>();
  readonly #byAge = new Set<MemoryBlock>();
  /** Kept out of the collections, which a loop over one temporary then never touches. */
  #newest: MemoryBlock | undefined;

  get count(): number {
    return this.#byAge.size + (this.#newest ? 1 : 0);
  }

  add(block: MemoryBlock): void {
    this.#file();
    this.#newest = block;
    this.bytes += block.bytes;
    block.stale = false;
  }

  /** The newest block of a size that suits `wanted`. */
  find<T>(
    bytes: number,
    suits: (block: MemoryBlock, wanted: T) => boolean,
    wanted: T,
  ): MemoryBlock | undefined {
    const newest = this.#newest;
    if (newest?.bytes === bytes && suits(newest, wanted)) return newest;
    const alike = this.#bySize.get(bytes);
    if (!alike) return undefined;
    for (let i = alike.length - 1; i >= 0 && i >= alike.length - SEARCHED; i--) {
      if (suits(alike[i], wanted)) return alike[i];
    }
    return suits(alike[0], wanted) ? alike[0] : undefined;
  }

  /** Returns whether the block was here. */
  delete(block: MemoryBlock): boolean {
    if (block === this.#newest) this.#newest = undefined;
    else if (this.#byAge.delete(block)) {
      const alike = this.#bySize.get(block.bytes) as MemoryBlock[];
      if (alike.length === 1) this.#bySize.delete(block.bytes);
      else if (alike[0] === block) alike.shift();
      else alike.splice(alike.lastIndexOf(block), 1);
    } else return false;
    this.bytes -= block.bytes;
    return true;
  }

  /** Oldest first. */
  [Symbol.iterator](): Iterator<MemoryBlock> {
    this.#file();
    return this.#byAge.values();
  }

  #file(): void {
    const block = this.#newest;
    if (!block) return;
    this.#newest = undefined;
    this.#byAge.add(block);
    const alike = this.#bySize.get(block.bytes);
    if (alike) alike.push(block);
    else this.#bySize.set(block.bytes, [block]);
  }
}
