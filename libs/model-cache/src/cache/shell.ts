import { type ByteRange, sumOf } from '../range';
import type { Entry } from './entry';
import { RangeTree } from './range-tree';

/**
 * What is left of a host that has gone before its guests: the memory that they cover. Its ranges are of
 * positions, not of offsets in the model.
 */
export class Shell {
  readonly #all = new RangeTree<ByteRange>();
  readonly #pinned = new RangeTree<ByteRange>();

  add(guest: Entry): void {
    this.#all.add(memoryOf(guest));
  }

  delete(guest: Entry): void {
    this.#all.delete(memoryOf(guest));
  }

  /** The parts of the memory of the host, or of a former guest, that no guest covers. */
  unusedIn(entry: Entry): ByteRange[] {
    return this.#all.gapsIn(memoryOf(entry));
  }

  /** Notes a guest's first pin or the end of its last, and returns the bytes that no other pins. */
  countPinned(guest: Entry, sign: 1 | -1): number {
    const memory = memoryOf(guest);
    if (sign < 0) this.#pinned.delete(memory);
    const bytes = sumOf(this.#pinned.gapsIn(memory), (gap) => gap.bytes);
    if (sign > 0) this.#pinned.add(memory);
    return bytes;
  }
}

function memoryOf({ position, size }: Entry): ByteRange {
  return { offset: position, bytes: size };
}
