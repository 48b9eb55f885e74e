import type { Case, Exclusion } from '../case';
import { forms } from '../instruction-case';
import { decodeFloat } from '../value-types';

const PRODUCT = 'mul.$T %x, %a0, %a1;';

const sequences = {
  'product first': `${PRODUCT} $op %d0, %x, %a2;`,
  'product second': `${PRODUCT} $op %d0, %a2, %x;`,
  'rounded product': 'mul.rn.$T %x, %a0, %a1; $op %d0, %x, %a2;',
  'negated product': `${PRODUCT} neg.$T %y, %x; $op %d0, %y, %a2;`,
  'two products': `${PRODUCT} mul.$T %y, %a2, %a2; $op %d0, %x, %y;`,
  'product in two sums': `${PRODUCT} $op %y, %x, %a2; $op %d0, %x, %y;`,
  'product also kept': `${PRODUCT} $op %y, %x, %a2; xor.$B %d0, %x, %y;`,
};

const twoNaNs: Exclusion = {
  reason: 'the ISA does not say whose payload a sum of two NaNs keeps, and ptxas may swap them',
  when(operands) {
    const [a, b, c] = operands.map((bits) => decodeFloat(bits, { exponent: 11, fraction: 52 }));
    return Number.isNaN(a * b) && Number.isNaN(c);
  },
};

/**
 * The ISA lets the assembler fuse a product and a sum that name no rounding mode. The simulator
 * follows what ptxas does, and these cases hold it to that.
 */
export const contractionCases = (): Case[] =>
  Object.entries(sequences).flatMap(([label, sequence]) => {
    const options = { label, code: `.reg .$B %x, %y; ${sequence}` };
    return [
      ...forms('{add,sub,add.rn}.{f16,f16x2,bf16,f32}', 'T <- T T T', options),
      ...forms('{add,sub,add.rn}.f64', 'T <- T T T', { ...options, exclusion: twoNaNs }),
    ];
  });
