import { DeviceSlice } from '../memory/device-slice';
import { invalid, checkOptions, toSize } from '../../base/checks';
import { writeInteger64 } from '../../base/integer64';
import { roundUp } from '../../base/round-up';
import { type ArgumentOf, cppTypeOf, isParameterType, type ParameterType } from './parameter-type';
import { assertScalarType, type ScalarName, type ScalarType, u64, u8 } from './scalar';

/** A `bool` parameter. */
export const bool: ParameterType<boolean> = {
  name: 'bool',
  bytes: 1,
  align: 1,
  ptxTypes: u8.ptxTypes,
  write: (to, offset, value) =>
    typeof value === 'boolean' ? u8.write(to, offset, value ? 1 : 0) : 'true or false',
};

/**
 * A pointer parameter. Its argument is device, pinned or managed memory of the given element type,
 * or null. With no type it is a `void *`, and takes memory of any type.
 */
export function ptr<T extends ScalarName = ScalarName>(
  type?: ScalarType<T>,
): ParameterType<DeviceSlice<NoInfer<T>> | null> {
  if (isParameterType(type) && !('HostArray' in (type as object))) {
    const expected = 'a scalar type, or left out for a pointer to anything else';
    throw invalid('The type that ptr points to', expected, type.name);
  }
  if (type !== undefined) assertScalarType(type);
  const expected = `device memory${type ? ` of ${type.name}` : ''}, or null`;
  return {
    name: `ptr(${type?.name ?? ''})`,
    bytes: 8,
    align: 8,
    ptxTypes: u64.ptxTypes,
    cpp: { pointer: type?.name ?? 'void' },
    write(to, offset, value, timeline) {
      if (value instanceof DeviceSlice && (value.type === type || type === undefined)) {
        value.allocation.use(timeline);
        writeInteger64(to, offset, value.pointer);
      } else if (value === null) writeInteger64(to, offset, 0);
      else return 'memory' in Object(value) ? `${expected} (call its memory())` : expected;
      return undefined;
    },
  };
}

/** Options of {@link struct}. */
export interface StructOptions {
  /** The struct's `__align__`, where it has one: 16 for `float4`, say. */
  align?: number;
}

/**
 * A struct that is passed by value, with its fields in C's order and at C's offsets.
 *
 * @example
 * ```ts
 * const matrix = struct({ data: ptr(f32), rows: i32, columns: i32 });
 * module.kernel('trace', [matrix]).launch(shape, { data, rows: 4, columns: 4 });
 * ```
 */
export function struct<Fields extends Record<string, ParameterType>>(
  fields: Fields,
  options: StructOptions = {},
): ParameterType<{ readonly [Name in keyof Fields]: ArgumentOf<Fields[Name]> }> {
  let { align = 1 } = checkOptions(options);
  if (!Number.isInteger(Math.log2(align)) || align < 1) {
    throw invalid("A struct's alignment", 'a power of two', align);
  }
  if (typeof fields !== 'object' || !fields) throw invalid('The fields', 'an object', fields);
  let end = 0;
  const members = Object.entries(fields).map(([name, type]) => {
    // JavaScript lists numeric keys first, whatever order they were written in.
    if (/^\d/.test(name)) throw invalid("A field's name", 'a C identifier', name);
    if (!isParameterType(type))
      throw invalid(`The type of field ${name}`, 'a parameter type', type);
    const offset = roundUp(end, type.align);
    end = offset + type.bytes;
    align = Math.max(align, type.align);
    return { name, type, offset };
  });
  // In C++ an empty struct takes a byte.
  return placedStruct(members, roundUp(end || 1, align), align);
}

/** @internal A struct whose layout is known. */
export function placedStruct<Value>(
  members: readonly { name: string; type: ParameterType; offset: number }[],
  bytes: number,
  align: number,
): ParameterType<Value> {
  return {
    name: `struct({ ${members.map(({ name, type }) => `${name}: ${type.name}`).join(', ')} })`,
    bytes,
    align,
    ptxTypes: [],
    cpp: { fields: members.map((member) => ({ ...member, type: cppTypeOf(member.type) })), bytes },
    write(to, offset, value, timeline) {
      if (typeof value !== 'object' || value === null) return 'an object';
      for (const { name, type, offset: start } of members) {
        const field = (value as Record<string, unknown>)[name];
        const expected = type.write(to, offset + start, field, timeline);
        if (expected) return `an object whose ${name} is ${expected}`;
      }
      return undefined;
    },
  };
}

/** An array of fixed length, as a field of a {@link struct}. */
export function array<Value>(
  type: ParameterType<Value>,
  length: number,
): ParameterType<ArrayLike<Value>> {
  if (!isParameterType(type)) throw invalid("An array's element type", 'a parameter type', type);
  const count = toSize(length, "An array's length");
  return {
    name: `array(${type.name}, ${count})`,
    bytes: type.bytes * count,
    align: type.align,
    ptxTypes: [],
    cpp: { array: cppTypeOf(type), length: count },
    write(to, offset, value, timeline) {
      const elements = value as ArrayLike<unknown> | null | undefined;
      if (elements?.length !== count) return `an array of ${count}`;
      if ((type as unknown) === u8 && value instanceof Uint8Array) {
        return void new Uint8Array(to.buffer, to.byteOffset + offset, count).set(value);
      }
      for (let i = 0; i < count; i++) {
        const expected = type.write(to, offset + i * type.bytes, elements[i], timeline);
        if (expected) return `an array whose element ${i} is ${expected}`;
      }
      return undefined;
    },
  };
}
