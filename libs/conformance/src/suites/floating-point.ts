import { f16, f32, f64, i64 } from '@warpline/cuda-core';
import { checkClose } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { checkRows, compute, type References } from '../fixtures/float-rows';
import {
  DOUBLE,
  exact,
  type Exact,
  type Format,
  HALF,
  MODES,
  over,
  plus,
  round,
  SINGLE,
  times,
} from '../reference/exact';
import { allPairs, range } from '../reference/words';

const PRECISIONS = [
  { type: f32, format: SINGLE },
  { type: f64, format: DOUBLE },
] as const;

type Precision = (typeof PRECISIONS)[number];

const arrayOf = ({ type }: Precision, values: readonly number[]) =>
  (type === f32 ? Float32Array : Float64Array).from(values);

function inEveryMode<T>(
  name: string,
  format: Format,
  result: (a: T, b: T) => Exact,
): References<T> {
  return Object.fromEntries(
    MODES.map((mode) => [`${name} ${mode}`, (a: T, b: T) => round(result(a, b), format, mode)]),
  );
}

const ignoringNaN = (choose: (a: number, b: number) => number) => (a: number, b: number) =>
  Number.isNaN(a) ? b : Number.isNaN(b) ? a : choose(a, b);

// A double holds enough bits that rounding these to f32 afterwards gives the correctly rounded f32.
const ARITHMETIC: References<number> = {
  sum: (a, b) => a + b,
  difference: (a, b) => a - b,
  product: (a, b) => a * b,
  quotient: (a, b) => a / b,
  root: Math.sqrt,
  minimum: ignoringNaN(Math.min),
  maximum: ignoringNaN(Math.max),
};

const smallestNormal = ({ maxExponent }: Format) => 2 ** (1 - maxExponent);
const bothSigns = (values: number[]) => values.flatMap((value) => [value, -value]);

function specialValues(format: Format): number[] {
  const epsilon = 2 ** (1 - format.precision);
  const largest = (2 - epsilon) * 2 ** format.maxExponent;
  return [
    NaN,
    ...bothSigns([0, smallestNormal(format), 0.5, 1, 1 + epsilon, 3, largest, Infinity]),
  ];
}

/** Numbers with every bit of a double's significand random, and exponents within ±`reach`. */
function scattered({ random }: Rig, length: number, reach: number): number[] {
  const exponents = random.integers(length, 2 * reach + 1);
  return Array.from(
    random.bits(i64, length),
    (bits, i) => Number(bits) * 2 ** (exponents[i] - reach - 63),
  );
}

async function checkArithmetic(rig: Rig, valuesOf: (format: Format) => number[]): Promise<void> {
  for (const precision of PRECISIONS) {
    const operands = allPairs(valuesOf(precision.format)).map((column) =>
      arrayOf(precision, column),
    );
    await checkRows(rig, `arithmetic_${precision.type.name}`, precision.type, operands, ARITHMETIC);
  }
}

function checkRounding(rig: Rig, precision: Precision): Promise<void> {
  const { type, format } = precision;
  const tie = 2 ** -format.precision;
  const a = arrayOf(precision, [1, 1 + 2 * tie, -1, ...scattered(rig, 300, 8)]);
  const b = arrayOf(precision, [tie, tie, -tie, ...scattered(rig, 300, 8)]);
  const rounded = (name: string, operation: typeof plus) =>
    inEveryMode<number>(name, format, (x, y) => operation(exact(x), exact(y)));
  const references = {
    ...rounded('sum', plus),
    ...rounded('product', times),
    ...rounded('quotient', over),
  };
  return checkRows(rig, `rounding_${type.name}`, type, [a, b], references);
}

/** Ties, the edges of overflow and of underflow, and random values, for narrowing to a format. */
function awkwardFor(rig: Rig, format: Format): number[] {
  const tie = 2 ** -format.precision;
  const [top, least] = [2 ** format.maxExponent, smallestNormal(format) * 2 * tie];
  const edges = [1 + tie, 1 + 3 * tie, top * (2 - tie), top * (2 - 1.5 * tie), 4 * top];
  const tiny = [0.25, 0.5, 0.75, 1.5, 2.5].map((part) => part * least);
  return [...bothSigns([...edges, ...tiny]), ...scattered(rig, 300, format.maxExponent + 8)];
}

function nearestEven(x: number): number {
  const up = Math.round(x);
  return Math.sign(x) * Math.abs(up - x === 0.5 && up % 2 !== 0 ? up - 1 : up);
}

const saturated = (x: number, least: number, most: number) =>
  Math.min(Math.max(x, least), most) || 0;

const wholeNumberEdges = (rig: Rig) =>
  Float32Array.from([
    ...specialValues(SINGLE),
    ...bothSigns([
      0.49999997,
      1.5,
      2.5,
      2 ** 23 - 0.5,
      2 ** 31 - 128,
      2 ** 31,
      2 ** 32 - 256,
      2 ** 32,
    ]),
    ...scattered(rig, 300, 34),
  ]);

export const floatingPoint = defineSuite('floating-point', [
  {
    id: 'special-values',
    name: 'Arithmetic on zeros, infinities, NaN and the extremes follows IEEE 754, in f32 and f64',
    run: (rig) => checkArithmetic(rig, specialValues),
  },
  {
    id: 'subnormals',
    name: 'Subnormal operands and results are kept, not flushed to zero',
    run: (rig) =>
      checkArithmetic(rig, (format) => {
        const parts = [2 ** (1 - format.precision), 0.75, 1, 1.5, ...rig.random.floats(8)];
        return [0.5, -3, 2 ** 30, ...parts.map((part) => part * smallestNormal(format))];
      }),
  },
  ...PRECISIONS.map((precision) => ({
    id: `rounding-${precision.type.name}`,
    name: `Sums, products and quotients of ${precision.type.name} are correctly rounded in all four modes`,
    run: (rig: Rig) => checkRounding(rig, precision),
  })),
  {
    id: 'fused-multiply-add',
    name: "A fused multiply-add rounds once, and so recovers a product's rounding error",
    async run(rig) {
      for (const precision of PRECISIONS) {
        const { type, format } = precision;
        const [a, b, c] = range(3).map(() => arrayOf(precision, scattered(rig, 400, 8)));
        for (const i of range(200)) c[i] = -a[i] * b[i];
        await checkRows(rig, `fused_${type.name}`, type, [a, b, c], {
          fma: (x, y, z) => round(plus(times(exact(x), exact(y)), exact(z)), format, 'to nearest'),
        });
      }
    },
  },
  {
    id: 'comparisons',
    name: 'NaN is unordered, and the two zeros are equal',
    run: (rig) =>
      checkRows(
        rig,
        'compare',
        f32,
        allPairs(specialValues(SINGLE)).map((column) => Float32Array.from(column)),
        {
          '<': (a, b) => Number(a < b),
          '<=': (a, b) => Number(a <= b),
          '==': (a, b) => Number(a === b),
          '!=': (a, b) => Number(a !== b),
          'not >=': (a, b) => Number(!(a >= b)),
        },
      ),
  },
  {
    id: 'to-whole-numbers',
    name: 'Rounding to a whole number breaks ties to even, and keeps the sign of zero',
    run: (rig) =>
      checkRows(rig, 'toWhole', f32, [wholeNumberEdges(rig)], {
        rint: nearestEven,
        trunc: Math.trunc,
        ceil: Math.ceil,
        floor: Math.floor,
      }),
  },
  {
    id: 'to-integers',
    name: 'Conversion to a 32-bit integer saturates, and makes NaN zero',
    run: (rig) =>
      checkRows(rig, 'toInteger', f64, [wholeNumberEdges(rig)], {
        'nearest i32': (a) => saturated(nearestEven(a), -(2 ** 31), 2 ** 31 - 1),
        'truncated i32': (a) => saturated(Math.trunc(a), -(2 ** 31), 2 ** 31 - 1),
        'truncated u32': (a) => saturated(Math.trunc(a), 0, 2 ** 32 - 1),
      }),
  },
  {
    id: 'from-integers',
    name: 'Conversion from a 64-bit integer rounds once, in all four modes',
    run(rig) {
      const input = rig.random.bits(i64, 300).map((value, i) => value >> BigInt(i % 48));
      input.set([0n, 2n ** 24n + 1n, 2n ** 60n + 2n ** 36n + 1n, 2n ** 63n - 1n, -(2n ** 63n)]);
      return checkRows(
        rig,
        'fromInteger',
        f32,
        [input],
        inEveryMode('conversion', SINGLE, (a) => [a, 1n]),
      );
    },
  },
  {
    id: 'narrowing',
    name: 'Narrowing to f32 and to f16 rounds ties, overflow and underflow in all four modes',
    async run(rig) {
      const doubles = Float64Array.from(awkwardFor(rig, SINGLE));
      await checkRows(rig, 'toSingle', f32, [doubles], inEveryMode('narrowing', SINGLE, exact));
      const singles = Float32Array.from(awkwardFor(rig, HALF));
      await checkRows(rig, 'toHalf', f16, [singles], inEveryMode('narrowing', HALF, exact));
    },
  },
  {
    id: 'every-half',
    name: 'Each of the 65,536 f16 values widens exactly',
    run: (rig) =>
      checkRows(rig, 'fromHalf', f32, [new Uint16Array(2 ** 16).map((_, bits) => bits)], {
        widening: f16.decode,
      }),
  },
  {
    id: 'approximations',
    name: 'The fast sine, cosine, exponential, logarithm and reciprocal root keep to their bounds',
    async run(rig) {
      const [angles, positives] = [rig.random.floats(1000, -3, 3), rig.random.floats(1000, 0.5, 2)];
      const rows = await compute(rig, 'approximate', f32, 5, [angles, positives]);
      const bound = 2 ** -20;
      checkClose(rows[0], Array.from(angles, Math.sin), { absolute: bound }, 'The sine');
      checkClose(rows[1], Array.from(angles, Math.cos), { absolute: bound }, 'The cosine');
      checkClose(rows[2], Array.from(angles, Math.exp), { relative: bound }, 'The exponential');
      checkClose(rows[3], Array.from(positives, Math.log2), { absolute: bound }, 'The logarithm');
      checkClose(
        rows[4],
        Array.from(positives, (x) => x ** -0.5),
        { relative: bound },
        'The reciprocal root',
      );
    },
  },
]);
