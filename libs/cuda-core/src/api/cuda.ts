import type { Context } from './context';
import { Device } from './device';
import { DeviceState } from '../engine/context/device-state';
import { confirmEagerLoading, requestEagerLoading } from '../engine/context/eager-loading';
import { type DriverChoice, resolveDriver } from '../driver/driver-choice';
import { CUresult } from '../driver/generated/enums';
import type { Backend, Driver } from '../driver/seam';
import { UnavailableError } from '../base/errors';
import { imageFor, type ModuleImage } from './module/image';
import { Library } from './module/library';
import { explainInitFailure } from '../native/native-driver';
import type { CompileOptions, KernelDescriptions, Source } from '../nvrtc';
import { commonTarget, compileFor } from './module/compile-for';
import { invalid, checkOptions, toSize } from '../base/checks';
import { printAs } from '../base/printable';
import { sweepAfterWorkers } from '../engine/worker-exit';
import { Runtime } from '../engine/runtime';

/** Options of {@link openCuda}. */
export interface OpenOptions extends DriverChoice {
  /**
   * Require that modules load at once rather than at their first launch, which would deadlock behind
   * a kernel that waits for the host. It must be asked for before anything initialises the driver.
   */
  eagerLoading?: boolean;
}

/** Options of {@link openContext}. */
export interface OpenContextOptions extends OpenOptions {
  /** The device's ordinal. Defaults to 0. */
  device?: number;
}

/** Options of {@link Cuda.compileLibrary}. */
export interface CompileLibraryOptions extends CompileOptions {
  /** The devices that must be able to run it. Defaults to them all. */
  devices?: readonly Device[];
}

/** An initialised driver and its devices. It holds no resources, and needs no disposal. */
export class Cuda {
  /** Whether the devices are real or simulated. */
  readonly backend: Backend;
  /** The raw, unchecked driver functions. */
  readonly driver: Driver;
  /** The newest CUDA version that the driver supports, as 1000 × major + 10 × minor. */
  readonly driverVersion: number;
  /** Every device, by ordinal. There is at least one. */
  readonly devices: readonly Device[];
  readonly #runtime: Runtime;

  /** @internal */
  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.driver = runtime.driver;
    this.backend = runtime.driver.backend;
    this.driverVersion = runtime.getInt('cuDriverGetVersion');
    const length = runtime.getInt('cuDeviceGetCount');
    if (length === 0) throw explainInitFailure(this.driver, CUresult.CUDA_ERROR_NO_DEVICE);
    this.devices = Array.from({ length }, (_, ordinal) => {
      const state = runtime.devices.get(ordinal) ?? new DeviceState(runtime, ordinal);
      runtime.devices.set(ordinal, state);
      return new Device(state);
    });
  }

  /** The device with the given ordinal. */
  device(ordinal: number): Device {
    if (!Number.isInteger(ordinal)) throw invalid("A device's ordinal", 'an integer', ordinal);
    const { length } = this.devices;
    if (ordinal >= 0 && ordinal < length) return this.devices[ordinal];
    const present = length === 1 ? 'only device 0' : `devices 0 to ${length - 1}`;
    throw new UnavailableError('NO_DEVICE', `There is no device ${ordinal}: found ${present}`);
  }

  /** Loads device code once for all contexts, which then share its `__managed__` variables. */
  loadLibrary<Kernels extends KernelDescriptions>(image: ModuleImage<Kernels>): Library<Kernels> {
    return new Library(this.#runtime, imageFor(image, this.devices));
  }

  /** Compiles CUDA C++ with NVRTC, off the event loop, and loads it as {@link Cuda.loadLibrary} does. */
  async compileLibrary(source: Source, options?: CompileLibraryOptions): Promise<Library> {
    const { devices = this.devices, ...rest } = checkOptions(options);
    const isOurs = (device: Device) => this.devices.includes(device);
    if (!Array.isArray(devices) || devices.length === 0 || !devices.every(isOurs)) {
      throw invalid('devices', "an array of at least one of this driver's devices", devices);
    }
    return this.loadLibrary(await compileFor(commonTarget(devices), source, rest));
  }
}

printAs(Cuda, ({ backend, driverVersion, devices }) => ({ backend, driverVersion, devices }));

const opened = new WeakMap<Driver, Cuda>();

/**
 * Loads and initialises the driver. Opening the same one again is cheap, and gives the same object.
 *
 * @throws {@link UnavailableError} when there is no usable driver or no device.
 * @example
 * ```ts
 * using ctx = openCuda().device(0).primaryContext();
 * ```
 */
export function openCuda(options: OpenOptions = {}): Cuda {
  const driver = resolveDriver(options);
  const runtime = Runtime.of(driver);
  if (options.eagerLoading) requestEagerLoading(runtime);
  let cuda = opened.get(driver);
  if (!cuda) {
    sweepAfterWorkers();
    const result = driver.cuInit(0);
    if (result !== CUresult.CUDA_SUCCESS) throw explainInitFailure(driver, result);
    opened.set(driver, (cuda = new Cuda(runtime)));
  }
  if (options.eagerLoading) confirmEagerLoading(runtime);
  return cuda;
}

/**
 * Opens the driver and a device's primary context on another thread. That takes about 0.3 s on a GPU,
 * for which `openCuda().device(0).primaryContext()` blocks the event loop.
 *
 * @throws {@link UnavailableError} when there is no usable driver, or no such device.
 * @example
 * ```ts
 * await using ctx = await openContext({ device: 1 });
 * ```
 */
export async function openContext(options?: OpenContextOptions): Promise<Context> {
  const { device = 0, eagerLoading, ...choice } = checkOptions(options);
  const ordinal = toSize(device, "A device's ordinal", 2 ** 31 - 1);
  const driver = resolveDriver(choice);
  const runtime = Runtime.of(driver);
  if (eagerLoading) requestEagerLoading(runtime);
  const isOpen = runtime.devices.get(ordinal)?.primary !== undefined;
  const letGo = isOpen ? undefined : await driver.startInBackground?.(ordinal);
  try {
    return openCuda({ driver, eagerLoading }).device(ordinal).primaryContext();
  } finally {
    letGo?.();
  }
}
