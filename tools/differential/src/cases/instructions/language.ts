import { expand } from 'brace-expansion';
import type { Case } from '../case';
import { forms } from '../instruction-case';

const SPECIAL_REGISTER =
  '{%{tid,ntid,ctaid,nctaid}.{x,y,z},%laneid,%lanemask_{eq,le,lt,ge,gt},%dynamic_smem_size,WARP_SZ}';

const literals = (pattern: string, texts: string[]) =>
  texts.flatMap((label) => forms(pattern, 'T <- T', { label, code: `$op %d0, %a0, ${label};` }));

const snippet = (opcode: string, label: string, code: string, declarations?: string) =>
  forms(opcode, 'u32 <- u32 few', { label, code, declarations });

const functions = `
  .func (.reg .b32 result) triple(.reg .b32 value) { mul.lo.u32 result, value, 3; ret; }
  .func (.param .b32 result) factorial(.param .b32 count) {
    .reg .b32 %n, %product; .reg .pred %last;
    ld.param.b32 %n, [count]; mov.b32 %product, 1; setp.eq.u32 %last, %n, 0; @%last bra done;
    { .param .b32 argument; .param .b32 answer; sub.u32 %product, %n, 1;
      st.param.b32 [argument], %product; call (answer), factorial, (argument);
      ld.param.b32 %product, [answer]; }
    mul.lo.u32 %product, %product, %n;
    done: st.param.b32 [result], %product; ret;
  }`;

/** Literals, control flow and special registers, in the ways that people write them by hand. */
export const languageCases = (): Case[] => [
  ...expand(SPECIAL_REGISTER).flatMap((label) =>
    forms('mov.u32', 'T <-', { label, randomRows: 256, code: `$op %d0, ${label};` }),
  ),
  ...literals('add.{s16,u32,s64}', ['-1', '0x7fff', '017', '0b101', '42U']),
  ...literals('{mul.hi,min,div,rem}.{u,s}{32,64}', ['-3', '10']),
  ...literals('xor.b64', ['0xfedcba9876543210', '18446744073709551615', '-9223372036854775807']),
  ...literals('add.s32', ['(3 + 4) * 5', '1 << 4 | 3', '~7 & 0xff', '-7 / 2', '2 > 1 ? 5 : 6']),
  ...literals('{shl.b,shr.u,shr.s}{16,32,64}', ['0', '15', '32', '40', '64']),
  ...literals('mul.rn.f32', ['0f3fc00001', '0.1', '-2.5e-3', '0d3fb999999999999a']),
  ...literals('mul.rn.f64', ['0d3ff8000000000001', '0.1', '-2.5e-3']),
  ...snippet(
    'add.u32',
    'predicated',
    'mov.b32 %d0, %a0; setp.lt.u32 %p0, %a1, 2; @%p0 $op %d0, %d0, 5; @!%p0 $op %d0, %d0, %d0;',
  ),
  ...snippet(
    'bra',
    'divergent loop',
    `mov.b32 %d0, %a0; mov.b32 %t0, %a1;
    again: mad.lo.u32 %d0, %d0, 31, %t0; sub.s32 %t0, %t0, 1; setp.ge.s32 %p0, %t0, 0;
    @%p0 bra again;`,
  ),
  ...snippet(
    'bra',
    'into the middle of a loop',
    `mov.b32 %d0, %a0; mov.b32 %t0, %a1; and.b32 %t1, %a0, 1; setp.eq.u32 %p0, %t1, 0;
    @%p0 bra second;
    first: add.u32 %d0, %d0, 7;
    second: mul.lo.u32 %d0, %d0, 3; sub.s32 %t0, %t0, 1; setp.ge.s32 %p0, %t0, 0; @%p0 bra first;`,
  ),
  ...snippet(
    'brx.idx',
    'jump table',
    `mov.b32 %d0, %a0; targets: .branchtargets one, two, three, two, one; brx.idx %a1, targets;
    one: add.u32 %d0, %d0, 1; two: mul.lo.u32 %d0, %d0, 5; three:`,
  ),
  ...snippet('exit', 'some threads', 'setp.eq.u32 %p0, %a1, 1; @%p0 exit; mov.b32 %d0, %a0;'),
  ...snippet(
    'mov.b32',
    'shadowed register',
    'mov.b32 %t0, %a0; { .reg .b32 %t0; add.u32 %t0, %a1, 9; mov.b32 %t1, %t0; } xor.b32 %d0, %t0, %t1;',
  ),
  ...snippet('call', 'register parameters', 'call (%d0), triple, (%a0);', functions),
  ...snippet(
    'call',
    'recursive',
    `{ .param .b32 argument; .param .b32 answer; st.param.b32 [argument], %a1;
      call (answer), factorial, (argument); ld.param.b32 %d0, [answer]; }`,
    functions,
  ),
];
