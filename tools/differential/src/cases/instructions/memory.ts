import { expand } from 'brace-expansion';
import type { Case } from '../case';
import { forms } from '../instruction-case';
import { generic, GLOBAL, LOCAL, SHARED, type Place } from './state-spaces';

const SCALAR = '{{b,u,s}{8,16,32,64},f32,f64}';
const NARROW = '{b,u,s}{8,16,32}';

/** Fills the first 16 bytes of the place from `%a0` and `%a1`. */
const filled = ({ space, setup }: Place) => `${setup} st${space}.v2.b64 [%w0], {%a0, %a1};`;

function accessesTo(place: Place): Case[] {
  const { label, space } = place;
  const load = (pattern: string, results: string, into: string, note = '') =>
    forms(`ld${space}.${pattern}`, `${results} <- b64 b64`, {
      label: label + note,
      code: `${filled(place)} $op ${into};`,
    });
  const store = (pattern: string, values: string, from: string, note = '') =>
    forms(`st${space}.${pattern}`, `b64 b64 <- ${values}`, {
      label: label + note,
      code: `${place.setup} st${space}.v2.b64 [%w0], {-1, -1};
        $op ${from}; ld${space}.v2.b64 {%d0, %d1}, [%w0];`,
    });
  return [
    ...load(SCALAR, 'T', '%d0, [%w0+8]'),
    ...load(NARROW, 'b64', '%d0, [%w0+4]', ', into 64 bits'),
    ...load('{u,s}{8,16}', 'b32', '%d0, [%w0+2]', ', into 32 bits'),
    ...load('v2.{s8,u16,b32,f32,u64,f64}', 'T T', '{%d0, %d1}, [%w0]'),
    ...load('v4.{u8,s16,u32,f32}', 'T T T T', '{%d0, %d1, %d2, %d3}, [%w0]'),
    ...store(SCALAR, 'T', '[%w0+8], %a0'),
    ...store('u{8,16,32}', 'b64', '[%w0+4], %a0', ', from 64 bits'),
    ...store('v2.{u8,u16,b32,f32,u64,f64}', 'T T', '[%w0], {%a0, %a1}'),
    ...store('v4.{u8,u16,u32,f32}', 'T T', '[%w0], {%a0, %a1, %a1, %a0}'),
  ];
}

/** Reads an initialised table at an index given by the operand. */
function tableReads(space: string, opcodes: string): Case[] {
  const bytes = Array.from({ length: 256 }, (_, index) => (index * 167 + 13) % 256);
  return forms(`${opcodes}.${SCALAR}`, 'T <- lane', {
    declarations: `.${space} .align 8 .b8 table[256] = {${bytes.join(', ')}};`,
    code: 'mov.u64 %w0, table; mad.wide.u32 %w0, %a0, 8, %w0; $op %d0, [%w0];',
  });
}

function asyncCopies(): Case[] {
  const copy = (pattern: string, bytes: number, label: string, extra: string) =>
    forms(pattern, 'b64 b64 <- b64 b64 few pred', {
      label: `${bytes} bytes${label}`,
      code: `${filled(GLOBAL)} membar.gl; ${SHARED.setup} st.shared.v2.b64 [%w0], {-1, -1};
        mul.lo.u32 %t0, %a2, ${bytes / 4}; $op [%w0], [%cell], ${bytes}${extra};
        cp.async.commit_group; cp.async.wait_group 0; ld.shared.v2.b64 {%d0, %d1}, [%w0];`,
    });
  return [4, 8, 16].flatMap((bytes) => {
    const pattern = `cp.async.${bytes === 16 ? '{ca,cg}' : 'ca'}.shared.global`;
    return [
      ...copy(pattern, bytes, '', ''),
      ...copy(pattern, bytes, ', zero-filled', ', %t0'),
      ...copy(pattern, bytes, ', source ignored', ', %a3'),
    ];
  });
}

const roundTrip = (before: string, after: string) => ({
  code: `mov.u64 %w0, %cell; ${before} [%w0], %a0; ${after} %d0, [%w0];`,
});

export const memoryCases = (): Case[] => [
  ...[GLOBAL, SHARED, LOCAL].flatMap((place) => [place, generic(place)]).flatMap(accessesTo),
  ...tableReads('const', 'ld.const'),
  ...tableReads('global', 'ld.global.nc'),
  ...forms('ldu.global.{u8,s16,u32,f64}', 'T <-', {
    declarations: '.global .align 8 .u64 uniform = 0xc0f1e2d3c4b5a697;',
    code: '$op %d0, [uniform];',
  }),
  ...forms(
    'ld.{global.{ca,cg,cs,lu,cv,L1::evict_last,L2::128B},{weak,volatile,{relaxed,acquire}.{cta,gpu,sys}}.global}.u32',
    'T <- T',
    roundTrip('st.global.u32', '$op'),
  ),
  ...forms(
    'st.{global.{wb,cg,cs,wt},{weak,volatile,{relaxed,release}.{cta,gpu,sys}}.global}.u32',
    'T <- T',
    roundTrip('$op', 'ld.global.u32'),
  ),
  ...forms(
    '{membar.{cta,gl,sys},fence.{sc,acq_rel}.{cta,cluster,gpu,sys}}',
    'T <- T',
    roundTrip('st.global.u32', '$op; ld.global.u32'),
  ),
  ...[GLOBAL, SHARED, LOCAL].map(generic).flatMap(({ label, setup }) =>
    forms('isspacep.{global,shared,local,const}', 'pred <-', {
      label,
      code: `${setup} $op %d0, %w0;`,
    }),
  ),
  ...[GLOBAL, SHARED, LOCAL].flatMap((place) =>
    forms(`cvta.to${place.space}.u64`, 'b64 <- b64 b64', {
      code: `${filled(generic(place))} $op %w1, %w0; ld${place.space}.b64 %d0, [%w1+8];`,
    }),
  ),
  ...asyncCopies(),
  ...forms('cp.async.wait_all', 'b64 <- b64 b64', {
    code: `${filled(GLOBAL)} membar.gl; ${SHARED.setup} prefetch.global.L2 [%cell];
      cp.async.ca.shared.global [%w0], [%cell+8], 8; $op; ld.shared.b64 %d0, [%w0];`,
  }),
  ...expand('b{32,64}').flatMap((whole) => {
    const half = whole === 'b32' ? 'b16' : 'b32';
    return forms(`mov.${whole}`, `T ${half} ${half} <- T ${half} ${half}`, {
      label: 'halves',
      code: '$op %d0, {%a1, %a2}; $op {%d1, %d2}, %a0;',
    });
  }),
  ...forms('mov.b64', 'T <- T', {
    label: 'quarters',
    code: '$op {%h0, %h1, %h2, %h3}, %a0; $op %d0, {%h2, %h0, %h3, %h1};',
  }),
  ...forms('mov.{pred,{b,u,s}{16,32,64},f32,f64}', 'T <- T'),
];
