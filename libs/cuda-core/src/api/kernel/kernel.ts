import type { ContextState } from '../../engine/context/context-state';
import { ArgumentError, UnsupportedError } from '../../base/errors';
import { allocationOf, type DeviceSlice } from '../memory/device-slice';
import type { Module } from '../module/module';
import { invalid, checkOptions } from '../../base/checks';
import { singleStep } from '../../engine/queue/operation';
import type { OnStream } from '../stream/stream';
import type { Timeline } from '../../engine/queue/timeline';
import { ownTimeline } from '../stream/timeline-choice';
import type { ArgumentOf, ParameterType } from '../types/parameter-type';
import { type KernelAttributes, KernelLimits } from './kernel-limits';
import { LaunchBlock } from './launch-block';
import { type Dim3, Extent3 } from './launch-shape';

/** The shape of one block. */
export interface BlockShape {
  /** Its threads. */
  block: Dim3;
  /** Its dynamic shared memory. Beyond 48 KiB the kernel is opted in for you. */
  sharedBytes?: number;
}

/** How and where to run a kernel. */
export interface LaunchOptions extends BlockShape, OnStream {
  /** How many blocks to run. With none, nothing is launched. */
  grid: Dim3;
  /** Keep every block resident at once, so that the kernel can synchronise the whole grid. */
  cooperative?: boolean;
  /** Blocks in a cluster, which must divide the grid. Needs compute capability 9.0. */
  cluster?: Dim3;
  /**
   * Programmatic dependent launch: the kernel may start before the previous kernel of its stream has
   * ended. It must run `griddepcontrol.wait` before it touches memory that earlier work uses. Below
   * compute capability 9.0 this is an ordinary launch.
   */
  programmatic?: boolean;
  /** Memory that the kernel reaches through stored addresses, to be checked and kept alive too. */
  uses?: readonly DeviceSlice[];
}

/** A block size that keeps a device as busy as a kernel can. */
export interface SuggestedBlock {
  /** Threads in a block. */
  readonly block: number;
  /** The fewest blocks of that size that fill the device. */
  readonly minGrid: number;
}

/** The arguments that a signature calls for. */
export type ArgumentsOf<Signature extends readonly ParameterType[]> = {
  -readonly [I in keyof Signature]: ArgumentOf<Signature[I]>;
};

function useAll(uses: readonly DeviceSlice[], timeline: Timeline): void {
  if (!Array.isArray(uses)) throw invalid('uses', 'an array of device memory', uses);
  for (const memory of uses) allocationOf(memory, 'Each of uses').use(timeline);
}

/** A kernel bound to a signature. It lives as long as its module. */
export class Kernel<Signature extends readonly ParameterType[] = readonly ParameterType[]> {
  /** The module that it is in. */
  readonly module: Module;
  /** The name that it was asked for by. */
  readonly name: string;
  /** The `CUfunction`. */
  readonly handle: number;
  readonly #context: ContextState;
  readonly #signature: readonly ParameterType[];
  readonly #limits: KernelLimits;
  readonly #grid: Extent3;
  readonly #block: Extent3;
  readonly #overlaps: boolean;
  readonly #next: LaunchBlock;
  /** For launches that waited on the host, which may be sent while another is being packed. */
  readonly #later: LaunchBlock;

  /** @internal */
  constructor(
    module: Module,
    name: string,
    handle: number,
    signature: Signature,
    checked: boolean,
  ) {
    const { context } = module;
    this.module = module;
    this.name = name;
    this.handle = handle;
    this.#context = context.state;
    this.#signature = [...signature];
    this.#limits = new KernelLimits(context, name, handle);
    this.#grid = new Extent3(`The grid of kernel ${name}`, context.device.limits.grid, 0);
    this.#block = new Extent3(`The block of kernel ${name}`, context.device.limits.block);
    this.#overlaps = context.device.computeCapability.major >= 9;
    this.#next = new LaunchBlock(signature, checked);
    this.#later = new LaunchBlock(signature, checked);
  }

  /** What it uses and allows. */
  get attributes(): KernelAttributes {
    this.module.lifetime.assertAlive();
    return this.#limits.read();
  }

  /**
   * Checks the arguments and queues the kernel. Returns at once; a fault in the kernel shows in a
   * later wait. The arguments' memory stays allocated until the kernel has ended.
   *
   * @example
   * ```ts
   * saxpy.launch({ grid: Math.ceil(n / 256), block: 256 }, 2, x, y, n);
   * ```
   */
  launch(options: LaunchOptions, ...args: ArgumentsOf<Signature>): void {
    // Hot path: plain loops, and no allocation unless the launch has to wait on the host.
    if (typeof options !== 'object' || !options)
      throw invalid('A launch', 'given options', options);
    const { stream, sharedBytes = 0, uses } = options;
    const context = this.#context;
    const timeline = ownTimeline(context, stream, 'kernel');
    this.module.lifetime.use(timeline);
    const grid = this.#grid.set(options.grid);
    const block = this.#block.set(options.block);
    this.#limits.admit(block.volume, sharedBytes);
    const { issued } = timeline;
    this.#pack(args, uses, timeline);
    // New memory that moved has taken the number under which the earlier uses were noted.
    if (timeline.issued !== issued) {
      this.module.lifetime.use(timeline);
      this.#pack(args, uses, timeline);
    }
    if (grid.volume === 0) return timeline.refuse();

    const next = this.#next;
    next.setShape(grid, block, sharedBytes, timeline.handle);
    if (options.programmatic && this.#overlaps) next.setProgrammatic();
    if (options.cooperative || options.cluster !== undefined) {
      if (options.cooperative) next.setCooperative();
      if (options.cluster !== undefined) next.setCluster(this.#cluster(options.cluster));
      return timeline.submit(this.#saved());
    }
    if (!timeline.begin()) return timeline.enqueue(singleStep(this.#saved()));
    // A launch on a created stream needs no current context.
    this.#check(context.driver.cuLaunchKernelEx(next.config, this.handle, next.table, null));
  }

  /** Refuses a block that the kernel cannot run, and opts it in to the shared memory. Launches do too. */
  prepare(shape: BlockShape): void {
    if (typeof shape !== 'object' || !shape) throw invalid('A shape', 'an object', shape);
    const { block, sharedBytes = 0 } = shape;
    this.module.lifetime.assertAlive();
    this.#limits.admit(this.#block.set(block).volume, sharedBytes);
  }

  /** How many blocks of this shape fit on one SM at once. */
  occupancy(shape: BlockShape): number {
    this.prepare(shape);
    const call = 'cuOccupancyMaxActiveBlocksPerMultiprocessor';
    return this.#context.getInt(call, this.handle, this.#block.volume, shape.sharedBytes ?? 0);
  }

  /** The block size that gives the highest occupancy. */
  suggestBlockSize(options?: Omit<BlockShape, 'block'>): SuggestedBlock {
    const { sharedBytes = 0 } = checkOptions(options);
    this.prepare({ block: 1, sharedBytes });
    const block = new Int32Array(1);
    const call = 'cuOccupancyMaxPotentialBlockSize';
    const minGrid = this.#context.getInt(call, block, this.handle, null, sharedBytes, 0);
    return { block: block[0], minGrid };
  }

  #pack(args: readonly unknown[], uses: LaunchOptions['uses'], timeline: Timeline): void {
    const signature = this.#signature;
    if (args.length !== signature.length) {
      const message = `Kernel ${this.name} takes ${signature.length} arguments, not ${args.length}`;
      throw new ArgumentError('INVALID_ARGUMENT', message, args.length, signature.length);
    }
    const { values, offsets } = this.#next;
    try {
      for (let i = 0; i < signature.length; i++) {
        const expected = signature[i].write(values, offsets[i], args[i], timeline);
        if (expected !== undefined) {
          throw invalid(`Argument ${i + 1} of kernel ${this.name}`, expected, args[i]);
        }
      }
      if (uses !== undefined) useAll(uses, timeline);
    } catch (error) {
      timeline.refuse();
      throw error;
    }
  }

  /** The launch that has just been packed, to be sent at any time. */
  #saved(): () => void {
    const saved = this.#next.save();
    const recallCaller = this.#context.driver.rememberCaller?.();
    return () => {
      recallCaller?.();
      const { config, table } = this.#later.restore(saved);
      this.#check(this.#context.attempt('cuLaunchKernelEx', config, this.handle, table, null));
    };
  }

  #cluster(value: Dim3): Extent3 {
    const { device } = this.module.context;
    if (!device.attribute('CLUSTER_LAUNCH')) {
      throw new UnsupportedError('clusters', `Device ${device.ordinal} cannot launch clusters`);
    }
    const what = `The cluster of kernel ${this.name}`;
    const cluster = new Extent3(what, device.limits.grid).set(value);
    const { x, y, z } = this.#grid;
    if (x % cluster.x === 0 && y % cluster.y === 0 && z % cluster.z === 0) return cluster;
    throw invalid(what, `a divisor of the grid, [${x}, ${y}, ${z}]`, value);
  }

  #check(result: number): void {
    if (result !== 0)
      this.#context.check(result, 'cuLaunchKernelEx', { subject: `kernel ${this.name}` });
  }
}
