import { type Context, type Handler, PRED, U32 } from '../compile/context';
import { carryOut, numeric, perLane, widen, type Words } from '../compile/words';
import { imul } from '../numeric/globals';
import * as integers from '../numeric/integers';
import { type DataType, typeNamed } from '../syntax/types';

const INTEGERS = /^[us](16|32|64)$/;
const INTEGERS_OR_PACKED = /^[us](16|32|64|16x2)$/;
const WORDS = /^[us]32$/;

/** `a + b + carryIn`, and an expression for the carry out. */
export function addWords(c: Context, a: Words, b: Words, carryIn = '') {
  let carry = carryIn;
  const sum = a.map((_, index) => {
    const word = c.temp(`${a[index]}+${b[index]}${carry && `+${carry}`}|0`);
    carry = carry ? carryOut(a[index], b[index], word) : `(${word}>>>0<${a[index]}>>>0|0)`;
    return word;
  });
  return { sum, carry };
}

function invert(words: Words): string[] {
  return words.map((word) => `(~${word})`);
}

function subtractWords(c: Context, a: Words, b: Words): string[] {
  return addWords(c, a, invert(b), '1').sum;
}

function negateWords(c: Context, words: Words): string[] {
  return subtractWords(c, widen([], words.length, false), words);
}

export function isLess(a: Words, b: Words, type: DataType): string {
  if (a.length === 1) return `(${numeric(a[0], type)}<${numeric(b[0], type)})`;
  return `(${a[1]}===${b[1]}?${isLess([a[0]], [b[0]], U32)}:${isLess([a[1]], [b[1]], type)})`;
}

export function isEqual(a: Words, b: Words): string {
  return `(${a.map((word, index) => `${word}===${b[index]}`).join('&&')})`;
}

export function choose(condition: string, a: Words, b: Words): string[] {
  return a.map((word, index) => `(${condition}?${word}:${b[index]})`);
}

function saturated(c: Context, sum: string): string {
  const exact = c.temp(sum);
  return `(${exact}>2147483647?2147483647:${exact}<-2147483648?-2147483648:${exact}|0)`;
}

/** Finishes the instructions that can take part in a carry chain. */
function setSum(c: Context, type: DataType, a: Words, b: Words, subtracts = false): void {
  if (type.name === 's32' && c.flag('sat')) {
    return c.set(0, type, saturated(c, `${a[0]}${subtracts ? '-' : '+'}${b[0]}`));
  }
  if (a.length === 1 && !c.opcode.endsWith('c') && !c.instruction.modifiers.includes('cc')) {
    return c.set(0, type, `(${a[0]}${subtracts ? '-' : '+'}${b[0]}|0)`);
  }
  // As on hardware, the flag is an adder's carry, so after a subtraction it means "no borrow".
  const carryIn = c.opcode.endsWith('c') ? 'carry' : subtracts ? '1' : '';
  const { sum, carry } = addWords(c, a, subtracts ? invert(b) : b, carryIn);
  if (type.bits >= 32 && c.flag('cc')) c.emit(`carry=${carry}`);
  c.set(0, type, sum);
}

const add: Handler = (c) => {
  const type = c.type(c.opcode === 'add' ? INTEGERS_OR_PACKED : INTEGERS);
  const [a, b] = c.sources(2, type);
  if (type.lanes === 1) return setSum(c, type, a, b, c.opcode.startsWith('sub'));
  const sum = perLane(type, [a[0], b[0]], (x, y) => `(${x}+${y})`);
  c.set(0, type, sum);
};

function highProduct(c: Context, type: DataType, a: Words, b: Words): string[] {
  const signed = type.kind === 'signed';
  if (type.bits === 64) return c.callWide(integers.mulHigh64, ...a, ...b, signed);
  if (type.bits === 16) return [`(${c.call(imul, a[0], b[0])}>>16)`];
  return [c.call(signed ? integers.mulHighSigned : integers.mulHighUnsigned, a[0], b[0])];
}

function product(c: Context): { type: DataType; words: Words } {
  const half = c.required('lo', 'hi', 'wide');
  const type = c.type(half === 'wide' ? /^[us](16|32)$/ : INTEGERS);
  const [a, b] = c.sources(2, type);
  if (half === 'hi') {
    const isWrong = c.hasDefect('wrong-mul-hi');
    const signedness = isWrong ? (type.kind === 'signed' ? 'u' : 's') : type.name[0];
    return { type, words: highProduct(c, typeNamed(`${signedness}${type.bits}`), a, b) };
  }
  // Indices are scaled to addresses this way.
  const power = half === 'wide' && type.bits === 32 ? Math.log2(Number(b[0])) : NaN;
  if (Number.isInteger(power) && power > 0) {
    const high = `(${a[0]}${type.kind === 'signed' ? '>>' : '>>>'}${32 - power})`;
    return { type: typeNamed(`${type.name[0]}64`), words: [`(${a[0]}<<${power})`, high] };
  }
  const words = [c.call(imul, a[0], b[0])];
  if (type.bits === 64) words.push(c.call(integers.mulWideHigh, ...a, ...b));
  if (half === 'lo') return { type, words };
  if (type.bits === 32) words.push(...highProduct(c, type, a, b));
  return { type: typeNamed(`${type.name[0]}${type.bits * 2}`), words };
}

function product24(c: Context): { type: DataType; words: Words } {
  const high = c.required('lo', 'hi') === 'hi';
  const type = c.type(WORDS);
  const operands = c.sources(2, type).flat();
  return { type, words: [c.call(integers.mul24, ...operands, type.kind === 'signed', high)] };
}

const multiply: Handler = (c) => {
  const { type, words } = c.opcode.endsWith('24') ? product24(c) : product(c);
  if (c.opcode.startsWith('mul')) return c.set(0, type, words);
  const held = words.map((word) => c.temp(word));
  if (c.instruction.modifiers.includes('sat') && !c.instruction.modifiers.includes('hi'))
    c.unsupported();
  setSum(c, type, held, c.words(3, type));
};

const divide: Handler = (c) => {
  const type = c.type(INTEGERS);
  const [a, b] = c.sources(2, type);
  const isRemainder = c.opcode === 'rem';
  if (type.bits === 64) {
    const signed = type.kind === 'signed';
    return c.set(0, type, c.callWide(integers.divide64, ...a, ...b, signed, isRemainder));
  }
  const result = `${numeric(a[0], type)}${isRemainder ? '%' : '/'}${numeric(b[0], type)}|0`;
  c.set(0, type, `(${b[0]}===0?-1:${result})`);
};

const negateOrAbs: Handler = (c) => {
  const type = c.type(/^s(16|32|64)$/);
  const a = c.words(1, type);
  const negated = negateWords(c, a);
  c.set(0, type, c.opcode === 'neg' ? negated : choose(`${a.at(-1)}<0`, negated, a));
};

export function extreme(c: Context, wantsMin: boolean, type: DataType, a: Words, b: Words) {
  const less = c.temp(isLess(a, b, type));
  return wantsMin ? choose(less, a, b) : choose(less, b, a);
}

const minOrMax: Handler = (c) => {
  const type = c.type(INTEGERS_OR_PACKED);
  const [a, b] = c.sources(2, type);
  const wantsMin = c.opcode === 'min';
  if (type.bits === 64) return c.set(0, type, extreme(c, wantsMin, type, a, b));
  const rectifies = /^s(32|16x2)$/.test(type.name) && c.flag('relu');
  const result = perLane(type, [a[0], b[0]], (x, y) => {
    const chosen = extreme(c, wantsMin, type, [x], [y]);
    return (rectifies ? extreme(c, false, type, chosen, ['0']) : chosen)[0];
  });
  c.set(0, type, result);
};

const sumOfDifference: Handler = (c) => {
  const type = c.type(INTEGERS);
  const [a, b, addend] = c.sources(3, type);
  const distance = choose(isLess(a, b, type), subtractWords(c, b, a), subtractWords(c, a, b));
  const held = distance.map((word) => c.temp(word));
  c.set(0, type, addWords(c, held, addend).sum);
};

const dotProduct: Handler = (c) => {
  const lanes = c.opcode === 'dp4a' ? 4 : 2;
  const shift = lanes === 2 && c.required('lo', 'hi') === 'hi' ? 16 : 0;
  const signs = [c.type(WORDS), c.type(WORDS)].map(({ kind }) => kind === 'signed');
  const sum = c.call(integers.dotProduct, c.word(1), `${c.word(2)}>>${shift}`, lanes, ...signs);
  c.set(0, U32, `(${sum}+${c.word(3)}|0)`);
};

const logic =
  (operator: string, onPredicates: string): Handler =>
  (c) => {
    const type = c.type(/^(pred|b16|b32|b64)$/);
    const [a, b] = c.sources(2, type);
    const symbol = type === PRED ? onPredicates : operator;
    const result = a.map((word, index) => `(${word}${symbol}${b[index]})`);
    c.set(0, type, result);
  };

const not: Handler = (c) => {
  const type = c.type(/^(pred|b16|b32|b64)$/);
  const a = c.words(1, type);
  if (type === PRED) return c.set(0, type, `!${a[0]}`);
  const zero = widen([], a.length, false);
  c.set(0, type, c.opcode === 'not' ? invert(a) : [`(${isEqual(a, zero)}?1:0)`]);
};

export const INTEGER_HANDLERS: Record<string, Handler> = {
  add,
  addc: add,
  sub: add,
  subc: add,
  mul: multiply,
  mad: multiply,
  madc: multiply,
  mul24: multiply,
  mad24: multiply,
  div: divide,
  rem: divide,
  neg: negateOrAbs,
  abs: negateOrAbs,
  min: minOrMax,
  max: minOrMax,
  sad: sumOfDifference,
  dp4a: dotProduct,
  dp2a: dotProduct,
  and: logic('&', '&&'),
  or: logic('|', '||'),
  xor: logic('^', '!=='),
  not,
  cnot: not,
};
