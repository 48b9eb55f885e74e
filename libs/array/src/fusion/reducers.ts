import { type DType, limitsOf } from '../dtype';
import { bitsOf, type Value, type Writer } from './writer';

/** How to reduce values of one dtype. A state is one or two registers. */
export interface Reduction {
  /** The state of no elements. */
  start(): Value[];
  /** The state of one vector, given as each input's elements. `live` says which are in the row, if not all. */
  fold(inputs: Value[][], live?: string[]): Value[];
  /** It must not depend on the order of its arguments, for every thread to get the same result. */
  merge(a: Value[], b: Value[]): Value[];
  finish(state: Value[]): Value;
}

function pairwise<T>(items: T[], merge: (a: T, b: T) => T): T {
  if (items.length === 1) return items[0];
  const half = items.length / 2;
  return merge(pairwise(items.slice(0, half), merge), pairwise(items.slice(half), merge));
}

/** The padding of a vector repeats its last element, which `max` and `min` need not mask. */
function simple(instruction: 'add' | 'multiply' | 'maximum' | 'minimum') {
  return (w: Writer, dtype: DType): Reduction => {
    const [least, most] = limitsOf(dtype);
    const identity = { add: 0, multiply: 1, maximum: least, minimum: most }[instruction];
    const combine = (a: Value, b: Value) => w.apply(instruction, dtype, a, b);
    const mask = (value: Value, live: string) => {
      const masked = w.constant(dtype, identity);
      w.line(`@${live} mov.b${bitsOf(dtype)} ${masked.register}, ${value.register}`);
      return masked;
    };
    return {
      start: () => [w.constant(dtype, identity)],
      fold([values], live) {
        const masks = instruction === 'add' || instruction === 'multiply' ? live : undefined;
        return [pairwise(masks?.map((live, i) => mask(values[i], live)) ?? values, combine)];
      },
      merge: ([a], [b]) => [combine(a, b)],
      finish: ([value]) => value,
    };
  };
}

/** Vectors of float32 are added up in float64, and those of float64 with their rounding errors. */
function sum(w: Writer, dtype: DType): Reduction {
  const plain = simple('add')(w, dtype);
  if (dtype === 'float32') {
    return {
      ...simple('add')(w, 'float64'),
      fold: (inputs, live) => [w.cast(plain.fold(inputs, live)[0], 'float64')],
      finish: ([value]) => w.cast(value, dtype),
    };
  }
  if (dtype !== 'float64') return plain;
  const add = (a: Value, b: Value) => w.apply('add', dtype, a, b);
  const subtract = (a: Value, b: Value) => w.apply('subtract', dtype, a, b);
  return {
    start: () => [...plain.start(), ...plain.start()],
    fold: (inputs, live) => [...plain.fold(inputs, live), ...plain.start()],
    merge([a, lostA], [b, lostB]) {
      // Knuth's two-sum.
      const total = add(a, b);
      const ofB = subtract(total, a);
      const lost = add(subtract(a, subtract(total, ofB)), subtract(b, ofB));
      return [total, add(add(lostA, lostB), lost)];
    },
    finish: ([total, lost]) =>
      w.apply('where', dtype, add(total, lost), total, w.apply('isfinite', 'bool', lost)),
  };
}

/** Its inputs are values and their positions. A NaN wins, and the first wins a tie. */
function position(better: 'greater' | 'less') {
  return (w: Writer, dtype: DType): Reduction => {
    const test = (name: Parameters<Writer['apply']>[0], ...of: Value[]) =>
      w.apply(name, 'bool', ...of);
    const beats = (a: Value, b: Value) =>
      test('or', test(better, a, b), test('greater', test('isnan', a), test('isnan', b)));
    const merge = (a: Value[], b: Value[]) => {
      const earlier = test('greater', test('less', a[1], b[1]), beats(b[0], a[0]));
      const first = test('or', beats(a[0], b[0]), earlier);
      return a.map((part, i) => w.apply('where', part.dtype, part, b[i], first));
    };
    const worst = limitsOf(dtype)[better === 'greater' ? 0 : 1];
    return {
      start: () => [w.constant(dtype, worst), w.constant('int64', limitsOf('int64')[1])],
      fold: ([values, places]) =>
        pairwise(
          values.map((value, i) => [value, places[i]]),
          merge,
        ),
      merge,
      finish: ([, place]) => place,
    };
  };
}

export const REDUCERS = {
  sum,
  prod: simple('multiply'),
  max: simple('maximum'),
  min: simple('minimum'),
  argmax: position('greater'),
  argmin: position('less'),
};

export type Reducer = keyof typeof REDUCERS;
