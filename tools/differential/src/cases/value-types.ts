/** The field widths of a binary floating-point format. */
export interface FloatFormat {
  exponent: number;
  fraction: number;
}

/** How a value is stored: `lanes` equal parts in `bytes` bytes. */
export interface Layout {
  bytes: number;
  lanes?: number;
  float?: FloatFormat;
}

const half = { exponent: 5, fraction: 10 };
const brain = { exponent: 8, fraction: 7 };
const single = { exponent: 8, fraction: 23 };
const double = { exponent: 11, fraction: 52 };

const layouts = {
  pred: { bytes: 1 },
  b8: { bytes: 1 },
  u8: { bytes: 1 },
  s8: { bytes: 1 },
  b16: { bytes: 2 },
  u16: { bytes: 2 },
  s16: { bytes: 2 },
  b32: { bytes: 4 },
  u32: { bytes: 4 },
  s32: { bytes: 4 },
  b64: { bytes: 8 },
  u64: { bytes: 8 },
  s64: { bytes: 8 },
  u16x2: { bytes: 4, lanes: 2 },
  s16x2: { bytes: 4, lanes: 2 },
  e4m3x2: { bytes: 2, lanes: 2 },
  e5m2x2: { bytes: 2, lanes: 2 },
  f16: { bytes: 2, float: half },
  bf16: { bytes: 2, float: brain },
  f16x2: { bytes: 4, lanes: 2, float: half },
  bf16x2: { bytes: 4, lanes: 2, float: brain },
  tf32: { bytes: 4, float: single },
  f32: { bytes: 4, float: single },
  f64: { bytes: 8, float: double },
} satisfies Record<string, Layout>;

/** A PTX type name, without its dot. */
export type ValueType = keyof typeof layouts;

export const isValueType = (name: string): name is ValueType => name in layouts;

export const layoutOf = (type: ValueType): Layout => layouts[type];

const biasOf = (format: FloatFormat) => 2 ** (format.exponent - 1) - 1;

export function decodeFloat(bits: bigint, format: FloatFormat): number {
  const fraction = Number(BigInt.asUintN(format.fraction, bits)) / 2 ** format.fraction;
  const exponent = Number(BigInt.asUintN(format.exponent, bits >> BigInt(format.fraction)));
  const sign = (bits >> BigInt(format.exponent + format.fraction)) & 1n ? -1 : 1;
  if (exponent === 2 ** format.exponent - 1) return fraction ? NaN : sign * Infinity;
  const significand = exponent ? 1 + fraction : fraction;
  return sign * significand * 2 ** (Math.max(exponent, 1) - biasOf(format));
}

/** Rounds toward zero, except that magnitudes beyond the format become infinite. */
export function encodeFloat(value: number, format: FloatFormat): bigint {
  const bias = biasOf(format);
  const magnitude = Math.abs(value);
  const exponent = Math.min(exponentOf(magnitude, format), bias + 1);
  const significand = exponent > bias ? 1 : magnitude / 2 ** exponent;
  // The significand's leading one, absent in subnormals, carries into the exponent field.
  const bits =
    (BigInt(exponent + bias - 1) << BigInt(format.fraction)) +
    BigInt(Math.floor(significand * 2 ** format.fraction));
  return value < 0 ? bits | (1n << BigInt(format.exponent + format.fraction)) : bits;
}

function exponentOf(magnitude: number, format: FloatFormat): number {
  const estimate = Math.floor(Math.log2(magnitude));
  return Math.max(2 ** estimate > magnitude ? estimate - 1 : estimate, 1 - biasOf(format));
}

/** The distance between neighbouring values of the format around `value`. */
export const unitInLastPlace = (value: number, format: FloatFormat): number =>
  2 ** (exponentOf(Math.abs(value), format) - format.fraction);

/** Splits a packed value, lowest lane first. */
export function lanesOf(bits: bigint, type: ValueType): bigint[] {
  const { bytes, lanes = 1 } = layoutOf(type);
  const width = (8 * bytes) / lanes;
  return Array.from({ length: lanes }, (_, lane) =>
    BigInt.asUintN(width, bits >> BigInt(lane * width)),
  );
}

export function readValue(column: Uint8Array, type: ValueType, index: number): bigint {
  const { bytes } = layoutOf(type);
  const stored = column.subarray(index * bytes, (index + 1) * bytes);
  return stored.reduceRight((bits, byte) => (bits << 8n) | BigInt(byte), 0n);
}

export function packValues(values: readonly bigint[], type: ValueType): Uint8Array {
  const { bytes } = layoutOf(type);
  // Each write is eight bytes wide; the next one overwrites the excess.
  const column = Buffer.alloc(values.length * bytes + 8);
  values.forEach((value, i) => column.writeBigUInt64LE(BigInt.asUintN(64, value), i * bytes));
  return column.subarray(0, values.length * bytes);
}

/** The bits in hexadecimal and, for floating-point types, the numbers that they stand for. */
export function formatValue(bits: bigint, type: ValueType): string {
  const { bytes, float } = layoutOf(type);
  const hex = `0x${bits.toString(16).padStart(2 * bytes, '0')}`;
  if (!float) return hex;
  const numbers = lanesOf(bits, type).map((lane) => decodeFloat(lane, float));
  return `${hex} (${numbers.map((n) => (Object.is(n, -0) ? '-0' : n)).join(', ')})`;
}
