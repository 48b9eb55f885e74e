import { readdirSync } from 'node:fs';
import type { Context } from '@warpline/cuda-core';
import type { Driver } from '@warpline/cuda-core/driver';

export interface Reading {
  deviceMiB: number;
  pinnedMiB: number;
  hostMiB: number;
  descriptors: number;
}

/** Starts counting what this thread pins, and gives a function that reads the bytes. */
export function countPinned(driver: Driver): () => number {
  const pinned = new Map<number, number>();
  const { cuMemHostAlloc, cuMemFreeHost, cuMemHostRegister, cuMemHostUnregister } = driver;
  driver.cuMemHostAlloc = (out, bytes, flags) => {
    const result = cuMemHostAlloc(out, bytes, flags);
    pinned.set(Number(new BigUint64Array((out as Uint32Array).buffer)[0]), Number(bytes));
    return result;
  };
  driver.cuMemHostRegister = (address, bytes, flags) => {
    pinned.set(Number(address), Number(bytes));
    return cuMemHostRegister(address, bytes, flags);
  };
  driver.cuMemFreeHost = (address) => (pinned.delete(Number(address)), cuMemFreeHost(address));
  driver.cuMemHostUnregister = (address) => (
    pinned.delete(Number(address)),
    cuMemHostUnregister(address)
  );
  return () => [...pinned.values()].reduce((sum, bytes) => sum + bytes, 0);
}

export function readGauges(ctx: Context, pinnedBytes: number): Reading {
  const mebibytes = (bytes: number) => Math.round(bytes / 2 ** 20);
  // Asked directly, since ctx.memoryInfo() would first empty the pool.
  const [free, total] = [new BigUint64Array(1), new BigUint64Array(1)];
  ctx.whileCurrent(() => ctx.device.driver.cuMemGetInfo(free, total));
  globalThis.gc?.();
  return {
    deviceMiB: mebibytes(Number(total[0] - free[0])),
    pinnedMiB: mebibytes(pinnedBytes),
    hostMiB: mebibytes(process.memoryUsage.rss()),
    descriptors: readdirSync('/proc/self/fd').length,
  };
}
