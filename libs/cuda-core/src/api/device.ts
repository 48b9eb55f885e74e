import { Context } from './context';
import { ContextState } from '../engine/context/context-state';
import { CUdevice_attribute } from '../driver/generated/enums';
import type { Backend, Driver } from '../driver/seam';
import { invalid, checkOptions } from '../base/checks';
import { printAs } from '../base/printable';
import type { DeviceAttribute } from '../driver/device-attribute';
import type { DeviceState } from '../engine/context/device-state';
import { pageBytesOf } from '../engine/memory/reservation';
import { partitionSms } from '../engine/context/sm-partition';

/** The version of a GPU's architecture, such as 9.0 for an H100. */
export interface ComputeCapability {
  /** The part before the point. */
  readonly major: number;
  /** The part after it. */
  readonly minor: number;
}

/** What a device allows a launch. */
export interface DeviceLimits {
  /** Threads in a block. */
  readonly threadsPerBlock: number;
  /** Threads resident on one SM. */
  readonly threadsPerSm: number;
  /** Blocks resident on one SM. */
  readonly blocksPerSm: number;
  /** 32-bit registers for all the threads of a block. */
  readonly registersPerBlock: number;
  /** Bytes of shared memory in a block, with the opt-in that a launch makes for you. */
  readonly sharedBytesPerBlock: number;
  /** Bytes of shared memory on one SM. */
  readonly sharedBytesPerSm: number;
  /** The extent of a block in x, y and z. */
  readonly block: readonly [number, number, number];
  /** The extent of a grid in x, y and z. */
  readonly grid: readonly [number, number, number];
}

/** Options of {@link Device.partition}. */
export interface PartitionOptions {
  /** Take the next size that the device offers, rather than refuse one that it does not. */
  roundUp?: boolean;
}

/** Options of {@link Device.greenContext}. */
export interface GreenContextOptions extends PartitionOptions {
  /** How many SMs its kernels run on. */
  sms: number;
}

/** One GPU. It holds no resources: open a context to use it. */
export class Device {
  /** Its number among the devices that this process can see. */
  readonly ordinal: number;
  /** Whether it is real or simulated. */
  readonly backend: Backend;
  /** @internal */
  readonly state: DeviceState;
  #limits: DeviceLimits | undefined;

  /** @internal */
  constructor(state: DeviceState) {
    this.ordinal = state.ordinal;
    this.backend = state.driver.backend;
    this.state = state;
  }

  /** The `CUdevice`. */
  get handle(): number {
    return this.state.handle;
  }

  /** The product's name. */
  get name(): string {
    return this.#text('cuDeviceGetName');
  }

  /** Its PCI address, such as `0000:3b:00.0`. */
  get pciAddress(): string {
    return this.#text('cuDeviceGetPCIBusId');
  }

  /** Its UUID, as `nvidia-smi -L` prints it. */
  get uuid(): string {
    const bytes = Buffer.alloc(16);
    this.state.runtime.call('cuDeviceGetUuid', bytes, this.handle);
    // The driver shows a MIG instance only by its name, such as `NVIDIA A100-SXM4-40GB MIG 1g.5gb`.
    const prefix = / MIG \d/.test(this.name) ? 'MIG' : 'GPU';
    return bytes.toString('hex').replace(/(.{8})(.{4})(.{4})(.{4})/, `${prefix}-$1-$2-$3-$4-`);
  }

  /** Bytes of device memory. */
  get totalMemory(): number {
    return this.state.runtime.get('cuDeviceTotalMem', this.handle);
  }

  /** The size of a page of virtual memory, to which physical memory and mappings are aligned. */
  get pageBytes(): number {
    return pageBytesOf(this.state);
  }

  /** Whether all the work that this thread has queued on it has ended. Otherwise loading code may block. */
  get idle(): boolean {
    return this.state.isIdle();
  }

  /** The version of its architecture. */
  get computeCapability(): ComputeCapability {
    return {
      major: this.attribute('COMPUTE_CAPABILITY_MAJOR'),
      minor: this.attribute('COMPUTE_CAPABILITY_MINOR'),
    };
  }

  /** How many streaming multiprocessors it has. */
  get sms(): number {
    return this.attribute('MULTIPROCESSOR_COUNT');
  }

  /** What it allows a launch. */
  get limits(): DeviceLimits {
    const extents = (of: 'BLOCK' | 'GRID') =>
      [
        this.attribute(`MAX_${of}_DIM_X`),
        this.attribute(`MAX_${of}_DIM_Y`),
        this.attribute(`MAX_${of}_DIM_Z`),
      ] as const;
    return (this.#limits ??= Object.freeze({
      threadsPerBlock: this.attribute('MAX_THREADS_PER_BLOCK'),
      threadsPerSm: this.attribute('MAX_THREADS_PER_MULTIPROCESSOR'),
      blocksPerSm: this.attribute('MAX_BLOCKS_PER_MULTIPROCESSOR'),
      registersPerBlock: this.attribute('MAX_REGISTERS_PER_BLOCK'),
      sharedBytesPerBlock: this.attribute('MAX_SHARED_MEMORY_PER_BLOCK_OPTIN'),
      sharedBytesPerSm: this.attribute('MAX_SHARED_MEMORY_PER_MULTIPROCESSOR'),
      block: extents('BLOCK'),
      grid: extents('GRID'),
    }));
  }

  /** Any `CUdevice_attribute`, named without its prefix: `device.attribute('WARP_SIZE')`. */
  attribute(name: DeviceAttribute): number {
    if (!(`CU_DEVICE_ATTRIBUTE_${name}` in CUdevice_attribute)) {
      throw invalid('The attribute', 'a CUdevice_attribute without its prefix', name);
    }
    return this.state.attribute(name);
  }

  /** The raw, unchecked driver that it belongs to. */
  get driver(): Driver {
    return this.state.driver;
  }

  /** Whether the driver offers to map another device's memory for this one. */
  canAccessPeer(peer: Device): boolean {
    if (!(peer instanceof Device)) throw invalid('The peer', 'a device', peer);
    return this.state.canAccess(peer.state);
  }

  /** Makes {@link DeviceSlice.copyFromPeer} between the two go through the host by default. */
  markLinkBroken(peer: Device): void {
    if (!(peer instanceof Device)) throw invalid('The peer', 'a device', peer);
    this.state.brokenLinks.add(peer.state);
    peer.state.brokenLinks.add(this.state);
  }

  /**
   * Opens the device's primary context, which other CUDA libraries in the process use too. Each
   * call gives an owner of its own, whose disposal frees only what it made.
   */
  primaryContext(): Context {
    return this.#wholeContext('primary');
  }

  /** Creates a context with an address space of its own. */
  createContext(): Context {
    return this.#wholeContext('own');
  }

  /**
   * Creates a context whose kernels run on only some SMs. It shares the primary context's memory.
   * Two made by separate calls may overlap: for disjoint ones use {@link Device.partition}.
   */
  greenContext(options: GreenContextOptions): Context {
    return this.partition([options?.sms], options)[0];
  }

  /** Creates green contexts of the given SM counts that share no SM. All open, or none does. */
  partition(sms: readonly number[], options: PartitionOptions = {}): Context[] {
    const contexts: Context[] = [];
    try {
      for (const part of partitionSms(this.state, sms, checkOptions(options).roundUp ?? false)) {
        const state = ContextState.open(this.state, 'green', part.descriptor);
        contexts.push(new Context(this, state, part.sms));
      }
      return contexts;
    } catch (error) {
      contexts.forEach((context) => context.dispose());
      throw error;
    }
  }

  #wholeContext(kind: 'primary' | 'own'): Context {
    const { sms } = this;
    return new Context(this, ContextState.open(this.state, kind), sms);
  }

  #text(call: 'cuDeviceGetName' | 'cuDeviceGetPCIBusId'): string {
    const text = Buffer.alloc(256);
    this.state.runtime.call(call, text, text.length - 1, this.handle);
    return text.toString('utf8', 0, text.indexOf(0));
  }
}

printAs(Device, ({ ordinal, name, backend }) => ({ ordinal, name, backend }));
