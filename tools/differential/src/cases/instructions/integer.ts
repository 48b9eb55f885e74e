import type { Case } from '../case';
import { forms } from '../instruction-case';

const INTEGER = '{u,s}{16,32,64}';

export const integerCases = (): Case[] => [
  ...forms(`{add,sub,min,max,mul.lo,mul.hi}.${INTEGER}`, 'T <- T T'),
  ...forms('{add,sub}.sat.s32', 'T <- T T'),
  ...forms('{add,min,max}.{u,s}16x2', 'T <- T T'),
  ...forms('{min,max}.relu.{s32,s16x2}', 'T <- T T'),
  ...forms(`{div,rem}.${INTEGER}`, 'T <- T T'),
  ...forms('{abs,neg}.s{16,32,64}', 'T <- T'),
  ...forms(`{mad.lo,mad.hi,sad}.${INTEGER}`, 'T <- T T T'),
  ...forms('{mad,mad24}.hi.sat.s32', 'T <- T T T'),
  ...forms('mul.wide.{u,s}{16,32}', 'W <- T T'),
  ...forms('mad.wide.{u,s}{16,32}', 'W <- T T W'),
  ...forms('mul24.{lo,hi}.{u,s}32', 'T <- T T'),
  ...forms('mad24.{lo,hi}.{u,s}32', 'T <- T T T'),
  ...forms('{dp4a,dp2a.lo,dp2a.hi}.{u,s}32.{u,s}32', 'b32 <- b32 b32 b32'),
];

export const bitCases = (): Case[] => [
  ...forms('{and,or,xor}.{pred,b16,b32,b64}', 'T <- T T'),
  ...forms('{not.pred,{not,cnot}.b{16,32,64},brev.b{32,64}}', 'T <- T'),
  ...forms('{popc,clz}.b{32,64}', 'u32 <- T'),
  ...forms('bfind{,.shiftamt}.{u,s}{32,64}', 'u32 <- T'),
  ...forms('{shl.b,shr.{b,u,s}}{16,32,64}', 'T <- T shift'),
  ...forms('shf.{l,r}.{clamp,wrap}.b32', 'T <- T T shift'),
  ...forms('bfe.{u,s}{32,64}', 'T <- T field field'),
  ...forms('bfi.b{32,64}', 'T <- T T field field', { randomRows: 384 }),
  ...forms('bmsk.{clamp,wrap}.b32', 'T <- shift shift'),
  ...forms('szext.{clamp,wrap}.{u,s}32', 'T <- T shift'),
  ...forms('fns.b32', 'T <- T lane step'),
  ...forms('prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}', 'T <- T T T'),
  ...['0x00', '0x1e', '0x80', '0x96', '0xca', '0xe8', '0xfe', '0xff'].flatMap((table) =>
    forms('lop3.b32', 'T <- T T T', { label: table, code: `$op %d0, %a0, %a1, %a2, ${table};` }),
  ),
];

/** Sets the carry flag from `%a0`, runs the instruction, and reads the flag into `%d1`. */
function carryChain(pattern: string, operands: string, direction: 'add' | 'sub'): Case[] {
  const setFlag = direction === 'add' ? 'add.cc.$T %d1, %d1, -1;' : 'sub.cc.$T %d1, 0, %d1;';
  const sources = operands.split(' ').map((_, index) => `%a${index + 1}`);
  return forms(`${pattern}.{u,s}{32,64}`, `T T <- pred ${operands}`, {
    code: `selp.$T %d1, 1, 0, %a0; ${setFlag}
      $op %d0, ${sources.join(', ')};
      ${direction}c.$T %d1, 0, 0;`,
  });
}

export const carryCases = (): Case[] => [
  ...carryChain('{add.cc,addc,addc.cc}', 'T T', 'add'),
  ...carryChain('{sub.cc,subc,subc.cc}', 'T T', 'sub'),
  ...carryChain('{mad.{lo,hi}.cc,madc.{lo,hi}{,.cc}}', 'T T T', 'add'),
];

const MIXED_SIGNS = '{u32.u32.u32,s32.s32.s32,u32.s32.s32,s32.u32.s32}';

/** The two- and four-lane instructions behind intrinsics such as `__vsadu4`. */
export const videoCases = (): Case[] => [
  ...forms(`v{add,sub,avrg,absdiff,min,max}{2,4}.${MIXED_SIGNS}{,.sat,.add}`, 'b32 <- b32 b32 b32'),
  ...forms('vset{2,4}.{u32.u32,s32.s32,u32.s32}.{eq,ne,lt,le,gt,ge}{,.add}', 'b32 <- b32 b32 b32'),
  ...[
    ['4', '%d0.b31, %a0.b0527, %a1.b3316'],
    ['2', '%d0.h1, %a0.h03, %a1.h11'],
  ].flatMap(([lanes, label]) =>
    forms(`vsub${lanes}.s32.s32.u32{,.sat,.add}`, 'b32 <- b32 b32 b32', {
      label,
      code: `$op ${label}, %a2;`,
    }),
  ),
];
