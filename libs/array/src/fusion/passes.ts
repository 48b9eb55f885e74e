import { DTYPES } from '../dtype';
import type { Instruction } from './instructions';
import type { Program, Step } from './program';
import type { Threads } from './threads';
import { type Run, Vectors } from './vectors';
import type { Value, Writer } from './writer';

/** The elements in a vector of the quick loop, and in one of the general loop. */
export interface Widths {
  readonly quick: number;
  readonly general: number;
}

/** 16 bytes of the narrowest operand. The general loop of a reduction has more loads in flight. */
export function widthsOf({ operands, root, passes, reduces }: Program): Widths {
  const narrow = (reduces ? operands : [root, ...operands]).some(
    ({ dtype }) => DTYPES[dtype].bytes < 4,
  );
  return { quick: narrow ? 8 : 4, general: narrow || passes > 0 ? 8 : 4 };
}

export const isOperand = ({ operation }: Step): boolean =>
  operation === 'view' || operation === 'address';

/** What takes the elements of a vector: a list for each wanted step. `live` is missing if all are. */
type Fold = (values: Value[][], live?: string[]) => void;

/**
 * Writes passes over a row. Each is two loops, so that no layout needs a kernel of its own. The quick
 * one takes whole vectors, where each operand is contiguous and aligned, or the same all along. The
 * general one takes whatever is left.
 */
export class Passes {
  /** The values that are the same throughout a row. */
  readonly ofRow = new Map<Step, Value>();
  readonly #operands: Step[];
  readonly #widths: Widths;

  constructor(
    readonly w: Writer,
    readonly threads: Threads,
    readonly program: Program,
  ) {
    this.#operands = program.steps.filter(isOperand);
    this.#widths = widthsOf(program);
  }

  inputsOf(step: Step): Step[] {
    return step.inputs.map((input) => this.program.steps[input]);
  }

  /** Gives the wanted steps' elements to `fold`, or with none stores them as the result. */
  write(wanted: Step[], fold?: Fold): void {
    const needed = new Set(wanted);
    for (const step of needed)
      if (!step.perRow) this.inputsOf(step).forEach((input) => needed.add(input));
    const read = this.#operands.filter((step) => needed.has(step) && !step.perRow);
    const slots = [...read.map((step) => this.#operands.indexOf(step)), this.#operands.length];
    const { w, threads } = this;
    const runs = slots.map((slot, i) => ({
      dtype: read[i]?.dtype ?? this.program.root.dtype,
      address: threads.starts[slot],
      stride: threads.stride(slot),
    }));
    const taken = this.#quickLoop(read, runs, wanted, fold);

    const { quick, general } = this.#widths;
    const vectors = new Vectors(w, general);
    const first = w.set('r', 'shr.u32', taken, Math.log2(general / quick));
    threads.eachVector(general, first, slots, (addresses, count) => {
      const live = vectors.each((i) => w.set('c', 'setp.gt.s32', count, i));
      const here = runs.map((run, i) => ({ ...run, address: addresses[i] }));
      const loaded = read.map(({ operation }, i) =>
        operation === 'view' ? vectors.load(here[i], live) : vectors.addresses(here[i], live),
      );
      const values = this.#compute(vectors, read, loaded, wanted);
      if (fold) fold(values, live);
      else vectors.store(here[read.length], values[0], live);
    });
  }

  /** Gives how many vectors of the row it took. The last run is the result's. */
  #quickLoop(read: Step[], runs: Run[], wanted: Step[], fold?: Fold): string {
    const { w, threads } = this;
    const vectors = new Vectors(w, this.#widths.quick);
    const { width } = vectors;
    const { whole, exists } = threads;
    let possible = w.set('c', 'setp.gt.and.s32', whole, 0, exists);
    if (!fold) possible = vectors.isWide(runs[read.length], possible);
    const wide = read.map(({ operation }, i) => {
      if (operation !== 'view') return undefined;
      const moves = vectors.isWide(runs[i], possible);
      possible = w.set(
        'c',
        'or.pred',
        moves,
        w.set('c', 'setp.eq.and.s64', runs[i].stride, 0, possible),
      );
      return moves;
    });
    const at = (run: Run, index: string) => ({
      ...run,
      address: w.set('d', 'mad.wide.u32', index, width * DTYPES[run.dtype].bytes, run.address),
    });

    w.when(possible, () => {
      // Several vectors at once, to keep enough bytes in flight.
      const together = width === 4 ? 2 : 1;
      const copies = Array.from({ length: together }, () =>
        read.map(({ dtype }) =>
          vectors.pack(
            dtype,
            vectors.each(() => '0'),
          ),
        ),
      );
      read.forEach(({ dtype }, i) => {
        if (!wide[i]) return;
        w.when(w.set('c', 'not.pred', wide[i]), () => {
          const bits = w.loadBits(dtype, runs[i].address);
          const [word] = vectors.pack(
            dtype,
            vectors.each(() => bits),
          );
          for (const to of copies.flatMap((words) => words[i]))
            w.assign({ dtype, register: to }, { dtype, register: word });
        });
      });
      const [start, step] = threads.share;
      w.inlines = true;
      w.loop(32, [start, whole, w.set('r', 'mul.lo.u32', step, together)], (first) => {
        const parts = copies.map((words, copy) => {
          const index = w.set('r', 'mad.lo.u32', step, copy, first);
          const inside = copy === 0 ? possible : w.set('c', 'setp.lt.u32', index, whole);
          const loaded = wide.map((moves, i) => {
            const { address, stride } = runs[i];
            if (!moves) {
              const skipped = w.set('d', 'mul.wide.u32', index, width);
              return vectors.addresses({
                ...runs[i],
                address: w.set('d', 'mad.lo.s64', skipped, stride, address),
              });
            }
            vectors.loadWide(
              at(runs[i], index),
              words[i],
              `@${w.set('c', 'and.pred', moves, inside)}`,
            );
            return words[i];
          });
          return { index, inside, loaded };
        });
        for (const { index, inside, loaded } of parts) {
          w.when(inside, () => {
            const values = this.#compute(vectors, read, loaded, wanted);
            if (fold) fold(values);
            else vectors.storeWide(at(runs[read.length], index), values[0]);
          });
        }
      });
      w.inlines = false;
    });
    return w.set('r', 'selp.b32', whole, 0, possible);
  }

  #compute(vectors: Vectors, read: Step[], loaded: string[][], wanted: Step[]): Value[][] {
    const known = new Map<Step, Value[]>();
    const make = (step: Step): Value[] => {
      const { operation, dtype, perRow } = step;
      if (perRow) return vectors.each(() => this.ofRow.get(step) as Value);
      if (operation === 'view') return vectors.unpack(dtype, loaded[read.indexOf(step)]);
      if (operation === 'address')
        return loaded[read.indexOf(step)].map((register) => ({ dtype, register }));
      const inputs = this.inputsOf(step).map(valuesOf);
      return vectors.each((i) =>
        this.w.apply(operation as Instruction, dtype, ...inputs.map((input) => input[i])),
      );
    };
    const valuesOf = (step: Step) =>
      known.get(step) ?? (known.set(step, make(step)).get(step) as Value[]);
    return wanted.map(valuesOf);
  }
}
