import { type Context, type Handler, PRED } from '../compile/context';
import type { RuntimeFunction } from '../compile/emitter';
import { literal, perLane } from '../compile/words';
import * as functions from '../numeric/float-functions';
import { addF16x2, fmaF16x2, mulF16x2 } from '../numeric/float16';
import { addF32, doubles, floats, fmaF32, mulF32, words } from '../numeric/float32';
import { addF64, divF64, fmaF64, mulF64, resultF64, sqrtF64 } from '../numeric/float64';
import { oddSum, rectify, Rounding, saturate } from '../numeric/formats';
import { max, min, sqrt } from '../numeric/globals';
import type { DataType } from '../syntax/types';
import {
  bitsOf,
  FLOATS,
  flushedResult,
  formatOf,
  takeFlush,
  takeRounding,
  valueOf,
} from './float-values';

const SIGN = literal(1 << 31);
const PLAIN = /^(rn|f32|f16(x2)?)$/;

/** An operation on doubles, as an expression. */
type Formula = (values: string[], rounding: Rounding) => string;

/** Computes in doubles, then clamps, rounds and flushes each lane as the modifiers say. */
function setNarrow(c: Context, type: DataType, count: number, formula: Formula): void {
  const rounding = takeRounding(c);
  const ftz = takeFlush(c);
  const clamp = c.pick({ sat: saturate, relu: rectify });
  const result = perLane(type, c.sources(count, type).flat(), (...lanes) => {
    const values = lanes.map((lane) => valueOf(c, [lane], type, ftz));
    let value = formula(values, rounding);
    if (clamp) value = c.call(clamp, value);
    return bitsOf(c, ftz ? flushedResult(c, value, type, rounding) : value, type, rounding);
  });
  c.set(0, type, result);
}

/** `nanOrder` lists the operands by whose NaN wins. */
function setDouble(
  c: Context,
  type: DataType,
  nanOrder: readonly number[],
  formula: Formula,
): void {
  const operands = c.sources(nanOrder.length, type);
  const values = operands.map((words) => valueOf(c, words, type));
  const payloads = nanOrder.flatMap((index) => operands[index]);
  c.set(0, type, c.callWide(resultF64, formula(values, takeRounding(c)), ...payloads));
}

/** The common path of `fmaF32`, spelt out: kernels have more of them than V8 will inline. */
function inlineFma(c: Context, operands: readonly string[], otherwise: string): string {
  const [d, f, w] = [doubles, floats, words].map((array) => c.fn.program.bind(array));
  c.emit(operands.map((operand, index) => `${w}[${index}]=${operand}`).join());
  c.emit(`${f}[0]=${d}[2]=${f}[0]*${f}[1]+${f}[2]`);
  return `(${w}[4]<<3!==-0x80000000&&(${w}[0]+0x800000&0x7e000000)!==0?${w}[0]:${otherwise}|0)`;
}

/** Compiles f32 and f16 work to nearest, which has functions of its own. False for anything else. */
function setPlain(
  c: Context,
  type: DataType,
  count: number,
  single: RuntimeFunction,
  pair: RuntimeFunction,
): boolean {
  const isAltered = c.hasDefect('wrong-rounding') || c.hasDefect('flushed-subnormals');
  if (isAltered || !c.instruction.modifiers.every((name) => PLAIN.test(name))) return false;
  c.flag('rn');
  const operands = c.sources(count, type).flat();
  if (c.opcode === 'sub') operands[1] += `^${type.name === 'f32' ? SIGN : literal(0x80008000 | 0)}`;
  const result = c.call(type.name === 'f32' ? single : pair, ...operands);
  c.set(0, type, type.name === 'f32' && count === 3 ? inlineFma(c, operands, result) : result);
  return true;
}

/** JavaScript's own operation where that is right, and else the exact one. */
function nativeOr(
  c: Context,
  exact: RuntimeFunction,
  native: (values: string[]) => string,
): Formula {
  return (values, rounding) =>
    rounding === Rounding.nearest ? native(values) : c.call(exact, ...values, rounding);
}

const add: Handler = (c) => {
  const type = c.type(FLOATS);
  const negates = c.opcode === 'sub';
  if (setPlain(c, type, 2, addF32, addF16x2)) return;
  const isDouble = type.name === 'f64';
  const sum = nativeOr(c, isDouble ? addF64 : oddSum, ([a, b]) => `${a}+${b}`);
  const formula: Formula = ([a, b], rounding) => sum([a, negates ? `(-${b})` : b], rounding);
  if (!isDouble) return setNarrow(c, type, 2, formula);
  // ptxas orders the operands itself, with the effect that of two NaNs the newer one wins.
  const [first, second] = [1, 2].map((slot) => c.register(slot)?.writtenAt ?? -1);
  setDouble(c, type, first > second ? [0, 1] : [1, 0], formula);
};

const multiply: Handler = (c) => {
  const type = c.type(FLOATS);
  const product = ([a, b]: string[]) => `${a}*${b}`;
  if (setPlain(c, type, 2, mulF32, mulF16x2)) return;
  if (type.name === 'f64') setDouble(c, type, [1, 0], nativeOr(c, mulF64, product));
  else setNarrow(c, type, 2, product);
};

const fusedMultiplyAdd: Handler = (c) => {
  const type = c.type(FLOATS);
  const isUnfused = c.hasDefect('unfused-fma');
  if (type.name === 'f64') {
    return setDouble(c, type, [1, 2, 0], ([a, b, addend], rounding) =>
      isUnfused ? `${a}*${b}+${addend}` : c.call(fmaF64, a, b, addend, rounding),
    );
  }
  if (!isUnfused && setPlain(c, type, 3, fmaF32, fmaF16x2)) return;
  setNarrow(c, type, 3, ([a, b, addend], rounding) => {
    const product = isUnfused ? valueOf(c, [bitsOf(c, `${a}*${b}`, type)], type) : `${a}*${b}`;
    return c.call(oddSum, product, addend, rounding);
  });
};

// A double has over twice an f32's bits, so quotients and roots survive being rounded twice.
const divide: Handler = (c) => {
  const type = c.type(/^f(32|64)$/);
  const quotient = ([a, b]: string[]) => `${a}/${b}`;
  if (type.name === 'f64') return setDouble(c, type, [0, 1], nativeOr(c, divF64, quotient));
  const isApproximate = c.option('approx', 'full') === 'approx';
  setNarrow(c, type, 2, (values) =>
    isApproximate ? c.call(functions.approximateQuotient, ...values) : quotient(values),
  );
};

/** `rcp.approx.ftz.f64` and `rsqrt.approx.ftz.f64` use only the high word, in and out. */
function setCoarseDouble(c: Context, type: DataType, fn: (value: number) => number): void {
  c.set(0, type, ['0', c.call(functions.onHighWord, fn, c.words(1, type)[1])]);
}

const reciprocal: Handler = (c) => {
  const type = c.type(/^f(32|64)$/);
  const isApproximate = c.flag('approx');
  if (type.name === 'f32') return setNarrow(c, type, 1, ([a]) => `1/${a}`);
  if (c.flag('ftz') && isApproximate) return setCoarseDouble(c, type, functions.reciprocal);
  const quotient = nativeOr(c, divF64, ([, a]) => `1/${a}`);
  setDouble(c, type, [0], ([a], rounding) => quotient(['1', a], rounding));
};

const squareRoot: Handler = (c) => {
  const type = c.type(/^f(32|64)$/);
  const root = ([a]: string[]) => c.call(sqrt, a);
  if (type.name === 'f64') return setDouble(c, type, [0], nativeOr(c, sqrtF64, root));
  c.flag('approx');
  setNarrow(c, type, 1, root);
};

const approximate: Handler = (c) => {
  const type = c.type(FLOATS);
  const fn = functions.APPROXIMATIONS[c.opcode];
  const formula = ([a]: string[]) => c.call(fn, a);
  c.required('approx');
  if (type.name !== 'f64') setNarrow(c, type, 1, formula);
  else if (c.flag('ftz')) setCoarseDouble(c, type, fn);
  else setDouble(c, type, [0], formula);
};

const negateOrAbs: Handler = (c) => {
  const type = c.type(FLOATS);
  const formula = ([a]: string[]) => (c.opcode === 'neg' ? `-${a}` : c.call(Math.abs, a));
  if (type.name === 'f64') setDouble(c, type, [0], formula);
  else setNarrow(c, type, 1, formula);
};

const minOrMax: Handler = (c) => {
  const type = c.type(FLOATS);
  const [keepingNaN, ignoringNaN] =
    c.opcode === 'min' ? [min, functions.minNumber] : [max, functions.maxNumber];
  const pick = c.flag('NaN') ? keepingNaN : ignoringNaN;
  if (type.name === 'f64') return setDouble(c, type, [1, 0], (values) => c.call(pick, ...values));
  if (!c.flag('xorsign')) return setNarrow(c, type, 2, (values) => c.call(pick, ...values));
  c.required('abs');
  const ftz = takeFlush(c);
  const { nan, signBit } = formatOf(type);
  const result = perLane(type, c.sources(2, type).flat(), (a, b) => {
    const magnitudes = [a, b].map((lane) => valueOf(c, [`${lane}&${nan}`], type, ftz));
    const bits = c.temp(bitsOf(c, c.call(pick, ...magnitudes), type));
    return `(${bits}===${nan}?${bits}:${bits}|(${a}^${b})&${literal(signBit)})`;
  });
  c.set(0, type, result);
};

const copySign: Handler = (c) => {
  const type = c.type(/^f(32|64)$/);
  const [sign, magnitude] = c.sources(2, type);
  const top = `(${sign.at(-1)}&${SIGN}|${magnitude.at(-1)}&~${SIGN})`;
  c.set(0, type, [...magnitude.slice(0, -1), top]);
};

const testClass: Handler = (c) => {
  const test = c.pick(functions.CLASS_TESTS) ?? c.unsupported();
  const type = c.type(/^f(32|64)$/);
  const smallestNormal = 2 ** (type.bits === 32 ? -126 : -1022);
  c.set(0, PRED, c.call(test, valueOf(c, c.words(1, type), type), smallestNormal));
};

export const FLOAT_HANDLERS: Record<string, Handler> = {
  add,
  sub: add,
  mul: multiply,
  fma: fusedMultiplyAdd,
  mad: fusedMultiplyAdd,
  div: divide,
  rcp: reciprocal,
  sqrt: squareRoot,
  ...Object.fromEntries(Object.keys(functions.APPROXIMATIONS).map((name) => [name, approximate])),
  neg: negateOrAbs,
  abs: negateOrAbs,
  min: minOrMax,
  max: minOrMax,
  copysign: copySign,
  testp: testClass,
};
