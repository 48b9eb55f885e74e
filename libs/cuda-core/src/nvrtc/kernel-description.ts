/** A C++ arithmetic type, by the name of the element type that holds it. */
export type CppScalar = `${'i' | 'u'}${8 | 16 | 32 | 64}` | `f${16 | 32 | 64}` | 'bf16';

/** A pointer, or a reference. */
export interface CppPointer {
  /** The type of the memory that it takes, or `void` for any. */
  readonly pointer: CppScalar | 'void';
  /** Whether it points to `const`. */
  readonly const?: true;
}

/** An array of fixed length. A union, or a struct with bit fields, is described as its bytes. */
export interface CppArray {
  /** The type of its elements. */
  readonly array: CppType;
  /** How many there are. */
  readonly length: number;
}

/** A member of a struct, or of one of its bases. */
export interface CppField {
  /** Its name. */
  readonly name: string;
  /** Where it starts, in bytes. */
  readonly offset: number;
  /** Its type. */
  readonly type: CppType;
}

/** A struct or class. */
export interface CppStruct {
  /** Its members, in order. */
  readonly fields: readonly CppField[];
  /** Its size. */
  readonly bytes: number;
}

/** A C++ type, as far as passing an argument needs. It is plain JSON. More kinds may be added. */
export type CppType = CppScalar | 'bool' | 'tensorMap' | CppPointer | CppArray | CppStruct;

/** A kernel's parameter. */
export interface CppParameter {
  /** How C++ declares it, such as `const float *x`. */
  readonly cpp: string;
  /** Its type. */
  readonly type: CppType;
}

/** A kernel, as the compiler saw it. */
export interface KernelDescription {
  /** Its name in the image. */
  readonly symbol: string;
  /** Its parameters, in order. */
  readonly parameters: readonly CppParameter[];
}

/** Kernels by name: the name expression, or else the C++ name if it is unique, or else the symbol. */
export type KernelDescriptions = Readonly<Record<string, KernelDescription>>;
