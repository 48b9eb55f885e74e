import { genericWords, readAddress, takeSpace } from '../compile/addressing';
import type { Context, Handler } from '../compile/context';
import { type Element, ELEMENTS } from '../numeric/tensor-core';
import { type Fragment, tiledFragment } from '../runtime/fragments';
import { moveFragment } from '../runtime/matrix-moves';
import { productOf } from '../runtime/matrix-product';
import { checkElements, exchange, readFragment, takeElement, takeShape } from './matrix';

const SHAPES = /^m(16n16k(8|16)|8n32k16|32n8k16)$/;
/** An f16 A or B has this many registers whatever its shape. The spare ones repeat the others. */
const F16_REGISTERS = 8;

function registersOf(fragment: Fragment): number {
  return fragment.element.name === 'f16' ? F16_REGISTERS : fragment.registers;
}

function checkDepth(c: Context, { name }: Element, k: number): void {
  if ((name === 'tf32') !== (k === 8)) c.unsupported();
}

function loadOrStore(c: Context, writes: boolean, [m, n, k]: number[]): void {
  const role = writes ? c.required('d') && 'c' : c.required('a', 'b', 'c');
  const element = takeElement(c);
  if (role !== 'c') checkElements(c, element, element);
  if (role !== 'c') checkDepth(c, element, k);
  else if (!/^(f16|f32|s32)$/.test(element.name)) c.unsupported();
  const [rows, columns] = { a: [m, k], b: [n, k], c: [m, n] }[role];
  const fragment = tiledFragment(role, element, rows, columns);
  // B is held with k as its columns, which is the transpose of how the ISA sees it.
  const byRows = (c.required('row', 'col') === 'row') !== (role === 'b');
  const address = genericWords(c, readAddress(c, writes ? 0 : 1, takeSpace(c)));
  const stride = c.operandCount > 2 ? c.word(2) : String(byRows ? columns : rows);
  const site = c.accessSite({
    size: element.bits / 8,
    reads: !writes,
    writes,
    generic: true,
  });
  const count = role === 'c' ? fragment.registers : registersOf(fragment);
  const registers = [stride, ...(writes ? readFragment(c, 1, fragment) : [])];
  exchange(c, moveFragment(site, fragment, byRows, count), registers, writes ? 0 : count, address);
}

function multiplyAdd(c: Context, [m, n, k]: number[]): void {
  // The orders matter only to the loads.
  c.required('row', 'col');
  c.required('row', 'col');
  const typeD = takeElement(c);
  const isF16 = c.instruction.modifiers.filter((name) => name in ELEMENTS).length === 2;
  const [typeA, typeB] = [0, 1].map(() => (isF16 ? ELEMENTS.f16 : takeElement(c)));
  const typeC = takeElement(c);
  checkElements(c, typeA, typeB, typeC, typeD);
  checkDepth(c, typeA, k);
  const [a, b] = [tiledFragment('a', typeA, m, k), tiledFragment('b', typeB, n, k)];
  const [addend, d] = [typeC, typeD].map((type) => tiledFragment('c', type, m, n));
  const registers = [
    ...readFragment(c, 1, a, registersOf(a)),
    ...readFragment(c, 2, b, registersOf(b)),
    ...readFragment(c, 3, addend),
  ];
  const saturates = !typeD.format && c.flag('satfinite');
  // ptxas makes two steps of a tf32 product.
  const product = { d, depth: k, step: k === 8 ? 4 : k, saturates, mixed: typeC !== typeD };
  exchange(c, productOf(a, b, addend, product), registers, d.registers);
}

export const warpMatrix: Handler = (c) => {
  c.required('sync');
  c.flag('aligned');
  const operation = c.required('load', 'store', 'mma');
  const shape = takeShape(c, SHAPES);
  if (operation === 'mma') multiplyAdd(c, shape);
  else loadOrStore(c, operation === 'store', shape);
};
