import type { Context } from '../context';
import type { ContextState } from '../../engine/context/context-state';
import { CUpointer_attribute } from '../../driver/generated/enums';
import { ArgumentError } from '../../base/errors';
import { Kernel } from '../kernel/kernel';
import { allocatePlain } from '../memory/allocate';
import { Allocation, type Block } from '../../engine/memory/allocation';
import { DeviceSlice } from '../memory/device-slice';
import { ManagedSlice } from '../memory/host-slice';
import { HostViews } from '../../engine/memory/host-views';
import { Output } from '../../engine/caller';
import { show, type Size, toName, toSize } from '../../base/checks';
import type { Lifetime } from '../../engine/lifetime';
import { Resource } from '../resource';
import type { ParameterType } from '../types/parameter-type';
import { type ScalarName, type ScalarType, u8 } from '../types/scalar';
import type { PreparedImage } from './image';
import type { Library } from './library';

/** @internal */
export interface ModuleOrigin {
  unload: () => void;
  library?: Library;
}

function moduleLifetime(state: ContextState, unload: () => void, scratch: number[]): Lifetime {
  const release = () => {
    unload();
    for (const pointer of scratch) state.attempt('cuMemFree', pointer);
  };
  return state.own('module', { release, blocksOn: state.device });
}

/** Device code loaded into one context: kernels and their global variables. */
export class Module extends Resource {
  /** The context that owns it. */
  readonly context: Context;
  /** The `CUmodule`. */
  readonly handle: number;
  readonly #image: PreparedImage;
  readonly #library: Library | undefined;
  readonly #variables = new Map<string, Allocation>();
  readonly #scratch: DeviceSlice<'u8'>[] = [];
  readonly #scratchPointers: number[];

  /** @internal */
  constructor(context: Context, handle: number, image: PreparedImage, origin: ModuleOrigin) {
    const scratchPointers: number[] = [];
    super(moduleLifetime(context.state, origin.unload, scratchPointers));
    this.context = context;
    this.handle = handle;
    this.#image = image;
    this.#library = origin.library;
    this.#scratchPointers = scratchPointers;
  }

  /**
   * A kernel, with a signature that is checked against it now and types its launches.
   *
   * @param name An `extern "C"` or mangled name, or a name expression given to `compile`.
   * @example
   * ```ts
   * const saxpy = module.kernel('saxpy', [f32, ptr(f32), ptr(f32), i32]);
   * ```
   */
  kernel<const Signature extends readonly ParameterType[]>(
    name: string,
    signature: Signature,
  ): Kernel<Signature> {
    const handle = this.functionHandle(name);
    const header = this.#image.headers.get(this.#image.symbol(name));
    return new Kernel(this, name, handle, signature, header);
  }

  /** A `__device__` or `__constant__` variable, as memory that lives as long as the module. */
  global<T extends ScalarName>(name: string, type: ScalarType<T>): DeviceSlice<T> {
    return this.#bytesOf(this.#variable(name)).as(type);
  }

  /** A `__managed__` variable. Contexts share it only if the module comes from a {@link Library}. */
  managed<T extends ScalarName>(name: string, type: ScalarType<T>): ManagedSlice<T> {
    const variable = this.#variable(name);
    if (variable.kind !== 'managed') {
      throw new ArgumentError(
        'INVALID_ARGUMENT',
        `${show(name)} is not a __managed__ variable`,
        name,
      );
    }
    return new ManagedSlice(this.context, type, variable, this.#bytesOf(variable).extentAs(type));
  }

  /** The scratch memory allocated so far. */
  get scratch(): readonly DeviceSlice<'u8'>[] {
    return [...this.#scratch];
  }

  /** Allocates zeroed device memory that is freed when the module unloads. */
  allocScratch(bytes: Size): DeviceSlice<'u8'> {
    const { state } = this.context;
    const size = toSize(bytes, 'The size of scratch memory');
    this.lifetime.assertAlive();
    state.assertCanCreate('allocate memory');
    const pointer = size === 0 ? 0 : allocatePlain(state, size);
    if (pointer) this.#scratchPointers.push(pointer);
    const scratch = this.#bytesOf(this.#own({ kind: 'device', pointer, bytes: size }));
    scratch.zeroFirst(undefined);
    this.#scratch.push(scratch);
    return scratch;
  }

  /** @internal */
  functionHandle(name: string): number {
    this.lifetime.assertAlive();
    const symbol = this.#image.symbol(toName(name, "A kernel's name"));
    const subject = `kernel ${show(name)}${this.#image.explainMissing(symbol)}`;
    return this.context.state.getFor(subject, 'cuModuleGetFunction', this.handle, symbol);
  }

  #variable(name: string): Allocation {
    this.lifetime.assertAlive();
    const known = this.#variables.get(name);
    if (known) return known;
    const { state } = this.context;
    const symbol = this.#image.symbol(toName(name, "A variable's name"));
    const subject = `variable ${show(name)}`;
    const size = new Output();
    let pointer = state.getFor(subject, 'cuModuleGetGlobal', size.memory, this.handle, symbol);
    const isManaged = CUpointer_attribute.CU_POINTER_ATTRIBUTE_IS_MANAGED;
    const kind = state.getInt('cuPointerGetAttribute', isManaged, pointer) ? 'managed' : 'device';
    if (kind === 'managed' && this.#library) {
      pointer = state.getFor(
        subject,
        'cuLibraryGetManaged',
        size.memory,
        this.#library.handle,
        symbol,
      );
    }
    const variable = this.#own({ kind, pointer, bytes: size.value });
    if (kind === 'managed') {
      new HostViews(variable, pointer);
      variable.sharers = this.#library?.moduleLifetimes;
    }
    this.#variables.set(name, variable);
    return variable;
  }

  #own(block: Block): Allocation {
    return new Allocation(this.context.state, block, undefined, this.lifetime);
  }

  #bytesOf(allocation: Allocation): DeviceSlice<'u8'> {
    const { pointer, bytes } = allocation;
    return new DeviceSlice(this.context, u8, allocation, { pointer, bytes, owner: this });
  }
}
