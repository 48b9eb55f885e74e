import { u64 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { covering, launcher } from '../fixtures/launcher';
import { integersModule } from '../kernels/generated';
import { allPairs } from '../reference/words';

const launch = launcher(integersModule);

type Entry = (typeof integersModule.entries)[number];
type Width = 32 | 64;

/** Two operands, read as unsigned and as signed, and their width. */
interface Operands {
  readonly a: bigint;
  readonly b: bigint;
  readonly signedA: bigint;
  readonly signedB: bigint;
  readonly bits: bigint;
}

/** The exact answer for each operation, in the order of the kernel's rows. */
type References = Record<string, (operands: Operands) => bigint | number | boolean>;

/** Every pair of the values at the edges of a width, and of some random ones. */
function operandsOf({ random }: Rig, width: Width): Operands[] {
  const bits = BigInt(width);
  const powers = [0n, 5n, 6n, bits / 2n, bits - 1n, bits].map((exponent) => 1n << exponent);
  const edges = powers.flatMap((power) => [power - 1n, power, power + 1n, -power]);
  const values = [...edges, 7n, -7n, ...random.bits(u64, 8)].map((x) => BigInt.asUintN(width, x));
  const [as, bs] = allPairs([...new Set(values)]);
  const signed = (value: bigint) => BigInt.asIntN(width, value);
  return as.map((a, i) => ({ a, b: bs[i], signedA: signed(a), signedB: signed(bs[i]), bits }));
}

async function checkRows(
  rig: Rig,
  kernel: Entry,
  references: References,
  isDefined: (operands: Operands) => boolean = () => true,
): Promise<void> {
  const width = kernel.endsWith('32') ? 32 : 64;
  const operands = operandsOf(rig, width).filter(isDefined);
  const { length } = operands;
  const column = (name: 'a' | 'b') =>
    rig.upload(BigUint64Array.from(operands, (each) => each[name]));
  const out = rig.zeros(u64, Object.keys(references).length * length);
  launch(rig, kernel, covering(length), out, await column('a'), await column('b'), length);
  const results = await out.download();
  for (const [row, [name, reference]] of Object.entries(references).entries()) {
    const expected = operands.map((each) => BigInt.asUintN(width, BigInt(reference(each))));
    const subject = (i: number) =>
      `The ${width}-bit ${name} of ${operands[i].a} and ${operands[i].b}`;
    checkEqual(results.subarray(row * length, (row + 1) * length), expected, subject);
  }
}

async function checkBothWidths(
  rig: Rig,
  family: 'high' | 'divide' | 'order' | 'count',
  references: References,
  isDefined?: (operands: Operands) => boolean,
): Promise<void> {
  await checkRows(rig, `${family}32`, references, isDefined);
  await checkRows(rig, `${family}64`, references, isDefined);
}

const WRAPPING: References = {
  sum: ({ a, b }) => a + b,
  difference: ({ a, b }) => a - b,
  product: ({ a, b }) => a * b,
  negation: ({ a }) => -a,
};

const least = (a: bigint, b: bigint) => (a < b ? a : b);
const digits = ({ a, bits }: Operands) => [...a.toString(2).padStart(Number(bits), '0')];
const saturated = (x: bigint) => Math.min(Math.max(Number(x), -(2 ** 31)), 2 ** 31 - 1);

export const integerLimits = defineSuite('integer-limits', [
  {
    id: 'wrapping-32-bit',
    name: '32-bit sums, differences and products wrap round',
    run: (rig) => checkRows(rig, 'wrap32', WRAPPING),
  },
  {
    id: 'carries',
    name: '64-bit arithmetic carries between its halves, and on into a 128-bit sum',
    run: (rig) =>
      checkRows(rig, 'wrap64', {
        ...WRAPPING,
        'sum with carry': ({ a, b }) => a + b + ((a + b) >> 64n),
      }),
  },
  {
    id: 'high-products',
    name: 'The high halves of signed and unsigned products are exact',
    run: (rig) =>
      checkBothWidths(rig, 'high', {
        'unsigned high product': ({ a, b, bits }) => (a * b) >> bits,
        'signed high product': ({ signedA, signedB, bits }) => (signedA * signedB) >> bits,
      }),
  },
  {
    id: 'division',
    name: 'Division truncates toward zero, and a remainder has the sign of the dividend',
    run: (rig) =>
      checkBothWidths(
        rig,
        'divide',
        {
          'unsigned quotient': ({ a, b }) => a / b,
          'unsigned remainder': ({ a, b }) => a % b,
          'signed quotient': ({ signedA, signedB }) => signedA / signedB,
          'signed remainder': ({ signedA, signedB }) => signedA % signedB,
        },
        ({ a, signedB, bits }) => signedB !== 0n && !(signedB === -1n && a === 1n << (bits - 1n)),
      ),
  },
  {
    id: 'long-shifts',
    name: 'A 32-bit shift by the width or more clamps, and a funnel shift wraps',
    run: (rig) =>
      checkRows(rig, 'shift32', {
        'left shift': ({ a, b }) => a << least(b, 32n),
        'right shift': ({ a, b }) => a >> least(b, 32n),
        'signed right shift': ({ signedA, b }) => signedA >> least(b, 32n),
        'funnel shift': ({ a, b }) => (((~a << 32n) | a) << (b % 32n)) >> 32n,
      }),
  },
  {
    id: 'shifts-64-bit',
    name: '64-bit shifts move bits and the sign between their halves',
    run: (rig) =>
      checkRows(rig, 'shift64', {
        'left shift': ({ a, b }) => a << (b % 64n),
        'right shift': ({ a, b }) => a >> (b % 64n),
        'signed right shift': ({ signedA, b }) => signedA >> (b % 64n),
      }),
  },
  {
    id: 'ordering',
    name: 'Comparisons and minima tell signed from unsigned',
    run: (rig) =>
      checkBothWidths(rig, 'order', {
        'unsigned minimum': ({ a, b }) => least(a, b),
        'signed minimum': ({ signedA, signedB }) => least(signedA, signedB),
        'unsigned comparison': ({ a, b }) => a < b,
        'signed comparison': ({ signedA, signedB }) => signedA < signedB,
      }),
  },
  {
    id: 'bit-counts',
    name: 'Counting, finding and reversing bits is right for zero, all ones and between',
    run: (rig) =>
      checkBothWidths(rig, 'count', {
        'population count': (each) => digits(each).filter((digit) => digit === '1').length,
        'leading zeros': (each) => [...digits(each), '1'].indexOf('1'),
        'first set bit': (each) => digits(each).reverse().indexOf('1') + 1,
        reversal: (each) => BigInt(`0b${digits(each).reverse().join('')}`),
      }),
  },
  {
    id: 'saturation',
    name: 'Saturating sums and differences stop at the limits',
    run: (rig) =>
      checkRows(rig, 'saturate32', {
        'saturating sum': ({ signedA, signedB }) => saturated(signedA + signedB),
        'saturating difference': ({ signedA, signedB }) => saturated(signedA - signedB),
      }),
  },
]);
