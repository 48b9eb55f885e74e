import type { DeviceAttribute } from '../driver/device-attribute';

/** The GPUs that the simulator can imitate. More may be added. */
export type ProfileName = 'h100' | 'gb10';

export type Attributes = Partial<Record<DeviceAttribute, number>>;

export interface Profile {
  readonly name: string;
  readonly memory: number;
  readonly attributes: Attributes;
}

const GIB = 2 ** 30;

// An attribute that is not listed reads as 0, which is true of the features that are not simulated.
const COMMON: Attributes = {
  WARP_SIZE: 32,
  MAX_THREADS_PER_BLOCK: 1024,
  MAX_BLOCK_DIM_X: 1024,
  MAX_BLOCK_DIM_Y: 1024,
  MAX_BLOCK_DIM_Z: 64,
  MAX_GRID_DIM_X: 2 ** 31 - 1,
  MAX_GRID_DIM_Y: 65_535,
  MAX_GRID_DIM_Z: 65_535,
  MAX_REGISTERS_PER_BLOCK: 65_536,
  MAX_REGISTERS_PER_MULTIPROCESSOR: 65_536,
  MAX_SHARED_MEMORY_PER_BLOCK: 49_152,
  RESERVED_SHARED_MEMORY_PER_BLOCK: 1024,
  TOTAL_CONSTANT_MEMORY: 65_536,
  MAX_PITCH: 2 ** 31 - 1,
  GPU_OVERLAP: 1,
  CONCURRENT_KERNELS: 1,
  CAN_MAP_HOST_MEMORY: 1,
  HOST_REGISTER_SUPPORTED: 1,
  CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM: 1,
  UNIFIED_ADDRESSING: 1,
  MANAGED_MEMORY: 1,
  CONCURRENT_MANAGED_ACCESS: 1,
  MEMORY_POOLS_SUPPORTED: 1,
  STREAM_PRIORITIES_SUPPORTED: 1,
  COMPUTE_PREEMPTION_SUPPORTED: 1,
  GLOBAL_L1_CACHE_SUPPORTED: 1,
  LOCAL_L1_CACHE_SUPPORTED: 1,
  COOPERATIVE_LAUNCH: 1,
  CLUSTER_LAUNCH: 1,
};

export const PROFILES: Readonly<Record<ProfileName, Profile>> = {
  h100: {
    name: 'Simulated H100',
    memory: 80 * GIB,
    attributes: {
      ...COMMON,
      COMPUTE_CAPABILITY_MAJOR: 9,
      COMPUTE_CAPABILITY_MINOR: 0,
      MULTIPROCESSOR_COUNT: 132,
      MAX_THREADS_PER_MULTIPROCESSOR: 2048,
      MAX_BLOCKS_PER_MULTIPROCESSOR: 32,
      MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: 232_448,
      MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: 233_472,
      L2_CACHE_SIZE: 50 * 2 ** 20,
      GLOBAL_MEMORY_BUS_WIDTH: 5120,
      CLOCK_RATE: 1_980_000,
      ASYNC_ENGINE_COUNT: 3,
      ECC_ENABLED: 1,
    },
  },
  gb10: {
    name: 'Simulated GB10',
    memory: 128 * GIB,
    attributes: {
      ...COMMON,
      COMPUTE_CAPABILITY_MAJOR: 12,
      COMPUTE_CAPABILITY_MINOR: 1,
      MULTIPROCESSOR_COUNT: 48,
      MAX_THREADS_PER_MULTIPROCESSOR: 1536,
      MAX_BLOCKS_PER_MULTIPROCESSOR: 24,
      MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: 101_376,
      MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: 102_400,
      L2_CACHE_SIZE: 24 * 2 ** 20,
      GLOBAL_MEMORY_BUS_WIDTH: 256,
      CLOCK_RATE: 2_418_000,
      ASYNC_ENGINE_COUNT: 1,
      INTEGRATED: 1,
      HOST_NATIVE_ATOMIC_SUPPORTED: 1,
    },
  },
};
