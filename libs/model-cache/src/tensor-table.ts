import { randomInt } from 'node:crypto';
import { ModelFileError, quote } from './errors';
import type { Tensor } from './tensor';

const { imul } = Math;

/** Random, so that a file cannot choose names that collide. */
const SEED = randomInt(2 ** 31);

/** Below this many tensors a `Map` is quicker, since it hashes in native code from the first call. */
const LEAST_FOR_SLOTS = 4096;

/** A model's tensors by name. */
export class TensorTable {
  readonly #byName: Pick<Map<string, Tensor>, 'get'>;

  /** Refuses a name that appears twice. */
  constructor(readonly all: readonly Tensor[]) {
    this.#byName = all.length < LEAST_FOR_SLOTS ? mapOf(all) : new Slots(all);
  }

  get(name: string): Tensor | undefined {
    return typeof name === 'string' ? this.#byName.get(name) : undefined;
  }
}

function mapOf(tensors: readonly Tensor[]): Map<string, Tensor> {
  const map = new Map<string, Tensor>();
  for (const tensor of tensors) {
    const earlier = map.get(tensor.name);
    if (earlier) throw duplicate(tensor, earlier);
    map.set(tensor.name, tensor);
  }
  return map;
}

/**
 * A `Map` of half a million names took a third of the time to open such a model, since each probe and
 * each regrowth visits strings all over the heap. This table is sized once, and looks at a name only
 * when its hash matches.
 */
class Slots {
  /** Pairs of a hash and a position counted from 1. At least half are empty, with position 0. */
  readonly #slots: Int32Array;

  constructor(readonly all: readonly Tensor[]) {
    this.#slots = new Int32Array(4 * 2 ** Math.ceil(Math.log2(all.length + 1)));
    // Hashing first leaves a loop so short that the CPU overlaps its cache misses.
    const hashes = new Int32Array(all.length);
    all.forEach(({ name }, index) => (hashes[index] = hashOf(name)));
    hashes.forEach((hash, index) => {
      const slot = this.#slotFor(all[index], hash);
      if (this.#slots[slot + 1] !== 0) throw duplicate(all[index], all[this.#slots[slot + 1] - 1]);
      this.#slots[slot] = hash;
      this.#slots[slot + 1] = index + 1;
    });
  }

  get(name: string): Tensor | undefined {
    const position = this.#slots[this.#slotFor({ name }, hashOf(name)) + 1];
    return position === 0 ? undefined : this.all[position - 1];
  }

  /** The slot that holds a name, or else the empty one where it belongs. */
  #slotFor(named: { readonly name: string }, hash: number): number {
    const slots = this.#slots;
    const mask = slots.length - 2;
    for (let slot = hash & mask; ; slot = (slot + 2) & mask) {
      const position = slots[slot + 1];
      if (position === 0) return slot;
      if (slots[slot] === hash && this.all[position - 1].name === named.name) return slot;
    }
  }
}

function hashOf(name: string): number {
  let hash = SEED;
  for (let index = 0; index < name.length; index++) {
    hash = imul(hash ^ name.charCodeAt(index), 0x5bd1e995);
    hash ^= hash >>> 15;
  }
  return hash;
}

function duplicate({ name, file }: Tensor, earlier: Tensor): ModelFileError {
  const where = earlier.file === file ? 'appears twice' : `is also in ${quote(earlier.file)}`;
  const problem = `tensor ${quote(name)} ${where}`;
  return new ModelFileError('DUPLICATE_TENSOR', file, problem, { tensor: name });
}
