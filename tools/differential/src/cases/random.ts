import { createCipheriv, createHash, type Cipher } from 'node:crypto';

/** Random numbers that depend on the seed alone, on every platform and version of Node. */
export class Random {
  readonly #keystream: Cipher;
  #pool = Buffer.alloc(0);
  #used = 0;

  constructor(seed: string) {
    const key = createHash('sha256').update(seed).digest();
    this.#keystream = createCipheriv('aes-256-ctr', key, Buffer.alloc(16));
  }

  /** A number of up to 64 random bits. */
  bits(count: number): bigint {
    if (this.#used === this.#pool.length) {
      this.#pool = this.#keystream.update(Buffer.alloc(4096));
      this.#used = 0;
    }
    this.#used += 8;
    return BigInt.asUintN(count, this.#pool.readBigUInt64LE(this.#used - 8));
  }

  /** An integer from `low` to `high`, both included. */
  between(low: number, high: number): number {
    return low + (Number(this.bits(48)) % (high - low + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)];
  }
}
