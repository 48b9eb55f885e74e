import type { Case, Tolerance } from '../case';
import { forms } from '../instruction-case';
import { decodeFloat } from '../value-types';

const ROUND = '{.rn,.rz,.rm,.rp}';
const thorough = { randomRows: 512 };

/** Runs `fma` with the rounded product as its addend: only a fused one leaves a remainder. */
const residue = (pattern: string) =>
  forms(pattern, 'T <- T T', {
    label: 'rounding error of the product',
    code: 'mul.rn.$T %d0, %a0, %a1; neg.$T %d0, %d0; $op %d0, %a0, %a1, %d0;',
  });

/** Results just either side of the least normal number, where `.ftz` decides what to flush. */
function nearUnderflow(type: string, rounding: string, operations: string): Case[] {
  const label = 'near underflow';
  const [least, one, quarter] = ['LeastNormal', 'One', 'QuarterUlp'].map((name) => type + name);
  const modifiers = `${rounding}{,.ftz}.${type}`;
  return [
    ...forms(operations + modifiers, `T <- ${least} ${one}`, { label }),
    ...forms(`fma${modifiers}`, `T <- ${least} ${quarter} ${least}`, { label }),
  ];
}

export const singleCases = (): Case[] => [
  ...nearUnderflow('f32', ROUND, '{mul,div}'),
  ...forms(`{add,sub,mul}{,${ROUND}}{,.ftz}{,.sat}.f32`, 'T <- T T', thorough),
  ...forms(`{fma,mad}${ROUND}{,.ftz}{,.sat}.f32`, 'T <- T T T', thorough),
  ...residue('fma.rn.f32'),
  ...forms(`div${ROUND}{,.ftz}.f32`, 'T <- T T', thorough),
  ...forms(`{rcp,sqrt}${ROUND}{,.ftz}.f32`, 'T <- T'),
  ...forms('{abs,neg}{,.ftz}.f32', 'T <- T'),
  ...forms('{min,max}{,.ftz}{,.NaN}{,.xorsign.abs}.f32', 'T <- T T'),
  ...forms('copysign.f32', 'T <- T T'),
];

export const doubleCases = (): Case[] => [
  ...forms(`{{add,sub,mul}{,${ROUND}},div${ROUND}}.f64`, 'T <- T T', thorough),
  ...forms(`{fma,mad}${ROUND}.f64`, 'T <- T T T', thorough),
  ...residue('fma.rn.f64'),
  ...forms(`{{rcp,sqrt}${ROUND},abs,neg}.f64`, 'T <- T'),
  ...forms('{min,max,copysign}.f64', 'T <- T T'),
];

export const halfCases = (): Case[] => [
  ...nearUnderflow('f16', '.rn', 'mul'),
  ...forms('{add,sub,mul}{,.rn}{{,.ftz}{,.sat}.f16,.bf16}{,x2}', 'T <- T T', thorough),
  ...forms('fma.rn{{,.ftz}{,.sat,.relu}.f16,{,.relu}.bf16}{,x2}', 'T <- T T T', thorough),
  ...residue('fma.rn.{f16,bf16}{,x2}'),
  ...forms('{abs,neg}{.f16,.ftz.f16,.bf16}{,x2}', 'T <- T'),
  ...forms('{min,max}{,.ftz}{,.NaN}{,.xorsign.abs}.f16{,x2}', 'T <- T T'),
  ...forms('{min,max}{,.NaN}{,.xorsign.abs}.bf16{,x2}', 'T <- T T'),
];

const unary = (pattern: string, tolerance: Tolerance) => forms(pattern, 'T <- T', { tolerance });
const magnitude = (bits: bigint) => Math.abs(decodeFloat(bits, { exponent: 8, fraction: 23 }));

const sineAndCosine = (turns: number, absolute: number) =>
  forms('{sin,cos}.approx{,.ftz}.f32', 'T <- angle', {
    label: `within ${2 * turns} pi`,
    randomRows: 384,
    tolerance: { absolute },
    exclusion: {
      reason: 'the ISA states this error for this range of angles only',
      when: ([angle]) => magnitude(angle) > 2 * Math.PI * turns && magnitude(angle) < Infinity,
    },
  });

/** Each tolerance is the maximum error that the PTX ISA states for the instruction. */
export const approximateCases = (): Case[] => [
  ...forms('div.{approx,full}{,.ftz}.f32', 'T <- T T', { tolerance: { ulps: 2 } }),
  ...unary('rcp.approx{,.ftz}.f32', { ulps: 1 }),
  ...unary('sqrt.approx{,.ftz}.f32', { relative: 2 ** -23 }),
  ...unary('rsqrt.approx{,.ftz}.f32', { relative: 2 ** -22.9 }),
  ...sineAndCosine(1, 2 ** -20.5),
  ...sineAndCosine(50, 2 ** -14.7),
  ...unary('lg2.approx{,.ftz}.f32', { absolute: 2 ** -22, relative: 2 ** -22 }),
  ...unary('ex2.approx{,.ftz}.f32', { ulps: 2 }),
  ...unary('tanh.approx.f32', { relative: 2 ** -11 }),
  ...unary('tanh.approx.f16{,x2}', { absolute: 2 ** -10.987 }),
  ...unary('tanh.approx.bf16{,x2}', { absolute: 2 ** -8 }),
  // No relative bound can hold for subnormal results. For normal ones, an ulp is the tighter.
  ...unary('ex2.approx.f16{,x2}', { relative: 2 ** -9.9, ulps: 1 }),
  ...unary('ex2.approx.ftz.bf16{,x2}', { relative: 2 ** -7 }),
  // The ISA gives these no bound. The first two keep 20 bits of fraction, so the last may differ.
  ...unary('{rcp,rsqrt}.approx.ftz.f64', { ulps: 2 ** 32 }),
  ...unary('rsqrt.approx.f64', { ulps: 1 }),
];
