import type { Context } from '../compile/context';
import type { DataType } from '../syntax/types';

const isFloat = (type: DataType) => type.kind === 'float';
const isFp8 = (type: DataType) => /^e\dm\d/.test(type.name);
const laneBits = (type: DataType) => (type.name === 'tf32' ? 19 : type.bits / type.lanes);

/** The rounding modifiers that the conversion takes, where `none` is leaving it out. */
function roundingsOf(to: DataType, from: DataType): RegExp {
  if (!isFloat(to)) return isFloat(from) ? /^r[nzmp]i$/ : /^none$/;
  if (isFp8(to) || isFp8(from)) return /^rn$/;
  if (to === from) return /^(none|r[nzmp]i)$/;
  if (to.name === 'tf32') return /^r(n|z|na)$/;
  if (!isFloat(from) || laneBits(to) < laneBits(from)) return /^r[nzmp]$/;
  return to.name === 'bf16' || from.name === 'bf16' ? /^(none|r[nzmp])$/ : /^none$/;
}

function canOverflow(to: DataType, from: DataType): boolean {
  if (to.kind === from.kind) return to.bits < from.bits;
  return from.kind === 'signed' || to.bits <= from.bits;
}

/** Refuses conversions that do not exist, such as `cvt.f32.s32` with no rounding. */
export function checkConversionForm(c: Context, to: DataType, from: DataType): void {
  const { modifiers } = c.instruction;
  const has = (name: string) => modifiers.includes(name);
  const involves = (name: string) => to.name === name || from.name === name;
  const rounding = modifiers.find((name) => /^r[nzmp][ia]?$/.test(name)) ?? 'none';
  const isScalar = to.lanes === 1 && to.name !== 'tf32';
  const narrowsF32 = from.name === 'f32' && laneBits(to) < 32;
  const canClamp = (narrowsF32 || to.lanes > 1) && /^r[nz]/.test(rounding) && !has('ftz');
  const canSaturate = isFloat(to) || isFloat(from) ? !involves('bf16') : canOverflow(to, from);
  const rules = [
    roundingsOf(to, from).test(rounding),
    to.name !== 'tf32' || from.name === 'f32',
    from.lanes === 1 || (involves('f16x2') && (isFp8(to) || isFp8(from))),
    has('satfinite') ? !isFp8(from) : !isFp8(to),
    !has('ftz') || (isScalar && involves('f32')),
    !has('sat') || (isScalar && canSaturate),
    !(has('relu') || has('satfinite')) || canClamp,
  ];
  if (rules.includes(false)) c.unsupported();
}
