import type { CppType } from '../../nvrtc/kernel-description';
import type { Timeline } from '../../engine/queue/timeline';

/** The type of a kernel parameter. It both checks an argument and gives it its TypeScript type. */
export interface ParameterType<Value = unknown> {
  /** How the type is written in messages, such as `ptr(f32)`. */
  readonly name: string;
  /** Its size on the device. */
  readonly bytes: number;
  /** Its alignment on the device. */
  readonly align: number;
  /** Carries the argument's TypeScript type. It has no value at run time. */
  readonly argument?: Value;
  /** @internal The PTX types that a parameter of this type may be declared with. */
  readonly ptxTypes: readonly string[];
  /** @internal What it is in C++, where its name does not say. */
  readonly cpp?: CppType;
  /**
   * @internal Stores a value, and notes the use of any memory in it on `timeline`. Returns nothing,
   * or what the value should have been. Hot path.
   */
  write(to: DataView, offset: number, value: unknown, timeline: Timeline): string | undefined;
}

/** The TypeScript type of an argument for a parameter of type `P`. */
export type ArgumentOf<P> = P extends ParameterType<infer Value> ? Value : never;

/** @internal */
export function cppTypeOf({ cpp, name }: ParameterType): CppType {
  return cpp ?? (name as CppType);
}

/** @internal */
export function isParameterType(value: unknown): value is ParameterType {
  return typeof (value as Partial<ParameterType> | undefined)?.write === 'function';
}
