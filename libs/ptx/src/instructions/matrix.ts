import { genericWords, readAddress, takeSpace } from '../compile/addressing';
import { B32, type Context, type Handler, type Slot } from '../compile/context';
import type { Words } from '../compile/words';
import { type Element, ELEMENTS } from '../numeric/tensor-core';
import { type Collective, joinWholeWarp } from '../runtime/collectives';
import { Fragment, type LaneMap, tiledFragment } from '../runtime/fragments';
import { moveMatrices, transposeMatrix } from '../runtime/matrix-moves';
import { productOf } from '../runtime/matrix-product';
import { typeNamed } from '../syntax/types';

/** The shapes of `mma` for each type of A. */
const SHAPES: Record<string, RegExp> = {
  f16: /^m(8n8k4|16n8k(8|16))$/,
  bf16: /^m16n8k(8|16)$/,
  tf32: /^m16n8k[48]$/,
  s8: /^m(8n8k16|16n8k(16|32))$/,
  u8: /^m(8n8k16|16n8k(16|32))$/,
};

export function takeElement(c: Context): Element {
  return c.pick(ELEMENTS) ?? c.unsupported();
}

export function takeShape(c: Context, allowed: RegExp | undefined): number[] {
  const name = c.instruction.modifiers.find((modifier) => allowed?.test(modifier));
  return c
    .required(name ?? '')
    .split(/[mnk]/)
    .slice(1)
    .map(Number);
}

/** Refuses types that do not go together. */
export function checkElements(c: Context, a: Element, b: Element, ...sums: Element[]): void {
  const allowed = a.name === 'f16' ? /^f(16|32)$/ : a.format ? /^f32$/ : /^s32$/;
  const isPair = a.format ? a === b && a.name !== 'f32' : a.bits === 8 && b.bits === 8;
  if (!isPair || !sums.every(({ name }) => allowed.test(name))) c.unsupported();
}

/** The type by which a register of these elements is read and written. */
function registerType({ name }: Element) {
  return name === 'f32' ? typeNamed(name) : B32;
}

export function readFragment(c: Context, slot: Slot, fragment: Fragment, count?: number): Words {
  const type = registerType(fragment.element);
  const words = c.elements(slot, count ?? fragment.registers).map((item) => c.word(item, type));
  return words.slice(0, fragment.registers);
}

/** Hands registers to an operation of the whole warp, and takes `results` back into operand 0. */
export function exchange(
  c: Context,
  collective: Collective,
  registers: Words,
  results: number,
  [a, b = '0']: Words = ['0'],
): void {
  const { program } = c.fn;
  program.fragmentRegisters = Math.max(program.fragmentRegisters, registers.length, results);
  const cells = () => {
    const [fragments, lane] = [c.temp('t.warp.fragments'), c.temp('t.lane')];
    return (register: number) => `${fragments}[${lane}+${32 * register}]`;
  };
  const given = cells();
  registers.forEach((word, register) => c.emit(`${given(register)}=${word}`));
  c.suspend(joinWholeWarp, c.site, collective, a, b);
  if (results === 0) return;
  const taken = cells();
  c.elements(0, results).forEach((item, register) => c.set(item, B32, taken(register)));
}

export function requireWholeWarp(c: Context): void {
  c.required('sync');
  c.required('aligned');
}

/** `m8n8k4` is four products side by side, each in lanes 4p to 4p + 3 and the four 16 above. */
function quadFragment(element: Element, layout: 'along' | 'across' | 'sum'): Fragment {
  const map: LaneMap = (lane, nth) => {
    const first = (lane & 12) * 2;
    const upper = first + (lane >> 4) * 4;
    if (layout === 'along') return [upper + (lane & 3), nth];
    if (layout === 'across') return [upper + nth, lane & 3];
    if (element.bits === 16) return [upper + (lane & 3), first + nth];
    return [upper + (lane & 1) + (nth & 2), first + (nth & 5) + (lane & 2)];
  };
  return layout === 'sum'
    ? new Fragment(element, element.bits / 4, 32, map)
    : new Fragment(element, 2, 4, map);
}

const multiplyAdd: Handler = (c) => {
  requireWholeWarp(c);
  const [typeD, typeA, typeB, typeC] = [0, 1, 2, 3].map(() => takeElement(c));
  checkElements(c, typeA, typeB, typeC, typeD);
  const [m, n, k] = takeShape(c, SHAPES[typeA.name]);
  const [orderA, orderB] = [c.required('row', 'col'), c.required('row', 'col')];
  const isQuad = m === 8 && k === 4;
  const isAllowed = isQuad
    ? typeD.bits >= typeC.bits
    : orderA === 'row' && orderB === 'col' && typeD === typeC;
  if (!isAllowed) c.unsupported();
  const sum = (type: Element) =>
    isQuad ? quadFragment(type, 'sum') : tiledFragment('c', type, m, n);
  const [a, b] = isQuad
    ? [orderA === 'row', orderB === 'col'].map((is) => quadFragment(typeA, is ? 'along' : 'across'))
    : [tiledFragment('a', typeA, m, k), tiledFragment('b', typeB, n, k)];
  const [addend, d] = [sum(typeC), sum(typeD)];
  const saturates = !typeD.format && c.flag('satfinite');
  const registers = [a, b, addend].flatMap((part, index) => readFragment(c, index + 1, part));
  const product = { d, depth: k, step: k, saturates, emulated: isQuad };
  exchange(c, productOf(a, b, addend, product), registers, d.registers);
};

const loadOrStore: Handler = (c) => {
  requireWholeWarp(c);
  c.required('m8n8');
  c.required('b16');
  const writes = c.opcode === 'stmatrix';
  const count = c.pick({ x1: 1, x2: 2, x4: 4 }) ?? c.unsupported();
  const space = takeSpace(c);
  if (space !== 'shared' && space !== 'generic') c.unsupported();
  const address = genericWords(c, readAddress(c, writes ? 0 : 1, space));
  const site = c.accessSite({ size: 16, reads: !writes, writes, generic: true });
  const registers = writes ? c.elements(1, count).map((item) => c.word(item)) : [];
  exchange(c, moveMatrices(site, count, c.flag('trans')), registers, writes ? 0 : count, address);
};

export const MATRIX_HANDLERS: Record<string, Handler> = {
  mma: multiplyAdd,
  ldmatrix: loadOrStore,
  stmatrix: loadOrStore,
  movmatrix: (c) => {
    requireWholeWarp(c);
    for (const modifier of ['m8n8', 'trans', 'b16']) c.required(modifier);
    exchange(c, transposeMatrix, [c.word(1)], 1);
  },
};
