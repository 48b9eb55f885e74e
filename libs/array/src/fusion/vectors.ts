import { type DType, DTYPES } from '../dtype';
import type { Value, Writer } from './writer';

/** An operand's part of a vector: where it starts, and the bytes between its elements. */
export interface Run {
  readonly dtype: DType;
  readonly address: string;
  readonly stride: string;
}

/**
 * The elements that a thread handles at once. Whether they can move in one wide access is decided as
 * the kernel runs, so that strides and alignment need no kernel of their own.
 */
export class Vector {
  /** For each element, whether it lies within the row. */
  readonly live: string[];

  constructor(
    readonly w: Writer,
    width: number,
    count: string,
  ) {
    this.live = Array.from({ length: width }, (_, i) => w.set('c', 'setp.gt.s32', count, i));
  }

  /** The address of each element. Past the end of the row, the last one is repeated. */
  addresses({ address, stride }: Run): string[] {
    return this.live.map((live, i) => {
      if (i === 0) return address;
      address = this.w.set('d', 'mov.b64', address);
      this.w.line(`@${live} add.s64 ${address}, ${address}, ${stride}`);
      return address;
    });
  }

  /** Starts the loads, and gives what unpacks them. Calling that later keeps several in flight. */
  load(run: Run): () => Value[] {
    const { w } = this;
    const { dtype } = run;
    const bits = DTYPES[dtype].bytes * 8;
    const count = Math.min(this.live.length, (this.live.length * bits) / 32);
    const words = Array.from({ length: count }, () => w.register(bits === 64 ? 'd' : 'r'));
    w.when(
      this.#isWide(run),
      () => this.#wide(run, words, (type, list, at) => `ld.global.nc${type} ${list}, ${at}`),
      () => {
        const elements = this.addresses(run).map((address) => w.loadBits(dtype, address));
        this.#pack(elements, bits).forEach((word, i) => {
          w.line(`mov.b${Math.max(bits, 32)} ${words[i]}, ${word}`);
        });
      },
    );
    return () =>
      this.live.map((_, i) => {
        if (bits >= 32) return w.fromBits(dtype, words[i]);
        return w.fromBits(dtype, w.set('r', 'shr.u32', words[(i * bits) >> 5], (i * bits) % 32));
      });
  }

  store(run: Run, values: Value[]): void {
    const { w } = this;
    const bits = DTYPES[run.dtype].bytes * 8;
    const elements = values.map((value) => w.toBits(value));
    const store = (type: string, list: string, at: string) => `st.global${type} ${at}, ${list}`;
    w.when(
      this.#isWide(run),
      () => this.#wide(run, this.#pack(elements, bits), store),
      () =>
        this.addresses(run).forEach((address, i) => {
          w.line(`@${this.live[i]} ${store(`.u${bits}`, elements[i], `[${address}]`)}`);
        }),
    );
  }

  #pack(elements: string[], bits: number): string[] {
    if (bits >= 32) return elements;
    const words: string[] = [];
    elements.forEach((element, i) => {
      const [at, shift] = [(i * bits) >> 5, (i * bits) % 32];
      words[at] = shift ? this.w.set('r', 'bfi.b32', element, words[at], shift, bits) : element;
    });
    return words;
  }

  #isWide({ dtype, address, stride }: Run): string {
    const { w, live } = this;
    const { bytes } = DTYPES[dtype];
    const low = w.set('d', 'and.b64', address, Math.min(16, live.length * bytes) - 1);
    const aligned = w.set('c', 'setp.eq.and.s64', low, 0, live[live.length - 1]);
    return w.set('c', 'setp.eq.and.s64', stride, bytes, aligned);
  }

  #wide(run: Run, words: string[], access: (type: string, list: string, at: string) => string) {
    const bytes = Math.max(DTYPES[run.dtype].bytes, 4);
    const each = Math.min(words.length, 16 / bytes);
    for (let i = 0; i < words.length; i += each) {
      const list = `{${words.slice(i, i + each).join(', ')}}`;
      this.w.line(access(`.v${each}.b${bytes * 8}`, list, `[${run.address}+${i * bytes}]`));
    }
  }
}
