import { type Context, type Handler, PRED, S32 } from '../compile/context';
import { laneOf, literal, packLanes, type Words } from '../compile/words';
import { encode, Rounding } from '../numeric/formats';
import { type DataType, typeNamed } from '../syntax/types';
import { formatOf, takeFlush, valueOf } from './float-values';
import { choose, isEqual, isLess } from './integer';

const COMPARABLE = /^([bus](16|32|64)|b?f16(x2)?|f32|f64)$/;
const SELECTABLE = /^([bus](16|32|64)|f32|f64)$/;

const FLOAT_TESTS: Record<string, (a: string, b: string) => string> = {
  eq: (a, b) => `${a}===${b}`,
  ne: (a, b) => `${a}<${b}||${a}>${b}`,
  lt: (a, b) => `${a}<${b}`,
  le: (a, b) => `${a}<=${b}`,
  gt: (a, b) => `${a}>${b}`,
  ge: (a, b) => `${a}>=${b}`,
  equ: (a, b) => `!(${a}<${b}||${a}>${b})`,
  neu: (a, b) => `${a}!==${b}`,
  ltu: (a, b) => `!(${a}>=${b})`,
  leu: (a, b) => `!(${a}>${b})`,
  gtu: (a, b) => `!(${a}<=${b})`,
  geu: (a, b) => `!(${a}<${b})`,
  num: (a, b) => `${a}===${a}&&${b}===${b}`,
  nan: (a, b) => `${a}!==${a}||${b}!==${b}`,
};

type IntegerTest = (a: Words, b: Words, type: DataType) => string;
const ORDERINGS: Record<string, IntegerTest> = {
  lt: isLess,
  le: (a, b, type) => `!${isLess(b, a, type)}`,
  gt: (a, b, type) => isLess(b, a, type),
  ge: (a, b, type) => `!${isLess(a, b, type)}`,
};
const UNSIGNED_ORDERINGS = {
  lo: ORDERINGS.lt,
  ls: ORDERINGS.le,
  hi: ORDERINGS.gt,
  hs: ORDERINGS.ge,
};
const EQUALITIES: Record<string, IntegerTest> = {
  eq: isEqual,
  ne: (a, b) => `!${isEqual(a, b)}`,
};

/** The outcome for each lane of operands 1 and 2. */
function compareLanes(c: Context, type: DataType): string[] {
  const [a, b] = c.sources(2, type);
  if (type.kind !== 'float') {
    const test = c.pick(EQUALITIES) ?? (type.kind !== 'bits' && c.pick(ORDERINGS));
    const found = test || (type.kind === 'unsigned' && c.pick(UNSIGNED_ORDERINGS));
    return [`(${(found || c.unsupported())(a, b, type)})`];
  }
  const test = c.pick(FLOAT_TESTS) ?? c.unsupported();
  const ftz = /^f(16|32)/.test(type.name) && takeFlush(c);
  return Array.from({ length: type.lanes }, (_, lane) => {
    const [x, y] = [a, b].map((words) =>
      c.temp(valueOf(c, type.lanes > 1 ? [laneOf(words[0], type, lane)] : words, type, ftz)),
    );
    return `(${test(x, y)})`;
  });
}

/** Applies `.and`, `.or` or `.xor` with the last operand. */
function combine(c: Context, outcomes: readonly string[]): string[] {
  const operator = c.pick({ and: '&&', or: '||', xor: '!==' });
  return outcomes.map((test) => (operator ? `(${test}${operator}${c.word(3, PRED)})` : test));
}

const setPredicate: Handler = (c) => {
  const [first, second = `(!${first})`] = compareLanes(c, c.type(COMPARABLE));
  const [p, q] = c.pair(0);
  const [forP, forQ] = combine(c, [first, second]);
  const held = q && c.temp(forQ);
  c.set(p, PRED, forP);
  if (q && held) c.set(q, PRED, held);
};

const setValue: Handler = (c) => {
  const type = c.type(/^([us](16|32)|b?f16(x2)?|f32)$/);
  const one = type.kind === 'float' ? encode(1, formatOf(type), Rounding.nearest) : -1;
  const outcomes = combine(c, compareLanes(c, c.type(COMPARABLE)));
  const [low, high] = outcomes.map((outcome) => `(${outcome}?${literal(one)}:0)`);
  c.set(0, type, high ? packLanes(low, high, 16) : low);
};

const select: Handler = (c) => {
  const type = c.type(SELECTABLE);
  const [a, b] = c.sources(2, type);
  c.set(0, type, choose(c.word(3, PRED), a, b));
};

const selectBySign: Handler = (c) => {
  const type = c.type(SELECTABLE);
  const [a, b] = c.sources(2, type);
  const f32 = typeNamed('f32');
  const isInteger = c.type(/^[sf]32$/) === S32;
  const selector = isInteger ? c.word(3) : valueOf(c, c.words(3, f32), f32, takeFlush(c));
  c.set(0, type, choose(c.temp(`${selector}>=0`), a, b));
};

export const COMPARE_HANDLERS: Record<string, Handler> = {
  setp: setPredicate,
  set: setValue,
  selp: select,
  slct: selectBySign,
};
