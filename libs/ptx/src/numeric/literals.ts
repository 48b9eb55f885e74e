import { type Constant, numberOf } from '../syntax/constants';
import type { DataType } from '../syntax/types';
import { encode, F32, FORMATS, Rounding } from './formats';

/** The bits that a literal has when it is used as the given type. */
export function constantBits(constant: Constant, type: DataType): bigint {
  const isFloat = constant.kind !== 'integer';
  const target = type.kind === 'float' ? type.name : `f${type.bits}`;
  // An integer given for a half-precision or packed type can only mean its bits.
  const converts = isFloat || type.name === 'f32' || type.name === 'f64';
  if (!converts || constant.kind === target) return BigInt.asUintN(type.bits, constant.value);
  if (target === 'f64') return new BigUint64Array(Float64Array.of(numberOf(constant)).buffer)[0];
  const format = FORMATS.get(target) ?? F32;
  return BigInt(encode(numberOf(constant), format, Rounding.nearest) >>> 0);
}
