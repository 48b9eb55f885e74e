// Moves between the bits in registers and the doubles that floating-point work is done in.
import type { Context } from '../compile/context';
import { literal, type Words } from '../compile/words';
import { F16, fromF16, toF16 } from '../numeric/float16';
import { fromF32, toF32 } from '../numeric/float32';
import { fromF64 } from '../numeric/float64';
import {
  decode,
  encode,
  F32,
  flush,
  flushResult,
  type Format,
  FORMATS,
  Rounding,
} from '../numeric/formats';
import type { DataType } from '../syntax/types';

export const FLOATS = /^(b?f16(x2)?|f32|f64)$/;

const ROUNDINGS = { rn: Rounding.nearest, rz: Rounding.zero, rm: Rounding.down, rp: Rounding.up };

export function takeRounding(c: Context): Rounding {
  const rounding = c.pick(ROUNDINGS) ?? Rounding.nearest;
  return rounding === Rounding.nearest && c.hasDefect('wrong-rounding') ? Rounding.zero : rounding;
}

export function takeFlush(c: Context): boolean {
  return c.flag('ftz') || c.hasDefect('flushed-subnormals');
}

/** The format of each lane of a type other than f64. */
export function formatOf(type: DataType): Format {
  return FORMATS.get(type.name.replace('x2', '')) as Format;
}

export function flushed(c: Context, bits: string, type: DataType, ftz = true): string {
  if (!ftz) return bits;
  const { exponentMask, signBit } = formatOf(type);
  return c.call(flush, bits, exponentMask, literal(signBit));
}

export function flushedResult(
  c: Context,
  value: string,
  type: DataType,
  rounding: Rounding,
): string {
  return c.call(flushResult, value, formatOf(type), rounding);
}

/** One lane's value. */
export function valueOf(c: Context, words: Words, type: DataType, ftz = false): string {
  if (type.name === 'f64') return c.call(fromF64, ...words);
  const bits = flushed(c, words[0], type, ftz);
  const format = formatOf(type);
  if (format === F32 || format === F16) return c.call(format === F32 ? fromF32 : fromF16, bits);
  return c.call(decode, bits, format);
}

/** The bits of a value rounded to one lane of a type other than f64. */
export function bitsOf(
  c: Context,
  value: string,
  type: DataType,
  rounding: Rounding = Rounding.nearest,
  finite = false,
): string {
  const format = formatOf(type);
  const isPlain = (format === F32 || format === F16) && rounding === Rounding.nearest && !finite;
  return isPlain
    ? c.call(format === F32 ? toF32 : toF16, value)
    : c.call(encode, value, format, rounding, finite);
}
