import assert from 'node:assert/strict';
import {
  AbortError,
  type Context,
  i32,
  type Kernel,
  ptr,
  type Stream,
  u32,
} from '@warpline/cuda-core';
import { benchModule } from '../gpu/kernels/generated';

/** What one thread is asked to serve. */
export interface Load {
  requests: number;
  /** How many are under way at once. */
  concurrency: number;
  maxBytes: number;
  seed: number;
}

export interface Tally {
  right: number;
  aborted: number;
}

const ABORTED_SHARE = 0.1;
/** The kernel works on the ends of each array only, so that the simulator can keep up. */
const TOUCHED = 64;
const SIGNATURE = [u32, ptr(u32), ptr(u32), i32] as const;

/** Serves requests of random sizes as a server would, and checks every byte of each answer. */
export class Server {
  readonly tally: Tally = { right: 0, aborted: 0 };
  readonly #bump: Kernel<typeof SIGNATURE>;
  readonly #data: Uint32Array;
  #state: number;

  constructor(
    private readonly ctx: Context,
    private readonly load: Load,
  ) {
    this.#state = load.seed;
    this.#bump = ctx.loadModule(benchModule.ptx).kernel('bump', SIGNATURE);
    this.#data = new Uint32Array(load.maxBytes / 2).map(() => this.#random() * 2 ** 32);
  }

  async serve(): Promise<void> {
    let left = this.load.requests;
    const client = async () => {
      while (left-- > 0) {
        using stream = this.#random() < 0.8 ? this.ctx.createStream() : undefined;
        const abort = new AbortController();
        if (this.#random() < ABORTED_SHARE) setImmediate(() => abort.abort());
        try {
          await this.#request(stream, abort.signal);
          this.tally.right++;
        } catch (error) {
          if (!(error instanceof AbortError && abort.signal.aborted)) throw error;
          this.tally.aborted++;
        }
      }
    };
    await Promise.all(Array.from({ length: this.load.concurrency }, client));
  }

  async #request(stream: Stream | undefined, signal: AbortSignal): Promise<void> {
    const { ctx } = this;
    const length = Math.floor((this.load.maxBytes / 4) ** this.#random());
    const start = Math.floor(this.#random() * (this.#data.length - length));
    const input = this.#data.subarray(start, start + length);
    const touched = Math.min(length, TOUCHED);
    using x = await ctx.upload(input, { stream, signal });
    using y = ctx.alloc(u32, length);
    using pinned = this.#random() < 0.1 ? ctx.allocPinned(u32, touched) : undefined;
    y.copyFrom(x, { stream });
    {
      using temporary = ctx.alloc(u32, length, { stream });
      temporary.copyFrom(x, { stream });
      const tail = (array: typeof y) => array.slice(length - touched);
      this.#bump.launch({ grid: 1, block: TOUCHED, stream }, 2, tail(temporary), tail(y), touched);
      pinned?.copyFrom(tail(y), { stream });
    }
    const output = await y.download({ stream, signal });
    const tail = input.slice(-touched).map((value) => value * 3);
    const head = ({ buffer, byteOffset }: Uint32Array) =>
      Buffer.from(buffer, byteOffset, 4 * (length - touched));
    assert(head(output).equals(head(input)), 'A request gave wrong bytes');
    assert.deepEqual([output.subarray(-touched), pinned?.view ?? tail], [tail, tail]);
  }

  #random(): number {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return this.#state / 2 ** 32;
  }
}
