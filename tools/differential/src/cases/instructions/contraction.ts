import type { Case } from '../case';
import { forms } from '../instruction-case';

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

/**
 * The ISA lets the assembler fuse a product and a sum that name no rounding mode. The simulator
 * follows what ptxas does, and these cases hold it to that.
 */
export const contractionCases = (): Case[] =>
  Object.entries(sequences).flatMap(([label, sequence]) =>
    forms('{add,sub,add.rn}.{f16,f16x2,bf16,f32,f64}', 'T <- T T T', {
      label,
      code: `.reg .$B %x, %y; ${sequence}`,
    }),
  );
