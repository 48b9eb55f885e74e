import { expand } from 'brace-expansion';
import type { Case } from '../case';
import { forms } from '../instruction-case';

const INTEGER = '{u,s}{8,16,32,64}';
const ROUND = '{rn,rz,rm,rp}';
const TO_INTEGER = '{rni,rzi,rmi,rpi}';

/** `.sat` is an error where the destination holds every value of the source. */
function canOverflow(to: string, from: string): boolean {
  const [toBits, fromBits] = [to, from].map((type) => Number(type.slice(1)));
  if (to[0] === from[0]) return toBits < fromBits;
  return to[0] === 'u' || toBits <= fromBits;
}

const saturating = () =>
  expand(INTEGER).flatMap((to) =>
    expand(INTEGER)
      .filter((from) => canOverflow(to, from))
      .flatMap((from) => forms(`cvt.sat.${to}.${from}`, 'D <- T')),
  );

export const integerConversionCases = (): Case[] => [
  ...forms(`cvt.${INTEGER}.${INTEGER}`, 'D <- T'),
  ...saturating(),
  ...['b32', 'b64'].flatMap((register) =>
    forms('cvt.{u,s}{8,16,32}.{u,s}{8,16,32}', `${register} <- ${register}`, {
      label: `in ${register} registers`,
    }),
  ),
  ...forms('cvt.pack.sat.{u,s}16.s32', 'b32 <- s32 s32'),
  ...forms('cvt.pack.sat.{u,s}{2,4,8}.s32.b32', 'b32 <- s32 s32 b32'),
  ...forms(`cvt.${ROUND}{,.sat}.{f16,f32,f64}.${INTEGER}`, 'D <- T'),
  ...forms(`cvt.${ROUND}.bf16.{u,s}{16,32,64}`, 'D <- T'),
  ...forms(`cvt.rn.ftz.f32.${INTEGER}`, 'D <- T'),
  ...forms(`cvt.${TO_INTEGER}{.${INTEGER}.{f16,f32,f64},.ftz.${INTEGER}.f32}`, 'D <- T'),
  ...forms(`cvt.${TO_INTEGER}.{u,s}{16,32,64}.bf16`, 'D <- T'),
  ...forms(`cvt.rzi.sat.${INTEGER}.{f16,f32,f64}`, 'D <- T'),
];

export const floatConversionCases = (): Case[] => [
  ...forms(`cvt{,.${TO_INTEGER}}{{,.ftz}{,.sat}.f32.f32,{,.sat}.{f16.f16,f64.f64}}`, 'D <- T'),
  ...forms(`cvt.${TO_INTEGER}.bf16.bf16`, 'D <- T'),
  ...forms('cvt{{,.ftz}{,.sat}.{f32.f16,f64.f32},{,.sat}.f64.f16}', 'D <- T'),
  ...forms('cvt{.f32,.ftz.f32,.f64}.bf16', 'D <- T'),
  ...forms(`cvt.${ROUND}{{,.ftz}{,.sat}.{f16.f32,f32.f64},{,.sat}.f16.f64}`, 'D <- T'),
  ...forms(`cvt.${ROUND}{.bf16.{f16,f32,f64},.ftz.bf16.f32,.f16.bf16}`, 'D <- T'),
  ...forms('cvt.{rn,rz}{.relu,.satfinite,.relu.satfinite}.{f16,bf16}.f32', 'D <- T'),
  ...forms('cvt.{rn,rz}{,.relu}{,.satfinite}.{f16x2,bf16x2}.f32', 'D <- T T'),
  ...forms('cvt.{rna,rna.satfinite,{rn,rz}{,.relu}}.tf32.f32', 'D <- T'),
  ...forms('cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32', 'D D <- T T', {
    code: '$op %d0, %a0, %a1; $op %d1, %a1, %a1;',
  }),
  ...forms('cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32', 'D <- T', {
    label: 'limits',
    code: '$op %d0, %a0, %a0;',
  }),
  ...forms('cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2', 'D <- T'),
  ...forms('cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2}', 'D <- T'),
];
