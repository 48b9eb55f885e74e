import type {
  Context,
  Cuda,
  Device,
  DeviceArray,
  HostArrays,
  Module,
  ModuleImage,
  ScalarName,
  ScalarNameOf,
  ScalarType,
} from '@warpline/cuda-core';
import type { Driver } from '@warpline/cuda-core/driver';
import type { SimulatedDriver } from '@warpline/cuda-core/sim';
import type { Random } from './random';

/**
 * What a case is given. Its members can be destructured, and open things on first use. What comes
 * from here is disposed for the case; whatever else it makes, it must dispose or hand to `own`.
 */
export interface Rig {
  /** The driver. In a case with an `environment`, it is not initialised until `cuda` is read. */
  readonly driver: Driver;
  /** The same with its controls for tests. Reading it on hardware throws. */
  readonly simulator: SimulatedDriver;
  /** The opened driver. */
  readonly cuda: Cuda;
  /** The devices under test: one, a pair, or all that were chosen. */
  readonly devices: readonly Device[];
  /** The first of them. */
  readonly device: Device;
  /** That device's primary context. */
  readonly context: Context;
  /** A second context: the primary one of a pair's second device, or else another on `device`. */
  readonly peer: Context;
  /** Seeded inputs. */
  readonly random: Random;
  /** Disposes a resource when the case ends, and returns it. */
  own<T extends Disposable>(resource: T): T;
  /** Copies an array to new memory, by default of `context`. */
  upload<A extends HostArrays[ScalarName]>(
    source: A,
    context?: Context,
  ): Promise<DeviceArray<ScalarNameOf<A>>>;
  /** Allocates zeroed memory, by default of `context`. */
  zeros<T extends ScalarName>(
    type: ScalarType<T>,
    length: number,
    context?: Context,
  ): DeviceArray<T>;
  /** Loads a module, by default into `context`. Asking again gives the same one. */
  load(image: ModuleImage, context?: Context): Module;
  /** Times `transfer`, which moves `bytes`, and puts the best rate so far in the case's result. */
  measureBandwidth(bytes: number, transfer: () => PromiseLike<unknown>): Promise<void>;
}
