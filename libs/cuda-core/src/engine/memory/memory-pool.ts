import type { ContextState } from '../context/context-state';
import type { DeviceState } from '../context/device-state';
import { CUmemAllocationType } from '../../driver/generated/enums';
import { CUmemPoolProps } from '../../driver/generated/structs';
import { UnsupportedError } from '../../base/errors';
import { accessFor, locatedOn } from './location';

/** A context's stream-ordered memory. The device's default pool would outlive the context. */
export class MemoryPool {
  readonly handle: number;

  constructor(private readonly context: ContextState) {
    const { device, space } = context;
    if (!device.attribute('MEMORY_POOLS_SUPPORTED')) {
      const message = `Device ${device.ordinal} has no stream-ordered allocation`;
      throw new UnsupportedError('stream-ordered allocation', message);
    }
    const properties = locatedOn(device, CUmemPoolProps);
    const pinned = CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.writeInt32LE(pinned, CUmemPoolProps.fields.allocType.offset);
    this.handle = context.get('cuMemPoolCreate', properties);
    space.pools.add(this);
    try {
      for (const reader of space.readers) this.allow(reader.device);
    } catch (error) {
      this.destroy();
      throw error;
    }
  }

  /** Peer access between contexts does not cover pools. */
  allow(reader: DeviceState): void {
    this.context.call('cuMemPoolSetAccess', this.handle, accessFor(reader), 1);
  }

  /** Gives the device back whatever the pool holds unused. */
  trim(): void {
    this.context.call('cuMemPoolTrimTo', this.handle, 0);
  }

  destroy(): void {
    this.context.space.pools.delete(this);
    this.context.device.undo('cuMemPoolDestroy', this.handle);
  }
}
