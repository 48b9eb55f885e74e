import { types } from 'node:util';
import { type HostArrays, type ScalarName, scalarTypes, u8 } from '@warpline/cuda-core';
import { invalid, refusal } from '../checks';
import {
  codecOf,
  defaultDType,
  type DType,
  DTYPES,
  dtypeOfType,
  isHalf,
  type Scalar,
  toValue,
} from '../dtype';
import type { Engine } from '../engine/engine';
import { literalModule } from '../kernels/generated/literal';
import type { NDArray } from '../ndarray';
import { allocate, memoryOf } from '../operations/dense';
import { checkLimits, MAX_AXES, type Shape, show, sizeOf } from '../shape';

/** Any typed array. */
export type TypedArray = HostArrays[ScalarName];

/** A value, or lists of them to any depth. */
export type Nested<T = Scalar> = T | ArrayLike<Nested<T>>;

/** Goes by the array's tag, since `instanceof` fails across jest's realms. */
export function dtypeOfHost(values: TypedArray): DType {
  const tag = values[Symbol.toStringTag].replace('Clamped', '');
  if (tag === 'Float16Array') return 'float16';
  const type = Object.values(scalarTypes).find(({ HostArray }) => HostArray.name === tag);
  if (type) return dtypeOfType(type);
  throw invalid('The values', 'a typed array', values);
}

const isList = (value: unknown): value is ArrayLike<Nested> =>
  Array.isArray(value) || types.isTypedArray(value);

/** The argument of `kernels/literal.cu`. */
const chunk = { bytes: new Uint8Array(2048) };

/** Queues the writing of a list's values, as they are now. */
export function fromNested(engine: Engine, values: Nested, wanted?: DType): NDArray {
  const shape: number[] = [];
  let [first, typed]: [Nested | undefined, DType?] = [values];
  for (; isList(first) && shape.length <= MAX_AXES; first = first[0]) {
    shape.push(first.length);
    if (types.isTypedArray(first)) typed = dtypeOfHost(first as TypedArray);
  }
  const flat: Scalar[] = [];
  const visit = (value: Nested, axis: number) => {
    if (isList(value) ? value.length !== shape[axis] : axis < shape.length) {
      throw refusal(`The lists are uneven: the first ones have shape ${show(shape)}`);
    }
    if (!isList(value)) flat.push(value);
    else for (let i = 0; i < value.length; i++) visit(value[i], axis + 1);
  };
  checkLimits(shape);
  visit(values, 0);
  const telling =
    flat.find((value) => typeof value === 'bigint') ??
    flat.find((value) => typeof value === 'number');
  const isMixed =
    typeof telling === 'bigint' &&
    flat.some((value) => typeof value === 'number' && !Number.isInteger(value));
  const dtype = wanted ?? typed ?? (isMixed ? 'float64' : defaultDType(telling ?? flat[0] ?? 0));
  const host = new DTYPES[dtype].type.HostArray(flat.length);
  flat.forEach((value, i) => {
    const held = toValue(value, dtype);
    host[i] = isHalf(dtype) ? codecOf(dtype).encode(held as number) : held;
  });
  const result = allocate(engine, dtype, shape);
  const [from, to] = [new Uint8Array(host.buffer), memoryOf(result).as(u8)];
  for (let start = 0; start < from.length; start += chunk.bytes.length) {
    const part = from.subarray(start, start + chunk.bytes.length);
    chunk.bytes.set(part);
    engine.launch(
      literalModule,
      'literal',
      { grid: 1, block: 128 },
      chunk,
      to.slice(start),
      part.length,
    );
  }
  return result;
}

export function toNested(values: TypedArray, dtype: DType, shape: Shape, start = 0): Nested {
  if (shape.length > 0) {
    const [length, ...rest] = shape;
    return Array.from({ length }, (_, i) =>
      toNested(values, dtype, rest, start + i * sizeOf(rest)),
    );
  }
  const value = values[start];
  if (dtype === 'bool') return value !== 0;
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}
