import { floatCodec, type FloatCodec } from '@warpline/ptx/float';
import { ncclRedOp_t } from '../../driver/nccl-functions';

/** Elements of any one type. The arithmetic is the same for bigints, which TypeScript cannot say. */
type Elements = { new (buffer: ArrayBufferLike): Float64Array; BYTES_PER_ELEMENT: number };

/** Each `ncclDataType_t`, in order. */
export const ELEMENTS = [
  ...[Int8Array, Uint8Array, Int32Array, Uint32Array, BigInt64Array, BigUint64Array],
  ...[Uint16Array, Float32Array, Float64Array, Uint16Array],
] as Elements[];

const CODECS: Record<number, FloatCodec> = { 6: floatCodec('f16'), 9: floatCodec('bf16') };
const PLAIN: FloatCodec = { encode: (value) => value, decode: (bits) => bits };
const { imul } = Math;

function operationOf(op: number, type: number): (a: number, b: number) => number {
  if (op === ncclRedOp_t.ncclMax) return (a, b) => (b > a || a !== a ? b : a);
  if (op === ncclRedOp_t.ncclMin) return (a, b) => (b < a || a !== a ? b : a);
  if (op !== ncclRedOp_t.ncclProd) return (a, b) => a + b;
  // A product of 32-bit integers may not fit in a double.
  return type <= 3 ? imul : (a, b) => a * b;
}

/** Combines the ranks' elements in the order of the ranks, rounding or wrapping at each step. */
export function reduce(parts: readonly Uint8Array[], type: number, op: number): Uint8Array {
  const [result, ...others] = parts.map((part) => new ELEMENTS[type](new Uint8Array(part).buffer));
  const { encode, decode } = CODECS[type] ?? PLAIN;
  const combine = operationOf(op, type);
  const averages = op === ncclRedOp_t.ncclAvg;
  // NCCL scales floats before it adds them, so that the sum cannot overflow, and integers afterwards.
  const isFloat = type >= 6;
  for (const part of averages && isFloat ? [result, ...others] : []) {
    part.forEach((value, i) => (part[i] = encode(decode(value) / parts.length)));
  }
  for (const other of others) {
    other.forEach((value, i) => (result[i] = encode(combine(decode(result[i]), decode(value)))));
  }
  if (averages && !isFloat) {
    const count = (type >= 4 ? BigInt(parts.length) : parts.length) as number;
    result.forEach((value, i) => (result[i] = value / count));
  }
  return new Uint8Array(result.buffer);
}
