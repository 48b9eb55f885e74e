import type { Reduction } from './reducers';
import { BLOCK_BITS, entryOf, HEADER, OFFSETS, STATE_BYTES } from './table';
import { bitsOf, type Value, type Writer } from './writer';

/**
 * Writes how a kernel's threads share the work. Each has a row, and is one of that row's lanes. The
 * lanes of a row are neighbours where its elements are, and otherwise rows are.
 */
export class Threads {
  /** Each operand's address at the start of the row. */
  readonly starts: string[];
  /** Whether this thread is the first lane of a row. */
  readonly leads: string;
  /** Whether its row exists. Threads beyond the last still meet the others at barriers. */
  readonly exists: string;
  readonly #row: string;
  readonly #lane: string;
  readonly #lanes: string;
  readonly #thread: string;

  constructor(
    readonly w: Writer,
    readonly operands: number,
  ) {
    const [shift, bits] = [this.#small('laneShift'), this.#small('laneBits')];
    const thread = (this.#thread = w.set('r', 'mov.u32', '%tid.x'));
    this.#lane = w.set('r', 'bfe.u32', thread, shift, bits);
    this.#lanes = w.set('r', 'shl.b32', 1, bits);
    const above = w.set('r', 'shr.u32', thread, w.set('r', 'add.u32', shift, bits));
    const inBlock = this.#widen(w.set('r', 'bfi.b32', above, thread, shift, BLOCK_BITS * 2));
    const perBlock = w.set('r', 'shr.u32', w.set('r', 'mov.u32', '%ntid.x'), bits);
    const row = w.set('d', 'mad.wide.u32', w.set('r', 'mov.u32', '%ctaid.x'), perBlock, inBlock);
    this.exists = w.set('c', 'setp.lt.s64', row, this.#entry(HEADER.rows));
    this.#row = w.set('d', 'selp.b64', row, 0, this.exists);
    this.leads = w.set('c', 'setp.eq.and.s32', this.#lane, 0, this.exists);
    this.starts = Array.from({ length: operands }, (_, i) =>
      w.set('d', 'add.s64', w.set('d', 'ld.param.u64', `[memory${i}]`), this.#entry(OFFSETS + i)),
    );
    const all = new Map(this.starts.entries());
    this.#walk(this.#row, this.#small('innerDimensions'), this.#small('dimensions'), all);
  }

  stride(operand: number): string {
    return this.#entry(entryOf(0, this.operands) + 2 + operand);
  }

  /** How many vectors at the start of a row the quick loop may take. */
  get whole(): string {
    return this.#small('whole');
  }

  /** The first of a row's vectors that is this thread's, and the step to its next. */
  get share(): [string, string] {
    const { w } = this;
    const first = w.set(
      'r',
      'mad.lo.u32',
      w.set('r', 'mov.u32', '%ctaid.y'),
      this.#lanes,
      this.#lane,
    );
    return [first, w.set('r', 'mul.lo.u32', w.set('r', 'mov.u32', '%nctaid.y'), this.#lanes)];
  }

  /** Loops over its vectors from one on. `body` gets some operands' addresses, and how many elements are left. */
  eachVector(
    width: number,
    from: string,
    operands: number[],
    body: (addresses: string[], count: string) => void,
  ) {
    const { w } = this;
    const [first, step] = this.share;
    const end = w.set('d', 'selp.b64', this.#entry(HEADER.vectors), 0, this.exists);
    w.loop(
      64,
      [this.#widen(w.set('r', 'add.u32', first, from)), end, this.#widen(step)],
      (index) => {
        const addresses = new Map(operands.map((i) => [i, w.set('d', 'mov.b64', this.starts[i])]));
        const along = w.set('d', 'mov.b64', index);
        const inner = this.#small('innerDimensions');
        w.when(w.set('c', 'setp.gt.u32', inner, 1), () => {
          const size = this.#entry(entryOf(0, this.operands));
          const [quotient, rest] = this.#divide(
            index,
            size,
            this.#entry(entryOf(0, this.operands) + 1),
          );
          w.line(`mov.b64 ${along}, ${rest}`);
          this.#walk(quotient, 1, inner, addresses);
        });
        const start = w.set('d', 'mul.lo.s64', along, width);
        for (const [i, at] of addresses)
          w.line(`mad.lo.s64 ${at}, ${start}, ${this.stride(i)}, ${at}`);
        const left = w.set('d', 'sub.s64', this.#entry(HEADER.length), start);
        const count = w.set('r', 'cvt.u32.u64', w.set('d', 'min.s64', left, width));
        body([...addresses.values()], count);
      },
    );
  }

  /** Reduces the row, given what folds this thread's share into a state. Every lane gets the result. */
  reduce(pass: number, reduction: Reduction, fold: (add: (part: Value[]) => void) => void): Value {
    const { w } = this;
    const state = reduction.start();
    const set = (to: Value[]) => to.forEach((value, i) => w.assign(state[i], value));
    const add = (part: Value[]) => set(reduction.merge(state, part));
    const read = (space: string, at: string) =>
      state.map(({ dtype }, i) =>
        w.value(dtype, `ld.${space}.b${bitsOf(dtype)}`, `[${at}+${8 * i}]`),
      );
    const write = (space: string, at: string, guard = '') =>
      state.forEach(({ dtype, register }, i) => {
        w.line(`${guard} st.${space}.b${bitsOf(dtype)} [${at}+${8 * i}], ${register}`);
      });
    const partAt = (split: string) => {
      const line = w.set('d', 'mad.lo.s64', this.#entry(HEADER.rows), pass, this.#row);
      const part = w.set('d', 'mad.lo.s64', line, this.#entry(HEADER.splits), split);
      return w.set('d', 'mad.lo.s64', part, STATE_BYTES, w.set('d', 'ld.param.u64', '[parts]'));
    };

    const stage = this.#small('stage');
    const splits = [this.#widen(this.#lane), this.#entry(HEADER.splits), this.#widen(this.#lanes)];
    w.when(
      w.set('c', 'setp.gt.s32', stage, pass),
      () => w.loop(64, splits, (split) => add(read('global', partAt(split)))),
      () => fold(add),
    );

    const near = w.set('r', 'shl.b32', 1, this.#small('laneShift'));
    const far = w.set('r', 'mul.lo.u32', near, this.#lanes);
    w.loop(32, [near, w.set('r', 'min.u32', far, 32), 0], (distance) => {
      add(state.map((value) => this.#exchange(value, distance)));
      w.line(`shl.b32 ${distance}, ${distance}, 1`);
    });
    const apart = w.set('r', 'max.u32', near, 32);
    w.when(w.set('c', 'setp.gt.u32', far, apart), () => {
      const base = w.set('r', 'mov.u32', 'states');
      const stateOf = (thread: string) => w.set('r', 'mad.lo.u32', thread, STATE_BYTES, base);
      write('shared', stateOf(this.#thread));
      w.line('bar.sync 0');
      set(reduction.start());
      const mask = w.set('r', 'not.b32', w.set('r', 'sub.u32', far, apart));
      const first = w.set('r', 'and.b32', this.#thread, mask);
      w.loop(32, [first, w.set('r', 'add.u32', first, far), apart], (other) =>
        add(read('shared', stateOf(other))),
      );
      w.line('bar.sync 0');
    });

    w.when(w.set('c', 'setp.eq.s32', stage, pass), () => {
      write('global', partAt(this.#widen(w.set('r', 'mov.u32', '%ctaid.y'))), `@${this.leads}`);
      w.line('ret');
    });
    return reduction.finish(state);
  }

  #exchange({ dtype, register }: Value, distance: string): Value {
    const { w } = this;
    const shuffle = (word: string) => w.set('r', 'shfl.sync.bfly.b32', word, distance, 31, -1);
    if (bitsOf(dtype) === 32) return { dtype, register: shuffle(register) };
    const halves = [w.register('r'), w.register('r')];
    w.line(`mov.b64 {${halves.join(', ')}}, ${register}`);
    return w.value(dtype, 'mov.b64', `{${halves.map(shuffle).join(', ')}}`);
  }

  /** Splits a position over some dimensions, and moves the operands' addresses to it. */
  #walk(position: string, from: string | number, to: string, addresses: Map<number, string>): void {
    const { w, operands } = this;
    const left = w.set('d', 'mov.b64', position);
    w.loop(32, [from, to, 1], (dimension) => {
      const entry = w.set(
        'd',
        'mad.wide.u32',
        dimension,
        8 * (2 + operands),
        w.set('d', 'mov.u64', 'table'),
      );
      const read = (i: number) =>
        w.set('d', 'ld.param.s64', `[${entry}+${8 * (entryOf(0, operands) + i)}]`);
      const [quotient, rest] = this.#divide(left, read(0), read(1));
      for (const [i, at] of addresses) w.line(`mad.lo.s64 ${at}, ${rest}, ${read(2 + i)}, ${at}`);
      w.line(`mov.b64 ${left}, ${quotient}`);
    });
  }

  /** Multiplying by the inverse in float64 takes 4 instructions, where a division takes 20 to 80. */
  #divide(dividend: string, divisor: string, inverse: string): [string, string] {
    const { w } = this;
    const middle = w.set(
      'd',
      'add.rn.f64',
      w.set('d', 'cvt.rn.f64.s64', dividend),
      '0d3FE0000000000000',
    );
    const ratio = w.set('d', 'mul.rn.f64', middle, inverse);
    const quotient = w.set('d', 'cvt.rzi.s64.f64', ratio);
    return [quotient, w.set('d', 'sub.s64', dividend, w.set('d', 'mul.lo.s64', quotient, divisor))];
  }

  #entry(index: number): string {
    return this.w.set('d', 'ld.param.s64', `[table+${8 * index}]`);
  }

  #small(name: keyof typeof HEADER): string {
    return this.w.set('r', 'ld.param.s32', `[table+${8 * HEADER[name]}]`);
  }

  #widen(register: string): string {
    return this.w.set('d', 'cvt.u64.u32', register);
  }
}
