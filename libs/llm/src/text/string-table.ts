import type { Utf8Strings } from '@warpline/model-cache';

/**
 * Finds strings by their bytes. A `Map` of a large vocabulary and its merges takes half a second to
 * fill, mostly to make the strings, so this is a plain hash table over the bytes as they lie.
 */
export class StringTable {
  readonly #strings: Utf8Strings;
  /** 0, or one more than an index, under the top bits of the hash, which spare most comparisons. */
  readonly #slots: Int32Array;
  /** Random, so that no file can be made whose strings all collide. */
  readonly #seed = (Math.random() * 2 ** 32) | 0;

  /** Of equal strings, the first is found. */
  constructor(strings: Utf8Strings) {
    const { bytes, starts, ends } = (this.#strings = strings);
    const slots = (this.#slots = new Int32Array(2 ** (32 - Math.clz32(starts.length * 1.5))));
    for (let i = 0; i < starts.length; i++) {
      const hash = this.#hash(bytes, starts[i], ends[i]);
      const slot = this.#slotOf(hash, bytes, starts[i], ends[i]);
      slots[slot] ||= (hash & -slots.length) | (i + 1);
    }
  }

  /** The index of a string, or -1. */
  find(key: Uint8Array, start: number, end: number): number {
    const slot = this.#slotOf(this.#hash(key, start, end), key, start, end);
    return (this.#slots[slot] & (this.#slots.length - 1)) - 1;
  }

  #hash(key: Uint8Array, start: number, end: number): number {
    let hash = this.#seed;
    for (let i = start; i < end; i++) hash = Math.imul(hash ^ key[i], 0x01000193);
    hash = Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d);
    return hash ^ (hash >>> 15);
  }

  /** The slot that holds a string, or the empty one that would. This is a hot path. */
  #slotOf(hash: number, key: Uint8Array, start: number, end: number): number {
    const slots = this.#slots;
    const mask = slots.length - 1;
    for (let slot = hash & mask; ; slot = (slot + 1) & mask) {
      if (slots[slot] === 0) return slot;
      if (((slots[slot] ^ hash) & ~mask) !== 0) continue;
      const { bytes, starts, ends } = this.#strings;
      const index = (slots[slot] & mask) - 1;
      if (ends[index] - starts[index] !== end - start) continue;
      const shift = starts[index] - start;
      let i = start;
      while (i < end && key[i] === bytes[i + shift]) i++;
      if (i === end) return slot;
    }
  }
}

/** Lays strings end to end. */
export function packStrings(strings: readonly string[]): Utf8Strings {
  const bytes = Buffer.from(strings.join('\0'));
  const starts = new Uint32Array(strings.length);
  const ends = new Uint32Array(strings.length);
  for (let i = 0, at = 0; i < strings.length; i++, at++) {
    starts[i] = at;
    ends[i] = at += Buffer.byteLength(strings[i]);
  }
  return { bytes, starts, ends };
}

/** Decodes one of the strings. */
export function stringAt({ bytes, starts, ends }: Utf8Strings, index: number): string {
  const start = bytes.byteOffset + starts[index];
  return Buffer.from(bytes.buffer, start, ends[index] - starts[index]).toString();
}
