import { types } from 'node:util';
import { type FloatCodec, floatCodec } from '@warpline/ptx/float';
import { ArgumentError, StateError } from '../../base/errors';
import { invalid } from '../../base/checks';
import { writeInteger64 } from '../../base/integer64';
import { isDetached } from '../../native/host-memory';
import type { ParameterType } from './parameter-type';

/** The typed array that holds each element type on the host. */
export interface HostArrays {
  /** Signed 8-bit integers. */
  i8: Int8Array;
  /** Unsigned 8-bit integers. */
  u8: Uint8Array;
  /** Signed 16-bit integers. */
  i16: Int16Array;
  /** Unsigned 16-bit integers. */
  u16: Uint16Array;
  /** Signed 32-bit integers. */
  i32: Int32Array;
  /** Unsigned 32-bit integers. */
  u32: Uint32Array;
  /** Signed 64-bit integers. */
  i64: BigInt64Array;
  /** Unsigned 64-bit integers. */
  u64: BigUint64Array;
  /** The bits of half-precision floats. See `f16.encode` and `f16.decode`. */
  f16: Uint16Array;
  /** The bits of bfloat16 floats. See `bf16.encode` and `bf16.decode`. */
  bf16: Uint16Array;
  /** Single-precision floats. */
  f32: Float32Array;
  /** Double-precision floats. */
  f64: Float64Array;
}

/** The name of an element type. More may be added. */
export type ScalarName = keyof HostArrays;

/** One value of an element type. A 64-bit integer is a bigint or a safe integer. */
export type ScalarValue<T extends ScalarName> = T extends 'i64' | 'u64' ? bigint | number : number;

/** The other typed arrays that can be copied to and from an element type. */
export interface OtherHostArrays {
  /** Pixels, as a canvas holds them. */
  u8: Uint8ClampedArray;
  /** A `Float16Array`, on the versions of Node that have one. */
  f16: ArrayBufferView & {
    /** How many elements it has. */
    readonly length: number;
    /** Tells it from other arrays. */
    readonly [Symbol.toStringTag]: 'Float16Array';
  };
}

/** Any typed array that can be copied to and from an element type. */
export type HostArrayFor<T extends ScalarName> = {
  [Name in ScalarName]: HostArrays[Name] | OtherHostArrays[Name & keyof OtherHostArrays];
}[T];

/** A new typed array, whose buffer is an `ArrayBuffer` and never a shared one. */
export type NewHostArray<T extends ScalarName> = {
  [Name in ScalarName]: ReturnType<HostArrays[Name]['slice']>;
}[T] &
  HostArrays[T];

/** The element type that a typed array has unless another is named. */
export type ScalarNameOf<A> = {
  [T in ScalarName]: A extends (
    T extends 'f16' ? OtherHostArrays[T] : T extends 'bf16' ? never : HostArrayFor<T>
  )
    ? T
    : never;
}[ScalarName];

/** The type of an array's elements, or of a kernel parameter that is passed by value. */
export interface ScalarType<T extends ScalarName = ScalarName> extends ParameterType<
  ScalarValue<T>
> {
  /** The type's name, such as `f32`. */
  readonly name: T;
  /** The constructor of its typed array on the host. */
  readonly HostArray: {
    /** Makes a zeroed array. */
    new (length: number): HostArrays[T];
    /** Makes a view of a buffer. */
    new (buffer: ArrayBufferLike, byteOffset: number, length: number): HostArrays[T];
    /** The size of one element. */
    readonly BYTES_PER_ELEMENT: number;
  };
  /** @internal */
  write(to: DataView, offset: number, value: unknown): string | undefined;
}

// Captured, because looking up a global is slow inside jest.
const { isSafeInteger, isFinite } = Number;
const { fround, floor } = Math;

function scalar<T extends ScalarName>(
  name: T,
  HostArray: ScalarType<T>['HostArray'],
  write: ScalarType<T>['write'],
): ScalarType<T> {
  const bytes = HostArray.BYTES_PER_ELEMENT;
  // Compilers declare signed parameters as unsigned, so PTX cannot tell the two apart.
  const kinds = /^[iu]/.test(name) ? ['b', 'u', 's'] : ['b', 'f', 'bf'];
  const ptxTypes = kinds.map((kind) => `${kind}${bytes * 8}`);
  return Object.freeze({ name, bytes, align: bytes, ptxTypes, HostArray, write });
}

function integer<T extends ScalarName>(name: T, HostArray: ScalarType<T>['HostArray']) {
  const bytes = HostArray.BYTES_PER_ELEMENT;
  const least = name.startsWith('i') ? -(2 ** (bytes * 8 - 1)) : 0;
  const most = least + 2 ** (bytes * 8) - 1;
  const expected = `an integer from ${least} to ${most}`;
  return scalar(name, HostArray, (to, offset, value) => {
    if (typeof value !== 'number' || floor(value) !== value || value < least || value > most) {
      return expected;
    }
    if (bytes === 4) to.setInt32(offset, value, true);
    else if (bytes === 2) to.setInt16(offset, value, true);
    else to.setInt8(offset, value);
    return undefined;
  });
}

function integer64<T extends 'i64' | 'u64'>(name: T, HostArray: ScalarType<T>['HostArray']) {
  const signed = name === 'i64';
  const least = signed ? -(2n ** 63n) : 0n;
  const most = least + 2n ** 64n - 1n;
  const expected = `a bigint or safe integer from ${least} to ${most}`;
  return scalar(name, HostArray, (to, offset, value) => {
    if (typeof value === 'number' && isSafeInteger(value) && (signed || value >= 0)) {
      writeInteger64(to, offset, value);
    } else if (typeof value === 'bigint' && value >= least && value <= most) {
      to.setBigUint64(offset, value, true);
    } else return expected;
    return undefined;
  });
}

function half<T extends 'f16' | 'bf16'>(name: T): ScalarType<T> & FloatCodec {
  const codec = floatCodec(name);
  const type = scalar<'f16' | 'bf16'>(name, Uint16Array, (to, offset, value) => {
    if (typeof value !== 'number') return 'a number';
    const bits = codec.encode(value);
    if (isFinite(value) && !isFinite(codec.decode(bits))) return `a number that fits in ${name}`;
    to.setUint16(offset, bits, true);
    return undefined;
  });
  return Object.freeze({ ...(type as ScalarType<T>), ...codec });
}

/** A signed 8-bit integer. */
export const i8 = integer('i8', Int8Array);
/** An unsigned 8-bit integer. */
export const u8 = integer('u8', Uint8Array);
/** A signed 16-bit integer. */
export const i16 = integer('i16', Int16Array);
/** An unsigned 16-bit integer. */
export const u16 = integer('u16', Uint16Array);
/** A signed 32-bit integer: C's `int`. */
export const i32 = integer('i32', Int32Array);
/** An unsigned 32-bit integer. */
export const u32 = integer('u32', Uint32Array);
/** A signed 64-bit integer. */
export const i64 = integer64('i64', BigInt64Array);
/** An unsigned 64-bit integer: C's `size_t`, or an unchecked address. */
export const u64 = integer64('u64', BigUint64Array);
/** A half-precision float. Arguments and fills take numbers; host arrays hold the bits. */
export const f16 = half('f16');
/** A bfloat16 float. Arguments and fills take numbers; host arrays hold the bits. */
export const bf16 = half('bf16');
/** A single-precision float. */
export const f32 = scalar('f32', Float32Array, (to, offset, value) => {
  if (typeof value !== 'number') return 'a number';
  if (!isFinite(fround(value)) && isFinite(value)) return 'a number that fits in f32';
  to.setFloat32(offset, value, true);
  return undefined;
});
/** A double-precision float. */
export const f64 = scalar('f64', Float64Array, (to, offset, value) => {
  if (typeof value !== 'number') return 'a number';
  to.setFloat64(offset, value, true);
  return undefined;
});

/** Every element type, by name. */
export const scalarTypes: { readonly [T in ScalarName]: ScalarType<T> } = Object.freeze({
  ...{ i8, u8, i16, u16, i32, u32, i64, u64 },
  ...{ f16, bf16, f32, f64 },
});

const inferred = new Map<string, ScalarType>([
  ...[i8, u8, i16, u16, i32, u32, i64, u64, f32, f64].map(
    (type) => [arrayName(type), type] as const,
  ),
  ['Uint8ClampedArray', u8],
  ['Float16Array', f16],
]);

function arrayName(type: ScalarType): string {
  return new type.HostArray(0)[Symbol.toStringTag];
}

/** @internal */
export function assertScalarType(type: ScalarType): void {
  if (type && scalarTypes[type.name] === type) return;
  if (!type?.HostArray) {
    throw invalid('The element type', 'one of the scalar types, such as f32', type);
  }
  const message =
    `The type ${type.name} comes from another copy of @warpline/cuda-core. ` +
    'Install one version of all the Warpline packages';
  throw new ArgumentError('INVALID_ARGUMENT', message, type);
}

/** @internal Goes by the array's tag, since `instanceof` fails across jest's realms. */
export function scalarTypeOf(array: unknown, what: string): ScalarType {
  const type = types.isTypedArray(array) && inferred.get(array[Symbol.toStringTag]);
  if (!type) throw invalid(what, 'the typed array of an element type, such as Float32Array', array);
  if (isDetached(array as ArrayBufferView)) {
    const causes = 'transferred, or it viewed memory that is disposed or that a device is using';
    throw new StateError('INVALID_STATE', `${what} is detached: it was ${causes}`);
  }
  return type;
}

/** @internal */
export function assertHostArray(array: unknown, type: ScalarType, what: string): void {
  const given = scalarTypeOf(array, what);
  // A Uint16Array holds the bits of any 16-bit float, but a Float16Array only its own.
  if (given !== type && (given === f16 || given.HostArray !== type.HostArray)) {
    throw invalid(what, `a ${arrayName(type)}, to match ${type.name}`, array);
  }
}
