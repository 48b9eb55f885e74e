import { B32, type Context, type Handler, PRED, U32 } from '../compile/context';
import { widen, type Words } from '../compile/words';
import * as fields from '../numeric/bit-fields';
import { clz32 } from '../numeric/globals';

const WORD_OR_WIDE = /^b(32|64)$/;
const SIGNED_OR_NOT = /^[us](32|64)$/;

/** For each of `prmt`'s special modes, the plain selector for each value of the low two bits. */
const PERMUTATIONS: Record<string, readonly number[]> = {
  f4e: [0x3210, 0x4321, 0x5432, 0x6543],
  b4e: [0x5670, 0x6701, 0x7012, 0x0123],
  rc8: [0x0000, 0x1111, 0x2222, 0x3333],
  ecl: [0x3210, 0x3211, 0x3222, 0x3333],
  ecr: [0x0000, 0x1110, 0x2210, 0x3210],
  rc16: [0x1010, 0x3232, 0x1010, 0x3232],
};

/** A shift of one or two words by a constant from 1 to 31. */
function shiftedBy([low, high]: Words, count: number, isLeft: boolean, signed: boolean): Words {
  const right = (word: string) => `(${word}${signed ? '>>' : '>>>'}${count})`;
  if (!high) return [isLeft ? `(${low}<<${count})` : right(low)];
  if (isLeft) return [`(${low}<<${count})`, `(${high}<<${count}|${low}>>>${32 - count})`];
  return [`(${low}>>>${count}|${high}<<${32 - count})`, right(high)];
}

/** `prmt` with a constant selector. */
function permutedBy(a: string, b: string, selector: number): string {
  const bytes = [0, 1, 2, 3].map((lane) => {
    const pick = selector >> (4 * lane);
    const [word, from] = [pick & 4 ? b : a, 8 * (pick & 3)];
    const byte = pick & 8 ? `${word}<<${24 - from}>>31` : `${word}>>${from}`;
    return `(${byte}&255)<<${8 * lane}`;
  });
  return `(${bytes.join('|')})`;
}

const shift: Handler = (c) => {
  const isLeft = c.opcode === 'shl';
  const type = c.type(isLeft ? /^b(16|32|64)$/ : /^[bus](16|32|64)$/);
  const signed = type.kind === 'signed';
  const a = c.words(1, type);
  const count = c.word(2);
  const known = /^\d+$/.test(count) ? Number(count) : 0;
  if (known > 0 && known < 32) return c.set(0, type, shiftedBy(a, known, isLeft, signed));
  if (type.bits === 64) {
    const words = isLeft
      ? c.callWide(fields.shiftLeft64, ...a, count)
      : c.callWide(fields.shiftRight64, ...a, count, signed);
    return c.set(0, type, words);
  }
  const shifted = `${a[0]}${isLeft ? '<<' : signed ? '>>' : '>>>'}${count}|0`;
  c.set(0, type, `(${count}>>>0<32?${shifted}:${signed ? `${a[0]}>>31` : 0})`);
};

/** Reads counts as `.clamp` or `.wrap` says. */
function countReader(c: Context): (slot: number) => string {
  const clamps = c.required('clamp', 'wrap') === 'clamp';
  return (slot) =>
    clamps ? `(${c.word(slot)}>>>0<32?${c.word(slot)}:32)` : `(${c.word(slot)}&31)`;
}

const funnelShift: Handler = (c) => {
  const isLeft = c.required('l', 'r') === 'l';
  const shifted = c.call(fields.funnelShift, c.word(1), c.word(2), countReader(c)(3), isLeft);
  c.set(0, c.type(/^b32$/), shifted);
};

const populationCount: Handler = (c) => {
  const counts = c.words(1, c.type(WORD_OR_WIDE)).map((w) => c.call(fields.populationCount, w));
  c.set(0, U32, `(${counts.join('+')})`);
};

function leadingZeros(c: Context, words: readonly string[]): string {
  return c.call(words.length === 1 ? clz32 : fields.leadingZeros64, ...words);
}

const findHighestBit: Handler = (c) => {
  const type = c.type(SIGNED_OR_NOT);
  const a = c.words(1, type);
  const magnitude = type.kind === 'signed' ? a.map((word) => `${word}^${a.at(-1)}>>31`) : a;
  const zeros = c.temp(leadingZeros(c, magnitude));
  const found = c.flag('shiftamt') ? zeros : `${type.bits - 1}-${zeros}`;
  c.set(0, U32, `(${zeros}===${type.bits}?-1:${found})`);
};

const reverse: Handler = (c) => {
  const type = c.type(WORD_OR_WIDE);
  const reversed = c.words(1, type).map((word) => c.call(fields.reverseBits, word));
  c.set(0, type, reversed.reverse());
};

function fieldBounds(c: Context, firstSlot: number): string[] {
  return [firstSlot, firstSlot + 1].map((slot) => `${c.word(slot)}&255`);
}

const extractField: Handler = (c) => {
  const type = c.type(SIGNED_OR_NOT);
  const signed = type.kind === 'signed';
  const value = widen(c.words(1, type), 2, signed);
  c.set(0, type, c.callWide(fields.extractField, ...value, ...fieldBounds(c, 2), signed));
};

const insertField: Handler = (c) => {
  const type = c.type(WORD_OR_WIDE);
  const values = c.sources(2, type).flatMap((words) => widen(words, 2, false));
  c.set(0, type, c.callWide(fields.insertField, ...values, ...fieldBounds(c, 3)));
};

const bitMask: Handler = (c) => {
  const count = countReader(c);
  const below = c.call(fields.lowBits, count(1));
  c.set(0, c.type(/^b32$/), `(${c.call(fields.lowBits, `${count(1)}+${count(2)}`)}&~${below})`);
};

const extendFrom: Handler = (c) => {
  const type = c.type(/^[us]32$/);
  c.set(0, type, c.call(fields.extendFrom, c.word(1), countReader(c)(2), type.kind === 'signed'));
};

const permute: Handler = (c) => {
  const table = c.pick(PERMUTATIONS);
  const selector = table ? `${c.fn.program.bind(table)}[${c.word(3)}&3]` : c.word(3);
  const [type, a, b] = [c.type(/^b32$/), c.word(1), c.word(2)];
  if (/^\d+$/.test(selector)) return c.set(0, type, permutedBy(a, b, Number(selector)));
  c.set(0, type, c.call(fields.permute, a, b, selector));
};

const lookUp: Handler = (c) => {
  const type = c.type(/^b32$/);
  const result = c.temp(c.call(fields.lookUpBits, ...c.sources(4, type).flat()));
  const [destination, predicate] = c.pair(0);
  if (predicate) {
    const operator = c.required('and', 'or') === 'and' ? '&&' : '||';
    c.set(predicate, PRED, `${result}!==0${operator}${c.word(5, PRED)}`);
  }
  c.set(destination, type, result);
};

export const BIT_HANDLERS: Record<string, Handler> = {
  shl: shift,
  shr: shift,
  shf: funnelShift,
  popc: populationCount,
  clz: (c) => c.set(0, U32, leadingZeros(c, c.words(1, c.type(WORD_OR_WIDE)))),
  bfind: findHighestBit,
  fns: (c) => c.set(0, c.type(/^b32$/), c.call(fields.findNthSet, ...c.sources(3, B32).flat())),
  brev: reverse,
  bfe: extractField,
  bfi: insertField,
  bmsk: bitMask,
  szext: extendFrom,
  prmt: permute,
  lop3: lookUp,
};
