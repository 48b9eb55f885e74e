import type { ContextState } from '../context/context-state';
import type { DeviceState } from '../context/device-state';
import {
  CUmemAccess_flags,
  CUmemAllocationType,
  CUmemLocationType,
} from '../../driver/generated/enums';
import { CUmemAccessDesc, CUmemPoolProps } from '../../driver/generated/structs';
import { UnsupportedError } from '../../base/errors';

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
    const access = locatedOn(reader, CUmemAccessDesc);
    const flags = CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    access.writeInt32LE(flags, CUmemAccessDesc.fields.flags.offset);
    this.context.call('cuMemPoolSetAccess', this.handle, access, 1);
  }

  /** Gives the device back whatever the pool holds unused. */
  trim(): void {
    this.context.call('cuMemPoolTrimTo', this.handle, 0);
  }

  destroy(): void {
    this.context.space.pools.delete(this);
    this.context.device.attempt('cuMemPoolDestroy', this.handle);
  }
}

function locatedOn(device: DeviceState, layout: typeof CUmemPoolProps | typeof CUmemAccessDesc) {
  const struct = Buffer.alloc(layout.size);
  const type = CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE;
  struct.writeInt32LE(type, layout.fields['location.type'].offset);
  struct.writeInt32LE(device.ordinal, layout.fields['location.id'].offset);
  return struct;
}
