import type {
  CppSignature,
  Kernel,
  KernelDescriptions,
  Library,
  ManagedSlice,
  Module,
  Owned,
  ParameterType,
  ScalarName,
  ScalarType,
} from '@warpline/cuda-core';
import type { Members } from './members';

/** Device code in every member of a group, with one copy of each `__managed__` variable. */
export class GroupModule<Kernels extends KernelDescriptions = KernelDescriptions> implements Owned {
  /** The driver's library that the modules come from. */
  readonly library: Library<Kernels>;
  /** Each member's module, for its `__device__` and `__constant__` variables. */
  readonly modules: readonly Module<Kernels>[];
  readonly #members: Members;

  /** @internal Takes over the library. */
  constructor(library: Library<Kernels>, members: Members) {
    this.library = library;
    this.#members = members;
    try {
      // All at once, because a load left until later could wait behind a running kernel.
      this.modules = Object.freeze(members.contexts.map((context) => library.module(context)));
    } catch (error) {
      library.dispose();
      throw error;
    }
  }

  /** A kernel for each member, in the group's order, with the signature of its C++ types. */
  kernel<Name extends keyof Kernels & string>(
    name: Name,
  ): Kernel<CppSignature<Kernels[Name]['parameters']>>[];
  /**
   * A kernel for each member, in the group's order.
   *
   * @example
   * ```ts
   * const scale = module.kernel('scale', [ptr(f32), f32]);
   * scale[1].launch({ grid: 4, block: 256 }, shard, 2);
   * ```
   */
  kernel<const Signature extends readonly ParameterType[]>(
    name: string,
    signature: Signature,
  ): Kernel<Signature>[];
  kernel(name: string, signature?: readonly ParameterType[]): unknown[] {
    return this.modules.map((module) =>
      signature ? module.kernel(name, signature) : module.kernel(name),
    );
  }

  /**
   * A `__managed__` variable, at one address on the host and in every member. Read and write it
   * through `view`, once the kernels that use it have ended.
   */
  managed<T extends ScalarName>(name: string, type: ScalarType<T>): ManagedSlice<T> {
    return this.modules[this.#members.managedOwner()].managed(name, type);
  }

  /** Whether it has been disposed. */
  get disposed(): boolean {
    return this.library.disposed;
  }

  /** Invalidates the code in every member at once, and frees it when that is safe. */
  dispose(): void {
    this.library.dispose();
  }

  /** The same as `dispose`. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Disposes it, and resolves once it has been freed. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.library[Symbol.asyncDispose]();
  }
}
