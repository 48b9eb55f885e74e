import { CUmemAllocationType, CUmemPool_attribute, CUresult } from '../../driver/generated/enums';
import { CUmemPoolProps } from '../../driver/generated/structs';
import type { ContextState } from '../context/context-state';
import type { DeviceState } from '../context/device-state';
import type { Timeline } from '../queue/timeline';
import { accessFor, locatedOn } from './location';

/** Where a context's device memory comes from. With no timeline, a call takes effect at once. */
export interface MemorySource {
  /** Whether it can allocate and free in a stream's order. */
  readonly ordered: boolean;
  allocate(bytes: number, timeline?: Timeline): number;
  /** Returns whether it could, without blocking. */
  free(pointer: number, timeline?: Timeline): boolean;
  /** Gives the device back what it holds unused beyond `bytes` in all. */
  trimTo(bytes: number): void;
  destroy(): void;
}

export function memorySourceOf(context: ContextState): MemorySource {
  if (context.device.attribute('MEMORY_POOLS_SUPPORTED')) return new MemoryPool(context);
  return {
    ordered: false,
    allocate: (bytes) => context.getFor(`${bytes} bytes in ${context.name}`, 'cuMemAlloc', bytes),
    free: (pointer) => context.device.isQuiet() && context.undo('cuMemFree', pointer),
    trimTo: () => undefined,
    destroy: () => undefined,
  };
}

/** A context's own pool. The device's default one would outlive the context. */
class MemoryPool implements MemorySource {
  readonly ordered = true;
  readonly #handle: number;
  /** It runs nothing, so what is allocated or freed on it never waits. */
  readonly #idleStream: number = 0;

  constructor(private readonly context: ContextState) {
    const { device, space } = context;
    const properties = locatedOn(device, CUmemPoolProps);
    const pinned = CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.writeInt32LE(pinned, CUmemPoolProps.fields.allocType.offset);
    this.#handle = context.get('cuMemPoolCreate', properties);
    space.mapped.add(this);
    try {
      this.#idleStream = context.createStream(0);
      // By default every wait empties the pool, and one stream may be made to wait for another's free.
      this.#set(CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 2n ** 64n - 1n);
      this.#set(CUmemPool_attribute.CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0n);
      for (const reader of space.readers) this.allow(reader.device);
    } catch (error) {
      this.destroy();
      throw error;
    }
  }

  allocate(bytes: number, timeline?: Timeline): number {
    const stream = timeline?.handle ?? this.#idleStream;
    const subject = `${bytes} bytes in ${this.context.name}`;
    return this.context.getFor(subject, 'cuMemAllocFromPoolAsync', bytes, this.#handle, stream);
  }

  free(pointer: number, timeline?: Timeline): boolean {
    const { context } = this;
    if (context.undo('cuMemFreeAsync', pointer, timeline?.handle ?? this.#idleStream)) return true;
    // After a sticky fault nothing runs, so a plain free cannot block.
    if (context.device.fault) context.undo('cuMemFree', pointer);
    return context.device.fault !== undefined;
  }

  allow(reader: DeviceState): void {
    this.context.call('cuMemPoolSetAccess', this.#handle, accessFor(reader), 1);
  }

  trimTo(bytes: number): void {
    const { context } = this;
    // The driver keeps freed memory until a Synchronize call has seen the free.
    if (context.attempt('cuStreamQuery', this.#idleStream) === CUresult.CUDA_SUCCESS) {
      context.attempt('cuStreamSynchronize', this.#idleStream);
    }
    context.undo('cuMemPoolTrimTo', this.#handle, bytes);
  }

  destroy(): void {
    const { device, space } = this.context;
    space.mapped.delete(this);
    if (this.#idleStream) device.undo('cuStreamDestroy', this.#idleStream);
    device.undo('cuMemPoolDestroy', this.#handle);
  }

  #set(attribute: number, value: bigint): void {
    this.context.call('cuMemPoolSetAttribute', this.#handle, attribute, BigUint64Array.of(value));
  }
}
