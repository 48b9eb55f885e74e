import { ArgumentError } from '../../base/errors';
import type {
  CppArray,
  CppPointer,
  CppScalar,
  CppStruct,
  CppType,
  KernelDescription,
} from '../../nvrtc/kernel-description';
import { DeviceSlice } from '../memory/device-slice';
import { array, bool, placedStruct, ptr } from '../types/composite';
import { cppTypeOf, type ParameterType } from '../types/parameter-type';
import { scalarTypes, type ScalarValue } from '../types/scalar';
import { type TensorMap, tensorMap } from '../types/tensor-map';

/** The TypeScript type of an argument for a C++ type. */
export type CppArgument<T> = CppType extends T
  ? unknown
  : T extends CppScalar
    ? ScalarValue<T>
    : T extends CppPointer
      ? (T['pointer'] extends CppScalar ? DeviceSlice<T['pointer']> : DeviceSlice) | null
      : T extends CppArray
        ? ArrayLike<CppArgument<T['array']>>
        : T extends CppStruct
          ? { readonly [F in T['fields'][number] as F['name']]: CppArgument<F['type']> }
          : T extends 'bool'
            ? boolean
            : TensorMap;

/** The signature that a kernel's C++ parameters call for. */
export type CppSignature<Parameters extends KernelDescription['parameters']> = {
  readonly [I in keyof Parameters]: ParameterType<CppArgument<Parameters[I]['type']>>;
};

/** A write to read-only memory would fault the device, so only a pointer to `const` takes it. */
function pointerTypeOf(type: CppPointer): ParameterType {
  const plain = ptr(type.pointer === 'void' ? undefined : scalarTypes[type.pointer]);
  if (type.const) return plain;
  const isReadOnly = ({ allocation: { root }, pointer }: DeviceSlice) =>
    root.isReadOnlyAt(pointer - root.base);
  return {
    ...plain,
    write: (to, offset, value, timeline) =>
      value instanceof DeviceSlice && isReadOnly(value)
        ? 'memory that is not read-only, since the pointer is not to const'
        : plain.write(to, offset, value, timeline),
  };
}

/** @internal */
export function parameterTypeOf(type: CppType): ParameterType {
  if (type === 'bool') return bool;
  if (type === 'tensorMap') return tensorMap;
  if (typeof type === 'string') return scalarTypes[type];
  if ('pointer' in type) return pointerTypeOf(type);
  if ('array' in type) return array(parameterTypeOf(type.array), type.length);
  const members = type.fields.map((field) => ({ ...field, type: parameterTypeOf(field.type) }));
  return placedStruct(members, type.bytes, 1);
}

type Leaf = Extract<CppType, string> | CppPointer;

/** The scalars and pointers in a type, by offset. Opaque bytes stand for anything, and are left out. */
function leavesOf(type: CppType, start = 0, leaves = new Map<number, Leaf>()): Map<number, Leaf> {
  if (type === 'tensorMap') return leaves;
  if (typeof type === 'string' || 'pointer' in type) return leaves.set(start, type);
  if ('fields' in type)
    for (const field of type.fields) leavesOf(field.type, start + field.offset, leaves);
  else if (type.array !== 'u8') {
    const { bytes } = parameterTypeOf(type.array);
    for (let i = 0; i < type.length; i++) leavesOf(type.array, start + i * bytes, leaves);
  }
  return leaves;
}

/** Signedness changes no bits, and 16-bit floats are often passed as their bits. */
function holdSameBits(a: string, b: string): boolean {
  const [one, other] = [a, b].map((name) => name.replace('bool', 'u8').replace(/^i/, 'u'));
  const pair = [one, other].sort().join();
  return one === other || pair === 'f16,u16' || pair === 'bf16,u16';
}

function agree(given: Leaf, declared: Leaf): boolean {
  if (typeof given === 'string' || typeof declared === 'string') {
    const [a, b] = [given, declared].map((leaf) => (typeof leaf === 'string' ? leaf : 'u64'));
    return holdSameBits(a, b);
  }
  // As in C++, bytes may alias anything.
  const isRaw = ({ pointer }: CppPointer) => pointer === 'void' || holdSameBits(pointer, 'u8');
  return isRaw(given) || isRaw(declared) || holdSameBits(given.pointer, declared.pointer);
}

/** @internal Refuses a signature whose values would mean something else to the kernel. */
export function checkCppTypes(
  name: string,
  signature: readonly ParameterType[],
  { parameters }: KernelDescription,
): void {
  parameters.forEach(({ cpp, type }, index) => {
    const given = signature[index];
    const declared = leavesOf(type);
    for (const [offset, leaf] of leavesOf(cppTypeOf(given))) {
      if (agree(leaf, declared.get(offset) ?? leaf)) continue;
      const message =
        `Parameter ${index + 1} of kernel ${name} is ${cpp}, which calls for ` +
        `${parameterTypeOf(type).name}, but the signature says ${given.name}`;
      throw new ArgumentError('SIGNATURE_MISMATCH', message, given.name);
    }
  });
}
