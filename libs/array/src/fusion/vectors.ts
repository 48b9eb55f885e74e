import { type DType, DTYPES } from '../dtype';
import { bitsOf, type Value, type Writer } from './writer';

/** An operand's elements along dimension 0: where they start, and the bytes between them. */
export interface Run {
  readonly dtype: DType;
  readonly address: string;
  readonly stride: string;
}

/** Moves the elements that a thread handles at once. In registers they are packed as in memory. */
export class Vectors {
  constructor(
    readonly w: Writer,
    readonly width: number,
  ) {}

  each<T>(make: (i: number) => T): T[] {
    return Array.from({ length: this.width }, (_, i) => make(i));
  }

  /** Whether a run can move in wide accesses, given that a predicate holds. */
  isWide({ dtype, address, stride }: Run, given: string): string {
    const { w } = this;
    const { bytes } = DTYPES[dtype];
    const low = w.set('r', 'cvt.u32.u64', address);
    const beyond = w.set('r', 'and.b32', low, Math.min(16, this.width * bytes) - 1);
    return w.set(
      'c',
      'setp.eq.and.s64',
      stride,
      bytes,
      w.set('c', 'setp.eq.and.s32', beyond, 0, given),
    );
  }

  /** The address of each element. One that is not `live` repeats the one before. */
  addresses({ address, stride }: Run, live?: string[]): string[] {
    return this.each((i) => {
      if (i === 0) return address;
      address = this.w.set('d', 'mov.b64', address);
      this.w.line(`${live ? `@${live[i]} ` : ''}add.s64 ${address}, ${address}, ${stride}`);
      return address;
    });
  }

  /** New registers that hold these elements. */
  pack(dtype: DType, elements: string[]): string[] {
    const { w } = this;
    const bits = DTYPES[dtype].bytes * 8;
    const words: string[] = [];
    elements.forEach((element, i) => {
      const [at, shift] = [bits === 64 ? i : (i * bits) >> 5, (i * bits) % 32];
      if (shift > 0) words[at] = w.set('r', 'bfi.b32', element, words[at], shift, bits);
      else words[at] = w.value(dtype, `mov.b${bitsOf(dtype)}`, element).register;
    });
    return words;
  }

  unpack(dtype: DType, words: string[]): Value[] {
    const { w } = this;
    const bits = DTYPES[dtype].bytes * 8;
    return this.each((i) =>
      w.fromBits(
        dtype,
        bits >= 32 ? words[i] : w.set('r', 'shr.u32', words[(i * bits) >> 5], (i * bits) % 32),
      ),
    );
  }

  loadWide({ dtype, address }: Run, words: string[], guard = ''): void {
    this.#wide(
      dtype,
      address,
      words,
      (type, list, at) => `${guard} ld.global.nc${type} ${list}, ${at}`,
    );
  }

  storeWide({ dtype, address }: Run, values: Value[]): void {
    const words = this.pack(
      dtype,
      values.map((value) => this.w.toBits(value)),
    );
    this.#wide(dtype, address, words, (type, list, at) => `st.global${type} ${at}, ${list}`);
  }

  /** Loads from any strides and alignment. */
  load(run: Run, live: string[]): string[] {
    const { w } = this;
    const { dtype } = run;
    const words = this.pack(
      dtype,
      this.each(() => '0'),
    );
    w.when(
      this.isWide(run, live[this.width - 1]),
      () => this.loadWide(run, words),
      () => {
        const elements = this.addresses(run, live).map((address) => w.loadBits(dtype, address));
        this.pack(dtype, elements).forEach((word, i) =>
          w.line(`mov.b${bitsOf(dtype)} ${words[i]}, ${word}`),
        );
      },
    );
    return words;
  }

  store(run: Run, values: Value[], live: string[]): void {
    const { w } = this;
    const type = `u${DTYPES[run.dtype].bytes * 8}`;
    w.when(
      this.isWide(run, live[this.width - 1]),
      () => this.storeWide(run, values),
      () =>
        this.addresses(run).forEach((address, i) => {
          w.line(`@${live[i]} st.global.${type} [${address}], ${w.toBits(values[i])}`);
        }),
    );
  }

  #wide(dtype: DType, address: string, words: string[], access: (...parts: string[]) => string) {
    const bytes = bitsOf(dtype) / 8;
    const each = Math.min(words.length, 16 / bytes);
    for (let i = 0; i < words.length; i += each) {
      const list = `{${words.slice(i, i + each).join(', ')}}`;
      this.w.line(access(`.v${each}.b${bytes * 8}`, list, `[${address}+${i * bytes}]`));
    }
  }
}
