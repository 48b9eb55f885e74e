import { type HostArrays, type ScalarName, type ScalarType, u32 } from '@warpline/cuda-core';
import { type Cipher, createCipheriv, createHash } from 'node:crypto';

/** Inputs that depend only on the run's seed and the case, so that a failure can be repeated. */
export class Random {
  /** A cipher's key stream is quick in bulk, and the same on every version of Node.js. */
  readonly #stream: Cipher;

  /** @internal */
  constructor(seed: number, label: string) {
    const key = createHash('sha256').update(`${seed} ${label}`).digest();
    this.#stream = createCipheriv('aes-256-ctr', key, Buffer.alloc(16));
  }

  /** An array of random bits. For a floating-point type, that includes NaNs and infinities. */
  bits<T extends ScalarName>(type: ScalarType<T>, length: number): HostArrays[T] {
    const array = new type.HostArray(length);
    const bytes = new Uint8Array(array.buffer);
    bytes.set(this.#stream.update(bytes));
    return array;
  }

  /** Whole numbers from 0 up to, but not including, `bound`, which is at most 2^32. */
  integers(length: number, bound: number): Uint32Array {
    return this.bits(u32, length).map((word) => (word / 2 ** 32) * bound);
  }

  /** Numbers spread evenly from `least` to `most`. */
  floats(length: number, least = -1, most = 1): Float32Array {
    const scale = (most - least) / 2 ** 32;
    return Float32Array.from(this.bits(u32, length), (word) => least + word * scale);
  }

  /** The numbers from 0 to `length` - 1, shuffled. */
  permutation(length: number): Uint32Array {
    const keys = this.bits(u32, length);
    return keys.map((_, index) => index).sort((a, b) => keys[a] - keys[b]);
  }
}
