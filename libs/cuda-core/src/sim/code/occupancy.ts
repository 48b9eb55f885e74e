import { CUfunction_attribute } from '../../driver/generated/enums';
import { roundUp } from '../../base/round-up';
import { volume } from './code';
import type { KernelFunction } from './module';

// How an SM hands out its resources, on every architecture from 7.0.
const WARP = 32;
const REGISTER_UNIT = 256;
const SHARED_UNIT = 128;
const SUBPARTITIONS = 4;

/** How many of a kernel's warps a register file holds. Each quarter of it holds whole warps. */
function warpsIn(registers: number, { registers: perThread }: KernelFunction): number {
  const perWarp = roundUp(perThread * WARP, REGISTER_UNIT);
  return Math.floor(registers / SUBPARTITIONS / perWarp) * SUBPARTITIONS;
}

/** The most threads in a block that there are registers for. */
export function threadsByRegisters(kernel: KernelFunction): number {
  const { device } = kernel.module.context;
  return warpsIn(device.attribute('MAX_REGISTERS_PER_BLOCK'), kernel) * WARP;
}

/** The most threads in a block that the device and the kernel's own bounds allow. */
export function threadsByBounds({ module, kernel }: KernelFunction): number {
  const bound = kernel.requiredThreads ?? kernel.maxThreads;
  const limit = module.context.device.attribute('MAX_THREADS_PER_BLOCK');
  return bound ? Math.min(limit, volume(bound)) : limit;
}

export function maxThreads(kernel: KernelFunction): number {
  return Math.min(threadsByBounds(kernel), threadsByRegisters(kernel));
}

export function maxDynamicSharedBytes({ module, kernel, attributes }: KernelFunction): number {
  return (
    attributes.get(CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) ??
    module.context.device.attribute('MAX_SHARED_MEMORY_PER_BLOCK') - kernel.sharedBytes
  );
}

export function blocksPerSm(kernel: KernelFunction, threads: number, dynamicBytes: number): number {
  if (threads > maxThreads(kernel) || dynamicBytes > maxDynamicSharedBytes(kernel)) return 0;
  const { device } = kernel.module.context;
  const warps = Math.ceil(threads / WARP);
  const reserved = device.attribute('RESERVED_SHARED_MEMORY_PER_BLOCK');
  const shared = roundUp(kernel.kernel.sharedBytes + dynamicBytes + reserved, SHARED_UNIT);
  return Math.floor(
    Math.min(
      device.attribute('MAX_BLOCKS_PER_MULTIPROCESSOR'),
      device.attribute('MAX_THREADS_PER_MULTIPROCESSOR') / WARP / warps,
      warpsIn(device.attribute('MAX_REGISTERS_PER_MULTIPROCESSOR'), kernel) / warps,
      device.attribute('MAX_SHARED_MEMORY_PER_MULTIPROCESSOR') / shared,
    ),
  );
}

/** The largest block that keeps the most threads on an SM, and how many such blocks fit there. */
export function bestBlock(kernel: KernelFunction, dynamicBytes: number, limit: number) {
  const largest = Math.min(maxThreads(kernel), limit || Infinity);
  let best = { threads: 0, blocks: 0 };
  for (let aligned = roundUp(largest, WARP); aligned > 0; aligned -= WARP) {
    const threads = Math.min(aligned, largest);
    const blocks = blocksPerSm(kernel, threads, dynamicBytes);
    if (threads * blocks > best.threads * best.blocks) best = { threads, blocks };
  }
  return best;
}
