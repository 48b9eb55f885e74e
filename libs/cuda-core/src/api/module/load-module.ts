import type { Context } from '../context';
import { Output } from '../../engine/caller';
import { invalid } from '../../base/checks';
import { type KnownImage, PreparedImage } from './image';
import type { KernelDescriptions } from '../../nvrtc';
import { withRoom } from '../memory/allocate';
import { JitOptions } from './jit-options';
import { Module } from './module';

/** Options of {@link Context.loadModule}. */
export interface LoadModuleOptions {
  /** Kernels that must be there. If one is missing, the load fails and leaves no module. */
  entries?: readonly string[];
  /** The most registers that a thread may use, when PTX is compiled. See {@link registerCap}. */
  maxRegisters?: number;
}

/** @internal */
export function loadModule<Kernels extends KernelDescriptions>(
  context: Context,
  image: KnownImage,
  { entries = [], maxRegisters }: LoadModuleOptions = {},
): Module<Kernels> {
  const { state } = context;
  state.assertCanCreate('load a module');
  if (!Array.isArray(entries)) throw invalid('entries', 'an array of names', entries);
  const prepared = new PreparedImage(image);
  const jit = new JitOptions(maxRegisters);
  const { keys, values } = jit;
  const out = new Output();
  withRoom(state, () => {
    const result = state.attempt(
      'cuModuleLoadDataEx',
      out.memory,
      prepared.code,
      keys.length,
      keys,
      values,
    );
    state.check(result, 'cuModuleLoadDataEx', { log: jit.log });
  });

  const handle = out.value;
  const module = new Module<Kernels>(context, handle, prepared, {
    unload: () => state.undo('cuModuleUnload', handle),
  });
  try {
    for (const entry of entries) module.functionHandle(entry);
    return module;
  } catch (error) {
    module.dispose();
    throw error;
  }
}
