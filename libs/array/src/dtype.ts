import {
  ArgumentError,
  bf16,
  f16,
  type FloatCodec,
  type ScalarName,
  type ScalarType,
  scalarTypes,
} from '@warpline/cuda-core';
import { invalid } from './checks';

/** The type of an array's elements. */
export type DType =
  'bool' | `${'int' | 'uint'}${8 | 16 | 32 | 64}` | 'float16' | 'bfloat16' | 'float32' | 'float64';

/** One value. A 64-bit integer that a number cannot hold is a bigint. */
export type Scalar = number | bigint | boolean;

type Kind = 'bool' | 'uint' | 'int' | 'float';

interface Traits {
  readonly kind: Kind;
  readonly bytes: number;
  /** How it lies in device memory. */
  readonly type: ScalarType;
}

function traits(kind: Kind, name: ScalarName): Traits {
  return { kind, bytes: scalarTypes[name].bytes, type: scalarTypes[name] };
}

/** Ordered so that the first dtype that holds two others is their promotion. */
export const DTYPES: Readonly<Record<DType, Traits>> = {
  bool: traits('bool', 'u8'),
  uint8: traits('uint', 'u8'),
  int8: traits('int', 'i8'),
  uint16: traits('uint', 'u16'),
  int16: traits('int', 'i16'),
  uint32: traits('uint', 'u32'),
  int32: traits('int', 'i32'),
  uint64: traits('uint', 'u64'),
  int64: traits('int', 'i64'),
  float16: traits('float', 'f16'),
  bfloat16: traits('float', 'bf16'),
  float32: traits('float', 'f32'),
  float64: traits('float', 'f64'),
};

export const DTYPE_NAMES = Object.keys(DTYPES) as DType[];

export const isFloat = (dtype: DType): boolean => DTYPES[dtype].kind === 'float';
export const isHalf = (dtype: DType): boolean => dtype === 'float16' || dtype === 'bfloat16';
export const isInteger = (dtype: DType): boolean => dtype !== 'bool' && !isFloat(dtype);
export const codecOf = (half: DType): FloatCodec => (half === 'float16' ? f16 : bf16);
export const unsignedOf = (dtype: DType): DType => `uint${DTYPES[dtype].bytes * 8}` as DType;

export function toDType(value: DType): DType {
  if (Object.hasOwn(DTYPES, value)) return value;
  throw invalid('A dtype', `one of ${DTYPE_NAMES.join(', ')}`, value);
}

/** The dtype of device memory. Bytes are taken for numbers. */
export function dtypeOfType(type: ScalarType): DType {
  return DTYPE_NAMES.findLast((dtype) => DTYPES[dtype].type === type) as DType;
}

function holds(wide: DType, narrow: DType): boolean {
  if (wide === narrow || narrow === 'bool' || wide === 'float64') return true;
  const [to, from] = [DTYPES[wide], DTYPES[narrow]];
  const kindFits = to.kind === from.kind || to.kind === 'float' || from.kind === 'uint';
  return kindFits && to.bytes > from.bytes;
}

/** The array API's promotion, and NumPy's between the kinds that the standard leaves open. */
export function promote(a: DType, b: DType): DType {
  return a === b ? a : (DTYPE_NAMES.find((dtype) => holds(dtype, a) && holds(dtype, b)) as DType);
}

/** The dtype of a scalar with no array beside it. */
export function defaultDType(value: Scalar): DType {
  if (typeof value === 'number') return 'float32';
  if (typeof value === 'bigint') return 'int64';
  if (typeof value === 'boolean') return 'bool';
  throw invalid('A value', 'a number, a bigint or a boolean', value);
}

/** A scalar takes the array's dtype, unless it is of a higher kind. */
export function promoteScalar(dtype: DType, value: Scalar): DType {
  if (isFloat(dtype) || typeof value === 'boolean') return dtype;
  if (typeof value === 'number' && !Number.isInteger(value)) return 'float64';
  return dtype === 'bool' ? 'int64' : dtype;
}

export function sumDType(dtype: DType, wanted: DType | undefined): DType {
  if (wanted !== undefined) return toDType(wanted);
  return isFloat(dtype) ? dtype : DTYPES[dtype].kind === 'uint' ? 'uint64' : 'int64';
}

/** The least and the greatest value of a dtype. */
export function limitsOf(dtype: DType): [Scalar, Scalar] {
  const { kind, bytes } = DTYPES[dtype];
  if (kind === 'float') return [-Infinity, Infinity];
  if (kind === 'bool') return [0n, 1n];
  const count = 1n << BigInt(bytes * 8);
  return kind === 'int' ? [-count / 2n, count / 2n - 1n] : [0n, count - 1n];
}

export function fits(value: Scalar, dtype: DType): boolean {
  if (!isInteger(dtype)) return true;
  const [least, most] = limitsOf(dtype);
  return value >= least && value <= most;
}

/** The nearest value of a float dtype. An integer dtype drops the fraction, and must hold the rest. */
export function toValue(value: Scalar, dtype: DType): number | bigint {
  if (typeof value !== 'number') defaultDType(value);
  if (dtype === 'float32') return Math.fround(Number(value));
  if (dtype === 'float64') return Number(value);
  if (dtype === 'bool') return Number(Number(value) !== 0);
  if (isHalf(dtype)) {
    const codec = codecOf(dtype);
    return codec.decode(codec.encode(Number(value)));
  }
  const whole = typeof value === 'number' ? Math.trunc(value) : value;
  if (fits(whole, dtype)) return DTYPES[dtype].bytes === 8 ? BigInt(whole) : Number(whole);
  throw new ArgumentError('OUT_OF_BOUNDS', `${value} does not fit in ${dtype}`, value);
}
