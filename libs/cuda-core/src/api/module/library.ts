import { Context } from '../context';
import { Output } from '../../engine/caller';
import { invalid } from '../../base/checks';
import { Lifetime } from '../../engine/lifetime';
import { Resource } from '../resource';
import type { Runtime } from '../../engine/runtime';
import { type KnownImage, PreparedImage } from './image';
import type { KernelDescriptions } from '../../nvrtc';
import { JitOptions } from './jit-options';
import { Module } from './module';

/**
 * Device code that is loaded once for all contexts. Each gets a module of its own from it, with its
 * own `__device__` variables, but every `__managed__` variable exists once.
 */
export class Library<Kernels extends KernelDescriptions = KernelDescriptions> extends Resource {
  /** The `CUlibrary`. */
  readonly handle: number;
  readonly #image: PreparedImage;
  readonly #jit: JitOptions;
  readonly #modules = new WeakMap<Context, Module<Kernels>>();
  /** @internal */
  readonly moduleLifetimes: Set<Lifetime>;

  /** @internal */
  constructor(runtime: Runtime, image: KnownImage) {
    runtime.assertNotCapturing('load a library');
    const prepared = new PreparedImage(image);
    const jit = new JitOptions();
    const moduleLifetimes = new Set<Lifetime>();
    const { handle, lifetime } = load(runtime, prepared, jit, moduleLifetimes);
    super(lifetime);
    this.handle = handle;
    this.#image = prepared;
    this.#jit = jit;
    this.moduleLifetimes = moduleLifetimes;
  }

  /** The library's module in a context. It is disposed with the library, or with the context. */
  module(context: Context): Module<Kernels> {
    this.lifetime.assertAlive();
    if (!(context instanceof Context) || context.state.runtime !== this.lifetime.runtime) {
      throw invalid('The context', "one of the library's driver", context);
    }
    const known = this.#modules.get(context);
    if (known && !known.disposed) return known;

    const { state } = context;
    state.assertCanCreate('load a module');
    const out = new Output();
    const result = state.attempt('cuLibraryGetModule', out.memory, this.handle);
    state.check(result, 'cuLibraryGetModule', { log: this.#jit.log });
    const unload = this.lifetime.letGo.bind(this.lifetime);
    const module = new Module<Kernels>(context, out.value, this.#image, { unload, library: this });
    this.lifetime.hold();
    this.#modules.set(context, module);
    for (const old of this.moduleLifetimes) if (old.released) this.moduleLifetimes.delete(old);
    this.moduleLifetimes.add(module.lifetime);
    return module;
  }
}

function load(runtime: Runtime, image: PreparedImage, jit: JitOptions, modules: Set<Lifetime>) {
  const out = new Output();
  const { keys, values } = jit;
  const result = runtime.attempt(
    'cuLibraryLoadData',
    ...([out.memory, image.code, keys, values, keys.length] as const),
    ...([null, null, 0] as const),
  );
  runtime.check(result, 'cuLibraryLoadData', { log: jit.log });
  const handle = out.value;
  const lifetime = new Lifetime(runtime, 'library', undefined, {
    invalidate: () => modules.forEach((module) => module.dispose()),
    needs: () => [...modules].flatMap((module) => [...module.family()]),
    // The driver compiles for each new context, and may write to the log until it is unloaded.
    release: () => jit && runtime.undo('cuLibraryUnload', handle),
    blocksOn: runtime,
  });
  return { handle, lifetime };
}
