import type { Declarator } from '../syntax/declarator';
import { alignUp } from '../syntax/types';

/** One parameter of a kernel. */
export interface KernelParam {
  /** Its name in the PTX. */
  readonly name: string;
  /** Its type, or its elements' type, without the dot: `u64`, `f32`, `b8` and so on. */
  readonly type: string;
  /** Its size in bytes. */
  readonly size: number;
  /** Its alignment in bytes. */
  readonly align: number;
  /** Where it starts among the kernel's arguments. */
  readonly offset: number;
  /** Whether it is an array, which is how a struct is passed by value. */
  readonly isArray: boolean;
}

/** @internal */
export function layOutParams(declared: readonly Declarator[]): KernelParam[] {
  let end = 0;
  return declared.map(({ name, type, size, align, extents }) => {
    const offset = alignUp(end, align);
    end = offset + size;
    return { name, type: type.name, size, align, offset, isArray: extents.length > 0 };
  });
}
