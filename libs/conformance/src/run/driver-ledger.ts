import type { Driver, DriverFunctionName } from '@warpline/cuda-core/driver';

type Calls = readonly DriverFunctionName[];

/** For each kind of resource, the calls that make one and the calls that end one. */
const KINDS: Record<string, readonly [create: Calls, destroy: Calls]> = {
  'primary context': [['cuDevicePrimaryCtxRetain'], ['cuDevicePrimaryCtxRelease']],
  context: [['cuCtxCreate', 'cuCtxCreate_v4'], ['cuCtxDestroy']],
  'green context': [['cuGreenCtxCreate'], ['cuGreenCtxDestroy']],
  'device allocation': [
    [
      'cuMemAlloc',
      'cuMemAllocPitch',
      'cuMemAllocManaged',
      'cuMemAllocAsync',
      'cuMemAllocFromPoolAsync',
    ],
    ['cuMemFree', 'cuMemFreeAsync'],
  ],
  'pinned allocation': [['cuMemHostAlloc', 'cuMemAllocHost'], ['cuMemFreeHost']],
  'registered range': [['cuMemHostRegister'], ['cuMemHostUnregister']],
  'memory pool': [['cuMemPoolCreate'], ['cuMemPoolDestroy']],
  stream: [
    ['cuStreamCreate', 'cuStreamCreateWithPriority', 'cuGreenCtxStreamCreate'],
    ['cuStreamDestroy'],
  ],
  event: [['cuEventCreate'], ['cuEventDestroy']],
  module: [
    ['cuModuleLoad', 'cuModuleLoadData', 'cuModuleLoadDataEx', 'cuModuleLoadFatBinary'],
    ['cuModuleUnload'],
  ],
  library: [['cuLibraryLoadData', 'cuLibraryLoadFromFile'], ['cuLibraryUnload']],
  graph: [['cuGraphCreate', 'cuGraphClone', 'cuStreamEndCapture'], ['cuGraphDestroy']],
  'executable graph': [
    ['cuGraphInstantiate', 'cuGraphInstantiateWithFlags', 'cuGraphInstantiateWithParams'],
    ['cuGraphExecDestroy'],
  ],
};

/** Counts what is made and ended through a driver, which shows leaks on hardware too. */
export class DriverLedger {
  /** The driver to use in place of the one given. */
  readonly driver: Driver;
  readonly #balance = new Map<string, number>();

  constructor(inner: Driver) {
    this.driver = Object.create(inner) as Driver;
    const count = (name: DriverFunctionName, kind: string, change: number) => {
      const value = (...args: unknown[]) => {
        const result = Reflect.apply(inner[name], inner, args) as number;
        if (result === 0) this.#balance.set(kind, (this.#balance.get(kind) ?? 0) + change);
        return result;
      };
      Object.defineProperty(this.driver, name, { value });
    };
    for (const [kind, [create, destroy]] of Object.entries(KINDS)) {
      for (const name of create) count(name, kind, 1);
      for (const name of destroy) count(name, kind, -1);
    }
  }

  /** Starts counting from zero. */
  reset(): void {
    this.#balance.clear();
  }

  /** The kinds of which more have been made than ended, and by how many. */
  outstanding(): [kind: string, count: number][] {
    return [...this.#balance].filter(([, count]) => count > 0);
  }
}
