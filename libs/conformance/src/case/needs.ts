import {
  type Cuda,
  type Device,
  type DeviceAttribute,
  UnavailableError,
} from '@warpline/cuda-core';
import type { DriverFunctionName } from '@warpline/cuda-core/driver';

/** Looks at the devices that a case would run on. Returns what is missing, or nothing. */
export type Need = (devices: readonly Device[], cuda: Cuda) => string | undefined;

/** The needs that come with Warpline. */
export interface Needs {
  /** Managed memory. */
  readonly managedMemory: Need;
  /** Managed memory that the host may use while kernels run, with prefetch and advice. */
  readonly concurrentManagedAccess: Need;
  /** That the first device of a pair is offered access to the second's memory. */
  readonly peerAccess: Need;
  /** Green contexts, and enough SMs to make several. */
  readonly greenContexts: Need;
  /** The cuBLAS library. */
  readonly cublas: Need;
  /** The NCCL library. */
  readonly nccl: Need;
  /** A device attribute that is not zero, such as `CLUSTER_LAUNCH`. */
  attribute(name: DeviceAttribute): Need;
  /** A function that older drivers lack. */
  driverFunction(name: DriverFunctionName): Need;
  /** This many bytes of device memory, free when the run starts. */
  freeMemory(bytes: number): Need;
}

const PARTITIONED_SMS = 24;

function ofEachDevice(what: string, has: (device: Device) => boolean): Need {
  return (devices) => {
    const lacking = devices.find((device) => !has(device));
    return lacking && `needs ${what}, which device ${lacking.ordinal} lacks`;
  };
}

function attribute(name: DeviceAttribute, what = `the attribute ${name}`): Need {
  return ofEachDevice(what, (device) => device.attribute(name) !== 0);
}

function driverFunction(name: DriverFunctionName): Need {
  return (_, { driver }) => (driver.has(name) ? undefined : `needs a newer driver, with ${name}`);
}

function library(title: string, name: 'blas' | 'nccl'): Need {
  return (_, { driver }) => {
    try {
      driver[name]();
      return undefined;
    } catch (error) {
      if (error instanceof UnavailableError) return `needs ${title}. ${error.message}`;
      throw error;
    }
  };
}

const freeAtStart = new WeakMap<Device, number>();

/** Asked once, since opening a context takes a while. */
function freeBytes(device: Device): number {
  const known = freeAtStart.get(device);
  if (known !== undefined) return known;
  using context = device.primaryContext();
  const { free } = context.memoryInfo();
  freeAtStart.set(device, free);
  return free;
}

/** What a case can ask for in its `needs`. */
export const needs: Needs = {
  managedMemory: attribute('MANAGED_MEMORY', 'managed memory'),
  concurrentManagedAccess: attribute('CONCURRENT_MANAGED_ACCESS', 'concurrent managed access'),
  peerAccess: ([device, peer = device]) =>
    device.canAccessPeer(peer)
      ? undefined
      : `needs peer access, which device ${device.ordinal} is not offered to device ${peer.ordinal}`,
  greenContexts: (devices, cuda) =>
    driverFunction('cuGreenCtxStreamCreate')(devices, cuda) ??
    ofEachDevice(`${PARTITIONED_SMS} SMs`, ({ sms }) => sms >= PARTITIONED_SMS)(devices, cuda),
  cublas: library('cuBLAS', 'blas'),
  nccl: library('NCCL', 'nccl'),
  attribute: (name) => attribute(name),
  driverFunction,
  freeMemory: (bytes) =>
    ofEachDevice(`${bytes} bytes of free memory`, (device) => freeBytes(device) >= bytes),
};
