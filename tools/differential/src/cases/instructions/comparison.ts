import type { Case } from '../case';
import { forms } from '../instruction-case';

const ORDERED = 'eq,ne,lt,le,gt,ge';
const FLOAT_TEST = `{${ORDERED},equ,neu,ltu,leu,gtu,geu,num,nan}`;
const WIDTH = '{16,32,64}';
const SCALAR = `{{b,u,s}${WIDTH},f32,f64}`;

/** Every test at every type that has it, with `result` where `set` names its result's type. */
const everyTest = (result: string) =>
  `{{eq,ne}${result}.b${WIDTH},{${ORDERED}}${result}.{u,s}${WIDTH},{lo,ls,hi,hs}${result}.u${WIDTH},` +
  `${FLOAT_TEST}{${result}.f32,.ftz${result}.f32,${result}.f64}}`;

const bothPredicates = { code: '$op %d0|%d1, %a0, %a1;' };

export const comparisonCases = (): Case[] => [
  ...forms(`setp.${everyTest('')}`, 'pred pred <- T T', bothPredicates),
  ...forms(`setp.${FLOAT_TEST}{.f16,.ftz.f16,.bf16}`, 'pred <- T T'),
  ...forms(`setp.${FLOAT_TEST}{.f16,.ftz.f16,.bf16}x2`, 'pred pred <- T T', bothPredicates),
  ...forms(`setp.lt.{and,or,xor}.{{u,s}${WIDTH},f32,f64,f16x2,bf16x2}`, 'pred pred <- T T pred', {
    code: '$op %d0|%d1, %a0, %a1, !%a2;',
  }),
  ...forms('setp.geu.{and,or,xor}.{f16,bf16,f32,f64}', 'pred <- T T pred'),

  ...forms(`set.${everyTest('.u32')}`, 'D <- T T'),
  ...forms(`set.ne.{s32,f32,f16,bf16}.${SCALAR}`, 'D <- T T'),
  ...forms(`set.${FLOAT_TEST}{,.ftz}.{f16.f16,f16x2.f16x2}`, 'D <- T T'),
  ...forms(`set.${FLOAT_TEST}.bf16x2.bf16x2`, 'D <- T T'),
  ...forms('set.{lt,neu}.{{u,s}{16,32}.{f16,bf16},{u,s}32.{f16x2,bf16x2},bf16.f16}', 'D <- T T'),
  ...forms('set.gt.{and,or,xor}.{{u32,f32}.{s32,u64,f32},f16.f16,f16x2.f16x2}', 'D <- T T pred'),

  ...forms(`selp.${SCALAR}`, 'T <- T T pred'),
  ...forms(`slct{.${SCALAR}.{s32,f32},.ftz.${SCALAR}.f32}`, 'D <- D D T'),
  ...forms('testp.{finite,infinite,number,notanumber,normal,subnormal}.f{32,64}', 'pred <- T'),
];
