import { B32, type Context, type Handler, S32, U32 } from '../compile/context';
import { laneOf, literal, numeric, packLanes, widen, type Words } from '../compile/words';
import * as conversions from '../numeric/conversions';
import { resultF64, toF64 } from '../numeric/float64';
import { rectify, Rounding, saturate } from '../numeric/formats';
import type { DataType } from '../syntax/types';
import { checkConversionForm } from './conversion-forms';
import { bitsOf, flushedResult, formatOf, takeFlush, takeRounding, valueOf } from './float-values';

const CONVERTIBLE = /^([us](8|16|32|64)|b?f16(x2)?|t?f32|f64|e4m3x2|e5m2x2)$/;
const TO_INTEGER = {
  rni: Rounding.nearest,
  rzi: Rounding.zero,
  rmi: Rounding.down,
  rpi: Rounding.up,
};

function rangeOf(bits: number, signed: boolean): string[] {
  const lowest = signed ? -(2 ** (bits - 1)) : 0;
  return [literal(lowest), literal(lowest + 2 ** bits - 1)];
}

/** An integer as a double that rounds rightly to anything narrower. */
function integerValue(c: Context, words: Words, type: DataType): string {
  if (type.bits < 64) return numeric(words[0], type);
  return c.call(conversions.wideToOdd, words[0], numeric(words[1], type));
}

function integerToInteger(c: Context, to: DataType, from: DataType): Words {
  const words = c.words(1, from);
  const wide = widen(words, 2, from.kind === 'signed');
  if (!c.flag('sat')) return wide;
  const signed = to.kind === 'signed';
  if (to.bits < 64) {
    const value = integerValue(c, words, from);
    return [c.call(conversions.clampToWord, value, ...rangeOf(to.bits, signed))];
  }
  if (from.kind === to.kind) return wide;
  const bound = signed ? ['-1', '2147483647'] : ['0', '0'];
  return wide.map((word, index) => `(${wide[1]}<0?${bound[index]}:${word})`);
}

function floatToInteger(c: Context, to: DataType, from: DataType): Words {
  const rounding = c.pick(TO_INTEGER) ?? c.unsupported();
  const value = valueOf(c, c.words(1, from), from, takeFlush(c));
  const whole = c.call(conversions.roundToInteger, value, rounding);
  const signed = to.kind === 'signed';
  c.flag('sat');
  if (to.bits === 64) return c.callWide(conversions.clampToWide, whole, signed);
  const nan = from.name === 'f64' ? 1 << (to.bits - 1) : 0;
  return [c.call(conversions.clampToWord, whole, ...rangeOf(to.bits, signed), literal(nan))];
}

function integerToFloat(c: Context, to: DataType, from: DataType): Words {
  const words = c.words(1, from);
  const rounding = takeRounding(c);
  let value = integerValue(c, words, from);
  if (to.name === 'f64' && from.bits === 64) {
    value = c.call(conversions.wideToF64, words[0], numeric(words[1], from), rounding);
  }
  c.flag('ftz');
  if (c.flag('sat')) value = c.call(saturate, value);
  return to.name === 'f64' ? c.callWide(toF64, value) : [bitsOf(c, value, to, rounding)];
}

/** The source of each lane of the result, lowest first. */
function sourceLanes(c: Context, to: DataType, from: DataType): Words[] {
  if (from.lanes > to.lanes) c.unsupported();
  if (to.lanes === 1) return [c.words(1, from)];
  if (from.lanes === 1) return c.sources(2, from).reverse();
  return [0, 1].map((lane) => [laneOf(c.word(1, from), from, lane)]);
}

function floatToFloat(c: Context, to: DataType, from: DataType): Words {
  const finite = c.flag('satfinite');
  if (to.name === 'tf32' && c.flag('rna')) {
    return [c.call(conversions.roundAwayToTf32, c.word(1, from), finite)];
  }
  const toInteger = c.pick(TO_INTEGER);
  const rounding = takeRounding(c);
  const ftz = takeFlush(c);
  const clamp = c.pick({ sat: saturate, relu: rectify });
  const isPlain = toInteger === undefined && !clamp && !ftz;
  // These two need no arithmetic, and so leave a NaN as it is.
  if (isPlain && to === from && to.bits >= 32) return c.words(1, from);
  if (isPlain && to.name === 'f32' && from.name === 'bf16') return [`(${c.word(1, from)}<<16)`];

  const convertLane = (source: Words): Words => {
    const flushesSource = ftz && from.name === 'f32' && to.name !== 'f16';
    let value = valueOf(c, source, from, flushesSource);
    if (toInteger !== undefined) value = c.call(conversions.roundToInteger, value, toInteger);
    if (clamp) value = c.call(clamp, value);
    if (to.name === 'f64') {
      if (from.name === 'f64') return c.callWide(resultF64, value, ...source);
      const payload = flushesSource ? formatOf(from).nan : source[0];
      return c.callWide(conversions.widenToF64, value, payload, formatOf(from));
    }
    value = c.temp(ftz && to.name === 'f32' ? flushedResult(c, value, to, rounding) : value);
    const bits = bitsOf(c, value, to, rounding, finite);
    if (from.name !== 'f64') return [to.name === 'tf32' ? `(${bits}<<13)` : bits];
    return [
      `(${value}===${value}?${bits}:${c.call(conversions.narrowNaN, ...source, formatOf(to))})`,
    ];
  };

  const [low, high] = sourceLanes(c, to, from).map(convertLane);
  return high ? [packLanes(low[0], high[0], to.bits / 2)] : low;
}

/** `cvt.pack`: two saturated values side by side, below what is left of a third. */
function packSaturated(c: Context): void {
  const name = c.required('u16', 's16', 'u8', 's8', 'u4', 's4', 'u2', 's2');
  const bits = Number(name.slice(1));
  c.required('sat');
  c.required('s32');
  const [high, low] = c.sources(2, S32).map(([word]) => {
    const clamped = c.call(conversions.clampToWord, word, ...rangeOf(bits, name[0] === 's'));
    return `(${clamped}&${2 ** bits - 1})`;
  });
  const rest = c.flag('b32') ? `${c.word(3, B32)}<<${2 * bits}` : '0';
  c.set(0, U32, `(${packLanes(low, high, bits)}|${rest})`);
}

export const convert: Handler = (c) => {
  if (c.flag('pack')) return packSaturated(c);
  const [to, from] = [c.type(CONVERTIBLE), c.type(CONVERTIBLE)];
  const [toFloat, fromFloat] = [to.kind === 'float', from.kind === 'float'];
  const isPacked = to.lanes > 1 || from.lanes > 1 || to.name === 'tf32';
  if (from.name === 'tf32' || (isPacked && (toFloat !== fromFloat || from.bits > 32))) {
    c.unsupported();
  }
  checkConversionForm(c, to, from);
  const fromInteger = toFloat ? integerToFloat : integerToInteger;
  c.set(0, to, (fromFloat ? (toFloat ? floatToFloat : floatToInteger) : fromInteger)(c, to, from));
};
