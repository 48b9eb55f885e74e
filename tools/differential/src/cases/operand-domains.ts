import type { Random } from './random';
import {
  encodeFloat,
  isValueType,
  layoutOf,
  type FloatFormat,
  type ValueType,
} from './value-types';

/** The values that an operand takes. */
export interface Domain {
  type: ValueType;
  /** The most telling come first: instructions with many operands cross only those. */
  edges: bigint[];
  draw(random: Random, row: number): bigint;
}

type Values = Omit<Domain, 'type'>;

const neighbours = (bits: bigint) => [bits, bits - 1n, bits + 1n];

function integers(width: number): Values {
  const top = 1n << BigInt(width - 1);
  const alternating = 0x5555555555555555n;
  const limits = [8, 16, 32, 7, 15, 31, 23, 24, 11, 53].filter((bit) => bit < width - 1);
  const edges = [0n, 1n, -1n, top, top - 1n, 2n, alternating, -2n, top + 1n, ~alternating, 7n, -7n];
  for (const bit of limits) edges.push(...neighbours(1n << BigInt(bit)));
  for (const bit of limits) edges.push(...neighbours(-1n << BigInt(bit)));
  // Halfway between neighbouring bf16, f16, f32 and f64 values, where rounding twice goes wrong.
  for (const precision of [8n, 11n, 24n, 53n].filter((bits) => bits < width - 2)) {
    edges.push(
      ...[1n, 3n].flatMap((odd) => neighbours((top >> 1n) + odd * (top >> (precision + 1n)))),
    );
  }
  return {
    edges,
    draw(random, row) {
      const value = random.bits(row % 2 ? width : random.between(1, width));
      return random.bits(1) ? value : -value;
    },
  };
}

/** Ties and limits of every type that a float can be converted to. */
const conversionLimits = [
  ...[0.5, 1.5, 2.5, 127.5, 128.5, 255.5, 32767.5, 32768.5, 65535.5, 448, 464, 57344, 61440],
  ...[65504, 65520, 2 ** 128 - 2 ** 103, 2 ** 128 - 2 ** 119, 2 ** -126 - 2 ** -150],
  ...[3, 4, 8, 11, 24].flatMap((precision) => [1 + 2 ** -precision, 1 + 3 * 2 ** -precision]),
  ...[-150, -149, -134, -126, -25, -24, -17, -14, -10, 23, 31, 32, 52, 63, 64].map((n) => 2 ** n),
];

function floats(format: FloatFormat): Values {
  const { exponent, fraction } = format;
  const encode = (value: number) => encodeFloat(value, format);
  const sign = 1n << BigInt(exponent + fraction);
  const normal = 1n << BigInt(fraction);
  const [one, infinity] = [encode(1), encode(Infinity)];
  const quiet = infinity | (normal >> 1n);
  const bias = 2 ** (exponent - 1) - 1;
  const limits = conversionLimits.map(encode).filter((bits) => bits > 0n && bits < infinity);
  const exponentRanges = [
    [bias - 2, bias + 2],
    [0, 2 * bias],
    [bias - fraction, bias + fraction],
    [0, 2],
    [bias - 26, bias + 17],
    [bias >> 1, (bias >> 1) + 1],
    [bias, bias + 64],
    [2 * bias - 1, 2 * bias],
  ];
  return {
    edges: [
      ...[0n, sign, one, sign | (one + 1n), infinity, quiet | 5n, 1n, infinity - 1n],
      ...[sign | infinity, sign | one, normal, one - 1n, sign | (normal - 1n), infinity | 3n],
      ...[sign | quiet | (normal >> 2n), encode(3), encode(0.5), sign | (infinity - 1n)],
      ...[encode(2 ** -(fraction + 1)), sign | normal, normal - 1n, one + 1n],
      ...limits.flatMap(neighbours).flatMap((bits) => [bits, sign | bits]),
    ],
    // A row's operands share a range of exponents, so that sums cancel and products underflow.
    draw(random, row) {
      const [low, high] = exponentRanges[row % exponentRanges.length];
      const biased = random.between(Math.max(low, 0), Math.min(high, 2 * bias));
      const trailingZeros = BigInt(random.bits(2) ? 0 : random.between(0, fraction));
      const bits = (random.bits(fraction) >> trailingZeros) << trailingZeros;
      return random.bits(1) * sign + BigInt(biased) * normal + bits;
    },
  };
}

function pairs(lane: Values, width: number): Values {
  const pack = (low: bigint, high: bigint) => BigInt.asUintN(width, low) | (high << BigInt(width));
  return {
    edges: lane.edges.map((low, i) => pack(low, lane.edges[(i + 5) % lane.edges.length])),
    draw: (random, row) => pack(lane.draw(random, row), lane.draw(random, row)),
  };
}

const range = (low: number, high: number, edges: number[] = []): Values => ({
  edges: edges.map(BigInt),
  draw: (random) => BigInt(random.between(low, high)),
});

const everyByte = range(0, 255, [...Array(256).keys()]);
const warpOf = (row: number) => row >> 5;

/** The values closest to `value`, of both signs. */
function around(type: ValueType, value: number): Domain {
  const { bytes, float } = layoutOf(type);
  if (!float) throw new Error(`${type} is not a floating-point type`);
  const edges = [0n, -1n, 1n, -2n, 2n, -3n, 3n, -4n].flatMap((step) =>
    [0n, 1n << BigInt(8 * bytes - 1)].map((sign) => sign + encodeFloat(value, float) + step),
  );
  return { type, edges, draw: (random) => random.pick(edges) };
}

/**
 * Operands of matrix products, in which one wild value would swamp a whole row of results. So each
 * warp has one kind: mild, spread, sparse, cancelling, tiny, huge, special, or of any size. `power`
 * is 2 for what is added to the products, so that it is of their size.
 */
function matrixElements(type: ValueType, power: number): Domain {
  const { lanes = 1, float } = layoutOf(type);
  const { exponent, fraction } = float as FloatFormat;
  const bias = 2 ** (exponent - 1) - 1;
  const half = (bias + 1) / 2;
  const ranges = [
    [-1, 1],
    [-7, 3],
    [-7, 3],
    [0, 0],
    [-half - 9, -half - 1],
    [half - 3, half - 1],
  ];
  const { edges } = floats({ exponent, fraction });
  const draw: Values['draw'] = (random, row) => {
    const kind = warpOf(row) % 8;
    const sign = random.bits(1) << BigInt(exponent + fraction);
    if (kind === 2 && random.bits(2)) return sign;
    if (kind === 6 && !random.bits(5)) return random.pick(edges.slice(0, 16));
    const [low, high] = ranges[kind] ?? (kind === 6 ? [-1, 1] : [-bias, half >> 1]);
    const biased = Math.min(
      Math.max(bias + random.between(power * low, power * high), 0),
      2 * bias,
    );
    return sign + (BigInt(biased) << BigInt(fraction)) + random.bits(kind === 3 ? 1 : fraction);
  };
  return { type, ...(lanes === 1 ? { edges: [], draw } : pairs({ edges: [], draw }, 16)) };
}

/** Operands that mean something narrower than their type. */
const special: Record<string, Domain> = {
  pred: { type: 'pred', ...range(0, 1, [0, 1]) },
  shift: { type: 'u32', ...range(0, 70, [0, 1, 31, 32, 33, 63, 64, -1, 15, 16, 65, 256, 2 ** 31]) },
  field: { type: 'u32', ...range(0, 66, [0, 1, 31, 32, 63, 255, 8, 64, 33]) },
  lane: { type: 'u32', ...range(0, 31, [0, 1, 31, 16]) },
  step: { type: 's32', ...range(-12, 12, [0, 1, -1, 2, -2, 31, -31]) },
  few: { type: 'u32', ...range(0, 4, [0, 1, 2, 3, 4]) },
  /** The third operand of `shfl`: a segment mask above a clamp. */
  segment: {
    type: 'b32',
    edges: [],
    draw: (random, row) =>
      BigInt([0x1f, 0, 0x101f, 0x1000, 0x181f, 0x1e00, 0x0f][warpOf(row)] ?? random.bits(13)),
  },
  /** True in all of a warp, in none of it, or in some. */
  ballot: {
    type: 'pred',
    edges: [],
    draw: (random, row) => [1n, 1n, 1n, 1n, 0n, 0n, 0n, 0n, 1n, 0n][warpOf(row)] ?? random.bits(1),
  },
  /** Equal in all of a warp, or in groups of its lanes that differ in either half. */
  key: {
    type: 'b64',
    edges: [],
    draw: (random, row) => (warpOf(row) % 3 ? random.bits(2) | (random.bits(1) << 40n) : 9n),
  },
  bytes: { type: 'b32', edges: [], draw: (random) => random.bits(32) },
  words: { type: 'b64', edges: [], draw: (random) => random.bits(64) },
  nearLimits: { type: 's32', ...range(2 ** 31 - 60_000, 2 ** 31 + 60_000) },
  f16Terms: matrixElements('f16x2', 1),
  bf16Terms: matrixElements('bf16x2', 1),
  tf32Terms: matrixElements('tf32', 1),
  f16Sum: matrixElements('f16x2', 2),
  f32Sum: matrixElements('f32', 2),
  f16One: around('f16', 1),
  f16LeastNormal: around('f16', 2 ** -14),
  f16QuarterUlp: around('f16', 2 ** -12),
  f32One: around('f32', 1),
  f32LeastNormal: around('f32', 2 ** -126),
  f32QuarterUlp: around('f32', 2 ** -25),
  angle: {
    type: 'f32',
    edges: [0n, 0x80000000n, 1n, 0x80000001n, 0x7f800000n, 0xff800000n, 0x7fc00000n, 0x40490fdbn],
    draw: (random, row) =>
      encodeFloat(random.between(-1e6, 1e6) * (row % 2 ? 6.28e-6 : 3.14e-4), {
        exponent: 8,
        fraction: 23,
      }),
  },
};

/** The domain of a PTX type, or one of the special ones above. */
export function domainNamed(name: string): Domain {
  if (name in special) return special[name];
  if (!isValueType(name)) throw new Error(`No operand domain is named ${name}`);
  const { bytes, lanes = 1, float } = layoutOf(name);
  const width = (8 * bytes) / lanes;
  // Bytes travel in 16-bit registers, and instructions must ignore the upper half.
  if (bytes === 1) return { type: 'b16', ...pairs(everyByte, 8) };
  const lane = float ? floats(float) : width === 8 ? everyByte : integers(width);
  return { type: name, ...(lanes === 1 ? lane : pairs(lane, width)) };
}
