import { readFile as readWholeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import type { Device } from './device';
import { CUlimit } from '../driver/generated/enums';
import {
  allocateDevice,
  allocateManaged,
  allocatePinned,
  type ManagedOptions,
  type PinnedOptions,
  prepare,
  registerHost,
  reserve,
  wrapAddress,
  type WrapOptions,
} from './memory/allocate';
import { allocationOf, DeviceArray, type DeviceSlice } from './memory/device-slice';
import { ManagedArray, PinnedArray } from './memory/host-slice';
import { canPinPages, pinPages } from './memory/pinned-pages';
import { openShared, type SharedHandle } from './memory/shared-memory';
import { PhysicalMemory, VirtualArray } from './memory/virtual-memory';
import { imageFor, type ModuleImage } from './module/image';
import { link } from './module/link';
import { type LoadModuleOptions, loadModule } from './module/load-module';
import type { Module } from './module/module';
import type { CompileOptions, KernelDescriptions, Source } from '../nvrtc';
import { commonTarget, compileFor } from './module/compile-for';
import { giveBackIdleMemory } from '../engine/memory/allocator';
import { Output } from '../engine/caller';
import { choose, invalid, type Size, toName, checkOptions, toSize } from '../base/checks';
import { printAs } from '../base/printable';
import { Resource } from './resource';
import { createStream, wrapStream } from './stream/create-stream';
import { CudaEvent } from './stream/event';
import { type OnStream, Stream, type StreamOptions } from './stream/stream';
import { type FileRange, readFile, type ReadOptions, type ReadResult } from './memory/read-file';
import type { TransferOptions } from './memory/transfer-options';
import {
  type HostArrayFor,
  type ScalarName,
  type ScalarNameOf,
  type ScalarType,
  scalarTypeOf,
} from './types/scalar';
import type { ContextKind, ContextState } from '../engine/context/context-state';

/** A setting of a context: each thread's stack, the heap of `malloc`, or the buffer of `printf`. */
export type ContextLimit = 'stackBytes' | 'heapBytes' | 'printfBytes';

const LIMITS: Record<ContextLimit, number> = {
  stackBytes: CUlimit.CU_LIMIT_STACK_SIZE,
  heapBytes: CUlimit.CU_LIMIT_MALLOC_HEAP_SIZE,
  printfBytes: CUlimit.CU_LIMIT_PRINTF_FIFO_SIZE,
};

/** How much of a device's memory is free, counting every process. */
export interface MemoryInfo {
  /** Bytes that are free. */
  readonly free: number;
  /** Bytes in all. */
  readonly total: number;
}

/** The priorities that a stream may have. Lower numbers run first. */
export interface StreamPriorities {
  /** The most urgent, which is zero or negative. */
  readonly highest: number;
  /** The least urgent. */
  readonly lowest: number;
}

/** Options of {@link Context.upload}. */
export interface UploadOptions<T extends ScalarName> extends TransferOptions {
  /** The element type, where the array does not tell: `f16` for the bits in a `Uint16Array`. */
  type?: ScalarType<T>;
}

/**
 * The owner of memory, streams and modules on one device. It is never "current": its calls work
 * whatever other code has made current, and leave that as it was. Disposing it disposes all it owns.
 */
export class Context extends Resource {
  /** The device that it is on. */
  readonly device: Device;
  /** How it was made. */
  readonly kind: ContextKind;
  /** How many SMs its kernels may run on. */
  readonly sms: number;
  /** The `CUcontext`. */
  readonly handle: number;
  /** Where its work goes by default. It is non-blocking, and lives as long as the context. */
  readonly stream: Stream;
  /** @internal */
  readonly state: ContextState;

  /** @internal */
  constructor(device: Device, state: ContextState, sms: number) {
    super(state.lifetime);
    this.device = device;
    this.kind = state.kind;
    this.sms = sms;
    this.handle = state.handle;
    this.state = state;
    this.stream = new Stream(this, state.timeline);
  }

  /** The name that errors call it by, such as `primary context #1 on device 0`. */
  override toString(): string {
    return this.state.name;
  }

  /** Allocates uninitialised device memory. Disposed memory is reused in stream order. */
  alloc<T extends ScalarName>(
    type: ScalarType<T>,
    length: Size,
    options?: OnStream,
  ): DeviceArray<T> {
    const { stream } = checkOptions(options);
    return new DeviceArray(this, type, allocateDevice(this.state, type, length, stream));
  }

  /** As {@link Context.alloc}, filled with zeros before any stream uses it. */
  zeros<T extends ScalarName>(
    type: ScalarType<T>,
    length: Size,
    options?: OnStream,
  ): DeviceArray<T> {
    const array = this.alloc(type, length, options);
    try {
      array.zeroFirst(options?.stream);
      return array;
    } catch (error) {
      array.dispose();
      throw error;
    }
  }

  /** Allocates device memory with a copy of `source`, which must not change until this resolves. */
  async upload<A extends HostArrayFor<ScalarName>, T extends ScalarName = ScalarNameOf<A>>(
    source: A,
    options: UploadOptions<T> = {},
  ): Promise<DeviceArray<NoInfer<T>>> {
    const inferred = scalarTypeOf(source, 'The source') as ScalarType<T>;
    const { type = inferred, stream } = checkOptions(options);
    // Another context's stream may do the copy, but cannot order this one's allocations.
    const array = this.alloc(type, source.length, stream?.context === this ? { stream } : {});
    try {
      await array.upload(source as HostArrayFor<ScalarName> as HostArrayFor<T>, options);
      return array;
    } catch (error) {
      array.dispose();
      throw error;
    }
  }

  /** Allocates uninitialised page-locked host memory, which copies at full speed and kernels can use. */
  allocPinned<T extends ScalarName>(
    type: ScalarType<T>,
    length: Size,
    options?: PinnedOptions,
  ): PinnedArray<T> {
    return new PinnedArray(
      this,
      type,
      allocatePinned(this.state, type, length, checkOptions(options)),
    );
  }

  /**
   * As {@link Context.allocPinned}, for large arrays: it is many times as fast, and does most of its
   * work on other threads.
   *
   * @throws {@link LimitError} when the host has not that much memory available.
   */
  async allocPinnedAsync<T extends ScalarName>(
    type: ScalarType<T>,
    length: Size,
  ): Promise<PinnedArray<T>> {
    const bytes = prepare(this.state, type, length);
    if (bytes === 0 || !canPinPages(this.state)) return this.allocPinned(type, length);
    return new PinnedArray(this, type, await pinPages(this.state, bytes));
  }

  /** Page-locks an existing typed array until the result is disposed. Do not transfer its buffer. */
  register<A extends HostArrayFor<ScalarName>>(array: A): PinnedArray<ScalarNameOf<A>> {
    const type = scalarTypeOf(array, 'Memory to register') as ScalarType<ScalarNameOf<A>>;
    return new PinnedArray(this, type, registerHost(this.state, array));
  }

  /** Allocates uninitialised memory that the driver moves between the host and every device. */
  allocManaged<T extends ScalarName>(
    type: ScalarType<T>,
    length: Size,
    options?: ManagedOptions,
  ): ManagedArray<T> {
    return new ManagedArray(this, type, allocateManaged(this, type, length, checkOptions(options)));
  }

  /** Uses device memory that other code allocated. The address is not checked. */
  wrap<T extends ScalarName>(
    type: ScalarType<T>,
    address: Size,
    length: Size,
    options?: WrapOptions,
  ): DeviceArray<T> {
    return new DeviceArray(
      this,
      type,
      wrapAddress(this.state, type, address, length, checkOptions(options)),
    );
  }

  /** Reserves addresses for an array, with no memory behind them yet. */
  reserve<T extends ScalarName>(type: ScalarType<T>, length: Size): VirtualArray<T> {
    return new VirtualArray(this, type, reserve(this.state, type, length));
  }

  /** Allocates uninitialised memory for {@link VirtualArray.map}, rounded up to whole pages. */
  allocPhysical(bytes: Size): PhysicalMemory {
    return new PhysicalMemory(this, bytes);
  }

  /** Opens memory from {@link PhysicalMemory.export}, given its size. The descriptor stays yours. */
  importPhysical(fd: number, bytes: Size): PhysicalMemory {
    return new PhysicalMemory(this, bytes, toSize(fd, 'The descriptor', 2 ** 31 - 1));
  }

  /** Opens memory that another thread lent with {@link DeviceSlice.share}, on the same device. */
  openShared<T extends ScalarName>(type: ScalarType<T>, handle: SharedHandle): DeviceArray<T> {
    return new DeviceArray(this, type, openShared(this, type, handle));
  }

  /**
   * Reads ranges of open files into device memory: parallel reads into a small pinned ring, overlapped
   * with the copies. Pinned memory is read into directly. Give the ranges in file order.
   * After a failure their contents are undefined.
   */
  async readFile(ranges: readonly FileRange[], options: ReadOptions = {}): Promise<ReadResult> {
    return readFile(this.state, ranges, checkOptions(options));
  }

  /** The device's free and total memory, after its contexts have given back what they hold idle. */
  memoryInfo(): MemoryInfo {
    this.lifetime.assertAlive();
    const { state } = this;
    giveBackIdleMemory(state);
    const total = new Output();
    const free = state.get('cuMemGetInfo', total.memory);
    // An integrated GPU has the host's memory, and the driver counts the page cache as used.
    const available = state.device.attribute('INTEGRATED') ? state.driver.availableHostBytes() : 0;
    return { free: Math.min(total.value, Math.max(free, available)), total: total.value };
  }

  /** Whether this context's kernels and copies may use the memory. */
  canReach(memory: DeviceSlice): boolean {
    return allocationOf(memory, 'The memory').isReachableFrom(this.state);
  }

  /** Lets this context use all of another's device memory, for as long as both exist. */
  enablePeerAccess(peer: Context): void {
    if (!(peer instanceof Context)) throw invalid('The peer', 'a context', peer);
    this.state.assertCanCreate('enable peer access');
    peer.lifetime.assertAlive();
    this.state.space.enablePeerAccess(peer.state.space);
  }

  /** Refuses new work that uses another context's device memory. Queued work and graphs still run. */
  disablePeerAccess(peer: Context): void {
    if (!(peer instanceof Context)) throw invalid('The peer', 'a context', peer);
    this.lifetime.assertAlive();
    this.state.space.disablePeerAccess(peer.state.space);
  }

  /** Creates a non-blocking stream. */
  createStream(options?: StreamOptions): Stream {
    return createStream(this, checkOptions(options).priority);
  }

  /** Uses a `CUstream` that other code created in this context. It is never destroyed here. */
  wrapStream(handle: Size): Stream {
    return wrapStream(this, handle);
  }

  /** The priorities that its streams may have. */
  get streamPriorities(): StreamPriorities {
    this.lifetime.assertAlive();
    const highest = new Int32Array(1);
    return {
      lowest: this.state.getInt('cuCtxGetStreamPriorityRange', highest),
      highest: highest[0],
    };
  }

  /** Creates an event, for timing work or waiting for it. */
  createEvent(): CudaEvent {
    return new CudaEvent(this);
  }

  /** Loads device code. The driver may wait for running kernels, so load modules first. */
  loadModule<Kernels extends KernelDescriptions>(
    image: ModuleImage<Kernels>,
    options?: LoadModuleOptions,
  ): Module<Kernels> {
    return loadModule(this, imageFor(image, [this.device]), checkOptions(options));
  }

  /**
   * Links code that was compiled separately, with `relocatable`, and loads it. The driver compiles any PTX
   * on this thread, as it does in {@link Context.loadModule}.
   */
  link<Kernels extends KernelDescriptions>(
    images: readonly ModuleImage<Kernels>[],
    options?: LoadModuleOptions,
  ): Module<Kernels> {
    const settings = checkOptions(options);
    return loadModule(this, link(this, images, settings.maxRegisters), settings);
  }

  /** Compiles CUDA C++ for this device with NVRTC, off the event loop, and loads it. */
  async compile(source: Source, options?: CompileOptions): Promise<Module> {
    this.state.assertCanCreate('compile a module');
    const target = commonTarget([this.device]);
    return loadModule(this, await compileFor(target, source, checkOptions(options)));
  }

  /** As {@link Context.compile}, for a `.cu` file. Its quoted includes are looked for beside it. */
  async compileFile(path: string | URL, options?: CompileOptions): Promise<Module> {
    const fileName = path instanceof URL ? fileURLToPath(path) : toName(path, 'The path');
    return this.compile(await readWholeFile(fileName), { fileName, ...checkOptions(options) });
  }

  /** Reads a setting. */
  getLimit(limit: ContextLimit): number {
    this.lifetime.assertAlive();
    return this.state.get('cuCtxGetLimit', choose(LIMITS, limit, 'The limit'));
  }

  /**
   * Changes a setting once the device is idle, since the driver would block until then. Size the heap
   * and the `printf` buffer before any kernel uses them: the driver refuses to afterwards.
   */
  async setLimit(limit: ContextLimit, bytes: Size): Promise<void> {
    const id = choose(LIMITS, limit, 'The limit');
    const value = toSize(bytes, limit);
    const { state } = this;
    state.assertCanCreate('change a limit');
    let result = 0;
    // The reaper is what makes a call at the moment when it would not block.
    const release = () => (result = state.attempt('cuCtxSetLimit', id, value));
    await state.own('change of a limit', { release, blocksOn: state.device }).disposeAndWait();
    this.lifetime.assertAlive();
    state.check(result, 'cuCtxSetLimit', { subject: `${limit} of ${value}` });
  }

  /** Resolves once the work queued so far on all its streams has ended. */
  async synchronize(): Promise<void> {
    this.state.assertCanCreate('wait for a context');
    const others = this.state.otherTimelines().map((timeline) => timeline.wait(timeline.issued));
    for (const outcome of await Promise.allSettled([this.stream.synchronize(), ...others])) {
      if (outcome.status === 'rejected') throw outcome.reason;
    }
  }

  /** Blocks the thread until the work queued so far on all its streams has ended. */
  synchronizeSync(): void {
    this.state.assertCanCreate('wait for a context');
    for (const timeline of this.state.otherTimelines()) timeline.waitSync(timeline.issued);
    this.stream.synchronizeSync();
  }

  /**
   * Runs `work` with this context current, for raw driver calls and other CUDA libraries. It is
   * current only until `work` returns, so not after an `await`. To keep order, it blocks until
   * the driver has all the work of the streams whose `handle` has been read. {@link Stream.submit}
   * never blocks.
   */
  whileCurrent<T>(work: () => T): T {
    this.lifetime.assertAlive();
    if (typeof work !== 'function') throw invalid('The work', 'a function', work);
    const { device, runtime, space } = this.state;
    for (const timeline of device.busy) {
      if (timeline.context.space === space) timeline.flushForRawCalls();
    }
    runtime.rawCalls++;
    try {
      return this.state.whileCurrent(work);
    } finally {
      runtime.rawCalls--;
    }
  }
}

printAs(Context, ({ state, sms, disposed }) => ({ name: state.name, sms, disposed }));
