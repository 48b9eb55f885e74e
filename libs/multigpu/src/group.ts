import {
  checkOptions,
  type CompileOptions,
  type Context,
  type Cuda,
  type DeviceSlice,
  invalidArgument,
  type KernelDescriptions,
  type Library,
  type ManagedArray,
  type ManagedOptions,
  type ModuleImage,
  type Owned,
  type PinnedArray,
  type PinnedOptions,
  type ScalarName,
  type ScalarType,
  type Size,
  StateError,
} from '@warpline/cuda-core';
import { broadcastLegs, gatherLegs, scatterLegs } from './copy/collectives';
import { Courier } from './copy/courier';
import type { CopyOptions, CopyResult, FanOutOptions, GatherOptions } from './copy/options';
import { GroupModule } from './group-module';
import { Members } from './members';
import { type Link, Topology } from './topology/topology';

/**
 * Contexts that were opened together by {@link openGroup}, and are disposed together with all that
 * they own. A member is an ordinary context, known by its place in {@link Group.contexts}.
 */
export class Group implements Owned {
  /** The members. */
  readonly contexts: readonly Context[];
  readonly #cuda: Cuda;
  readonly #members: Members;
  readonly #topology: Topology;
  readonly #courier: Courier;
  /** Libraries belong to no context, so the group has to see to them. */
  #libraries: Library[] = [];
  #disposed = false;

  /** @internal */
  constructor(cuda: Cuda, contexts: Context[]) {
    this.#cuda = cuda;
    this.#members = new Members(contexts);
    this.contexts = this.#members.contexts;
    this.#topology = new Topology(this.#members);
    this.#courier = new Courier(this.#members, this.#topology);
  }

  /** The peer matrix: `topology[a][b]` says how copies go between two members, either way. */
  get topology(): readonly (readonly Link[])[] {
    return this.#topology.links;
  }

  /**
   * Turns on peer access where it is offered, and tries each pair with random bytes. The group did
   * this as it opened, unless told not to. It uses streams of its own, and waits for no other work.
   */
  async probe(): Promise<void> {
    this.#assertAlive();
    await this.#topology.probe();
  }

  /**
   * Calls `work` for every member without waiting in between, and gives the results in order.
   *
   * @throws {@link GroupError} naming each member that failed, once all have settled.
   */
  async run<T>(work: (context: Context, member: number) => T | PromiseLike<T>): Promise<T[]> {
    this.#assertAlive();
    if (typeof work !== 'function') throw invalidArgument('The work', 'a function', work);
    return this.#members.settle(this.contexts.map(async (context, i) => work(context, i)));
  }

  /**
   * Resolves once the work queued so far in every member has ended.
   *
   * @throws {@link GroupError} naming each member that failed, once all have settled.
   */
  async synchronize(): Promise<void> {
    await this.run((context) => context.synchronize());
  }

  /** Makes later work on each member's stream wait for all that is queued on the others'. */
  barrier(): void {
    this.#assertAlive();
    const [hub, ...spokes] = this.contexts.map(({ stream }) => stream);
    for (const spoke of spokes) hub.wait(spoke);
    const allArrived = hub.fence();
    for (const spoke of spokes) spoke.wait(allArrived);
  }

  /** Loads PTX, a cubin, a fatbin or a compilation into every member. */
  loadModule<Kernels extends KernelDescriptions>(
    image: ModuleImage<Kernels>,
  ): GroupModule<Kernels> {
    this.#assertAlive();
    return this.#adopt(this.#cuda.loadLibrary(image));
  }

  /** Compiles CUDA C++ once with NVRTC, for every member's device, and loads it into them all. */
  async compile(source: string, options?: CompileOptions): Promise<GroupModule> {
    this.#assertAlive();
    const devices = this.contexts.map(({ device }) => device);
    return this.#adopt(
      await this.#cuda.compileLibrary(source, { ...checkOptions(options), devices }),
    );
  }

  /** Allocates uninitialised managed memory that the host and every member can use. */
  allocManaged<T extends ScalarName>(
    type: ScalarType<T>,
    length: Size,
    options?: ManagedOptions,
  ): ManagedArray<T> {
    this.#assertAlive();
    return this.contexts[this.#members.managedOwner()].allocManaged(type, length, options);
  }

  /** Allocates uninitialised page-locked host memory that every member can use. */
  allocPinned<T extends ScalarName>(
    type: ScalarType<T>,
    length: Size,
    options?: PinnedOptions,
  ): PinnedArray<T> {
    this.#assertAlive();
    return this.contexts[0].allocPinned(type, length, options);
  }

  /**
   * Copies between memory of any two members. Awaited or not, it comes after the work queued at both
   * ends and before their later work. It resolves when the bytes have arrived.
   */
  async copy<T extends ScalarName>(
    from: DeviceSlice<T>,
    to: DeviceSlice<NoInfer<T>>,
    options: CopyOptions = {},
  ): Promise<CopyResult> {
    this.#assertAlive();
    const { stream, sourceStream, signal } = checkOptions(options);
    return this.#courier.send([{ from, to, stream, sourceStream }], signal)[0];
  }

  /** Copies all of `from` to each of `to`, which may include `from` itself. */
  async broadcast<T extends ScalarName>(
    from: DeviceSlice<T>,
    to: readonly DeviceSlice<NoInfer<T>>[],
    options: FanOutOptions = {},
  ): Promise<CopyResult[]> {
    this.#assertAlive();
    return this.#courier.sendAll(broadcastLegs(from, to, options), 'to', options.signal);
  }

  /** Copies consecutive parts of `from` to each of `to`, whose lengths must add up to its own. */
  async scatter<T extends ScalarName>(
    from: DeviceSlice<T>,
    to: readonly DeviceSlice<NoInfer<T>>[],
    options: FanOutOptions = {},
  ): Promise<CopyResult[]> {
    this.#assertAlive();
    return this.#courier.sendAll(scatterLegs(from, to, options), 'to', options.signal);
  }

  /** Copies each of `from` to consecutive parts of `to`. Their lengths must add up to its own. */
  async gather<T extends ScalarName>(
    from: readonly DeviceSlice<NoInfer<T>>[],
    to: DeviceSlice<T>,
    options: GatherOptions = {},
  ): Promise<CopyResult[]> {
    this.#assertAlive();
    return this.#courier.sendAll(gatherLegs(from, to, options), 'from', options.signal);
  }

  /** Whether it has been disposed. */
  get disposed(): boolean {
    return this.#disposed;
  }

  /** Invalidates the group, its contexts and its modules at once, and frees them when that is safe. */
  dispose(): void {
    this.#disposed = true;
    for (const resource of this.#resources) resource.dispose();
  }

  /** The same as `dispose`. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Disposes it, and resolves once it has been freed. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.dispose();
    await Promise.all(this.#resources.map((resource) => resource[Symbol.asyncDispose]()));
  }

  #adopt<Kernels extends KernelDescriptions>(library: Library<Kernels>): GroupModule<Kernels> {
    const module = new GroupModule(library, this.#members);
    this.#libraries = [...this.#libraries.filter(({ disposed }) => !disposed), library];
    return module;
  }

  get #resources(): Owned[] {
    return [...this.#libraries, ...this.contexts];
  }

  #assertAlive(): void {
    if (this.#disposed) throw new StateError('DISPOSED', 'The group has been disposed');
  }
}
