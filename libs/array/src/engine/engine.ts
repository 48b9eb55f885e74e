import {
  type Context,
  type DeviceSlice,
  DriverError,
  type Fence,
  type Kernel,
  type LaunchOptions,
  type Module,
  type ModuleImage,
  type Stream,
} from '@warpline/cuda-core';
import { type DType, DTYPES } from '../dtype';
import { Collector } from './collector';
import { type Doubt, IndexChecks } from './index-checks';
import { Storage } from './storage';

type Modules = Map<ModuleImage, { module: Module; kernels: Map<string, Kernel> }>;

/** Streams come and go, and share their context's code. */
const modulesOf = new WeakMap<Context, Modules>();

/** A program may run this far ahead of the device, and at most twice as far. */
const MAX_AHEAD = 4096;

/** The memory, kernels and launches of one stream's arrays. */
export class Engine {
  readonly context: Context;
  readonly checks: IndexChecks;
  readonly collector: Collector;
  readonly stats = { bytes: 0, modules: 0, launches: 0 };
  /** While a function is tried out or captured: the serial number of the last node made before it. */
  lastUncaptured: number | undefined;
  readonly #modules: Modules;
  #queued = 0;
  #behind: { fence: Fence; doubt: Doubt | undefined } | undefined;

  constructor(readonly stream: Stream) {
    this.context = stream.context;
    this.#modules = modulesOf.get(this.context) ?? new Map();
    modulesOf.set(this.context, this.#modules);
    this.checks = new IndexChecks(stream);
    this.collector = new Collector(this.stats, this.context.device.totalMemory / 16);
  }

  allocate(dtype: DType, length: number): Storage {
    const attempt = () => this.context.alloc(DTYPES[dtype].type, length, { stream: this.stream });
    this.collector.beforeAllocating();
    try {
      return new Storage(attempt(), this.stats);
    } catch (error) {
      if (!(error instanceof DriverError) || error.code !== 'OUT_OF_MEMORY') throw error;
      this.collector.sweep();
      return new Storage(attempt(), this.stats);
    }
  }

  load(image: ModuleImage): Module {
    const module = this.context.loadModule(image);
    this.stats.modules++;
    return module;
  }

  /** Queues a kernel of a generated module, which is loaded when it is first needed. */
  launch(
    image: ModuleImage,
    name: string,
    { grid, block, sharedBytes }: LaunchOptions,
    ...args: unknown[]
  ): void {
    const loaded = this.#modules.get(image) ?? { module: this.load(image), kernels: new Map() };
    const kernel: Kernel = loaded.kernels.get(name) ?? loaded.module.kernel(name);
    this.#modules.set(image, loaded);
    loaded.kernels.set(name, kernel);
    kernel.launch({ grid, block, sharedBytes, stream: this.stream }, ...args);
    this.launched();
  }

  /** Counts launches. A loop that never waits is held back here, or its queue would grow for ever. */
  launched(count = 1): void {
    this.stats.launches += count;
    if (this.checks.graph || ++this.#queued < MAX_AHEAD) return;
    this.#queued = 0;
    if (this.#behind?.fence.done === false) this.checks.settleSync();
    this.checks.settle(this.#behind?.doubt);
    this.#behind = { fence: this.stream.fence(), doubt: this.checks.latest };
  }

  /** Copies memory of a storage to the host, unless a bad index went into it. */
  async download(storage: Storage, memory: DeviceSlice) {
    const { doubt } = storage;
    storage.references++;
    try {
      const values = await memory.download({ stream: this.stream });
      if (doubt?.settled === false && memory.length === 0) await this.stream.synchronize();
      this.checks.settle(doubt);
      doubt?.throwIfBad();
      return values;
    } finally {
      storage.release();
    }
  }
}
