import type { Case } from '../case';
import { forms } from '../instruction-case';
import { generic, GLOBAL, SHARED, type Place } from './state-spaces';

const INTEGER_UPDATE =
  '{and,or,xor}.b{32,64},add.{u32,s32,u64},{inc,dec}.u32,{min,max}.{u,s}{32,64}';
const UPDATE = `${INTEGER_UPDATE},add.f{32,64},add.noftz.{f16,bf16}{,x2}`;

/** Each thread updates a cell of its own that starts as `%a0` and ends up in `%d0`. */
function onOwnCell(place: Place, pattern: string, signature: string, update: string): Case[] {
  const { label, space, setup } = place;
  return forms(pattern, signature, {
    label,
    code: `${setup} st${space}.$B [%w0], %a0; ${update} ld${space}.$B %d0, [%w0];`,
  });
}

const exchange = '$op %d1, [%w0], %a1;';

export const atomicCases = (): Case[] => [
  ...[GLOBAL, SHARED, generic(GLOBAL), generic(SHARED)].flatMap((place) => [
    ...onOwnCell(place, `atom${place.space}.{${UPDATE},exch.b{32,64}}`, 'T T <- T T', exchange),
    ...onOwnCell(place, `red${place.space}.{${UPDATE}}`, 'T <- T T', '$op [%w0], %a1;'),
    ...onOwnCell(
      place,
      `atom${place.space}.cas.b{16,32,64}`,
      'T T <- T T T',
      '$op %d1, [%w0], %a1, %a2;',
    ),
  ]),
  ...onOwnCell(
    GLOBAL,
    'atom.{relaxed,acquire,release,acq_rel}.{cta,cluster,gpu,sys}.global.add.u32',
    'T T <- T T',
    exchange,
  ),
  ...forms('atom.global.{add.v2.f32,{add,min,max}.noftz.v2.{f16,bf16}{,x2}}', 'T T T T <- T T', {
    code: `st.global.v2.$B [%cell], {%a0, %a1}; $op {%d2, %d3}, [%cell], {%a1, %a0};
      ld.global.v2.$B {%d0, %d1}, [%cell];`,
  }),
  // The order of updates is not defined, but these operations give the same total in any order.
  ...forms('red.shared.{{and,or,xor}.b{32,64},add.u{32,64},{min,max}.{u,s}{32,64}}', 'T <- T', {
    label: 'contended',
    code: `.shared .align 8 .b64 total; setp.eq.u32 %p0, %thread, 0;
      @%p0 st.shared.$B [total], %a0; bar.sync 0;
      $op [total], %a0; bar.sync 0;
      ld.shared.$B %d0, [total];`,
  }),
];
