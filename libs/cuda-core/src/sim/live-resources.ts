import type { Machine } from './machine';
import type { Allocation } from './memory/allocation';

/** What is alive in a simulated machine. All are zero when nothing has leaked. */
export interface LiveResources {
  /** Retains of primary contexts, including the one that each green context holds. */
  readonly primaryRetains: number;
  /** Contexts made by `cuCtxCreate`. */
  readonly contexts: number;
  /** Green contexts. */
  readonly greenContexts: number;
  /** Streams. */
  readonly streams: number;
  /** Events. */
  readonly events: number;
  /** Modules, apart from those of libraries. */
  readonly modules: number;
  /** Libraries. */
  readonly libraries: number;
  /** Graphs, and captures that have not ended. */
  readonly graphs: number;
  /** Executable graphs. */
  readonly graphExecs: number;
  /** Memory pools, apart from each device's default. */
  readonly pools: number;
  /** cuBLAS handles. */
  readonly blasHandles: number;
  /** Allocations of every kind, registered and reserved ranges, and handles of physical memory. */
  readonly allocations: number;
  /** Bytes of device memory in use, including what pools are holding on to. */
  readonly deviceBytes: number;
  /** Bytes of pinned host memory. */
  readonly pinnedBytes: number;
  /** Bytes of registered host memory. */
  readonly registeredBytes: number;
  /** Bytes of managed memory. */
  readonly managedBytes: number;
}

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

export function liveResources(machine: Machine): LiveResources {
  const allocations = machine.memory.unreleased().filter(({ role, spare }) => !role && !spare);
  const bytesOf = (wanted: Allocation['kind']) =>
    sum(allocations.filter(({ kind }) => kind === wanted).map(({ bytes }) => bytes));
  return {
    primaryRetains: sum(machine.devices.map(({ primaryRetains }) => primaryRetains)),
    contexts: machine.contexts.all().filter(({ kind }) => kind === 'own').length,
    greenContexts: machine.greenContexts.size,
    streams: machine.streams.size,
    events: machine.events.size,
    modules: machine.modules.all().filter(({ library }) => !library).length,
    libraries: machine.libraries.size,
    graphs: machine.graphs.size + machine.captures.size,
    graphExecs: machine.graphExecs.size,
    pools: machine.pools.size,
    blasHandles: machine.blasHandles.size,
    allocations: allocations.length + machine.physical.size,
    deviceBytes: sum(machine.devices.map(({ usedBytes }) => usedBytes)),
    pinnedBytes: bytesOf('pinned'),
    registeredBytes: bytesOf('registered'),
    managedBytes: bytesOf('managed'),
  };
}
