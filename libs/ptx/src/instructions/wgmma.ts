import { B64, type Context, type Handler, PRED } from '../compile/context';
import type { Element } from '../numeric/tensor-core';
import { waitForWarpgroup } from '../runtime/barriers';
import { tiledFragment } from '../runtime/fragments';
import { type WarpgroupOperand, warpgroupProduct } from '../runtime/warpgroup-product';
import {
  checkElements,
  exchange,
  readFragment,
  requireWholeWarp,
  takeElement,
  takeShape,
} from './matrix';

function multiplyAdd(c: Context): void {
  const [typeD, typeA, typeB] = [0, 1, 2].map(() => takeElement(c));
  checkElements(c, typeA, typeB, typeD);
  const [, n, depth] = takeShape(c, new RegExp(`^m64n[1-9]\\d*k${256 / typeA.bits}$`));
  if (n % 8 !== 0 || n > 256) c.unsupported();
  const d = tiledFragment('c', typeD, 16, n);
  const inRegisters = c.elements(1).length > 1;

  // After D, A, B and whether to add come the signs of floats, then the orders of 16-bit ones.
  let slot = 4;
  const takeSwitch = (isThere: boolean, off: number, on: number) => {
    const value = isThere ? c.immediate(slot++) : off;
    if (value !== off && value !== on) c.malformed(`operand ${slot} must be ${off} or ${on}`);
    return value === on;
  };
  const negations = [0, 1].map(() => takeSwitch(typeA.format !== undefined, 1, -1));
  const operand = (element: Element, negated: boolean, isHeld: boolean): WarpgroupOperand => ({
    element,
    negated,
    transposed: takeSwitch(element.bits === 16 && !isHeld, 0, 1),
    fragment: isHeld ? tiledFragment('a', element, 16, depth) : undefined,
  });
  const [a, b] = [operand(typeA, negations[0], inRegisters), operand(typeB, negations[1], false)];

  const registers = [
    ...readFragment(c, 0, d),
    ...(a.fragment ? ['0', '0'] : c.words(1, B64)),
    ...c.words(2, B64),
    ...(a.fragment ? readFragment(c, 1, a.fragment) : []),
  ];
  const site = c.accessSite({ size: 16, reads: true, writes: false });
  const product = { d, depth, step: depth, saturates: !typeD.format && c.flag('satfinite') };
  const adds = `${c.word(3, PRED)}?1:0`;
  exchange(c, warpgroupProduct(site, a, b, product), registers, d.registers, [adds]);
}

export const warpgroupMatrix: Handler = (c) => {
  if (c.fn.program.module.syntax.target !== 'sm_90a') c.malformed('it needs .target sm_90a');
  requireWholeWarp(c);
  const operation = c.required('mma_async', 'wait_group', 'commit_group', 'fence');
  if (operation === 'mma_async') multiplyAdd(c);
  if (operation !== 'wait_group') return;
  c.immediate(0);
  // After this, one thread may tell a producer that all four warps are done with their operands.
  c.suspend(waitForWarpgroup, c.site);
};
