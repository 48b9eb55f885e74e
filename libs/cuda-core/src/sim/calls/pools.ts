import type { FieldLayout, Handle, Integer64, Pointer } from '../../driver/abi';
import {
  CUmemAccess_flags,
  CUmemAllocationType,
  CUmemLocationType,
  CUmemPool_attribute,
} from '../../driver/generated/enums';
import { CUmemAccessDesc, CUmemPoolProps } from '../../driver/generated/structs';
import type { Machine } from '../machine';
import { Pool } from '../memory/pool';
import { field, isNull, readBytes, readStructs, write64, writeCreated } from '../pointers';
import { notSimulated, refuse } from '../refusal';
import { freeable } from './allocations';
import type { Calls } from './calls';

const { CU_MEMPOOL_ATTR_RELEASE_THRESHOLD } = CUmemPool_attribute;

/** The device that a struct's `location` names. */
export function deviceAt(
  machine: Machine,
  struct: Buffer,
  { fields }: { fields: Record<'location.type' | 'location.id', FieldLayout> },
) {
  if (field(struct, fields['location.type']) !== CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE) {
    refuse('INVALID_VALUE', "The simulator's pools and virtual memory are located on devices");
  }
  return machine.device(field(struct, fields['location.id']));
}

export function poolCalls(machine: Machine): Calls {
  const { memory, pools } = machine;

  const poolOf = (handle: Handle): Pool =>
    machine.devices.find(({ defaultPool }) => defaultPool.handle === handle)?.defaultPool ??
    pools.get(handle);

  function streamFor(handle: Handle) {
    machine.current();
    const stream = machine.stream(handle);
    return stream.capturing ? notSimulated('allocating or freeing inside a graph') : stream;
  }

  function allocate(pointer: Pointer, bytes: Integer64, chosen: Pool | undefined, handle: Handle) {
    const stream = streamFor(handle);
    const pool = chosen ?? stream.context.device.defaultPool;
    if (!pool.device.attribute('MEMORY_POOLS_SUPPORTED')) {
      refuse('NOT_SUPPORTED', `Device ${pool.device.ordinal} has no memory pools`);
    }
    writeCreated(pointer, () => {
      if (Number(bytes) === 0) return 0;
      const label = 'stream-ordered allocation';
      const allocation = pool.reclaim(stream, Number(bytes), () =>
        memory.allocate(Number(bytes), { kind: 'device', pool, label }),
      );
      if (!stream.head) return allocation.address;
      allocation.state = 'promised';
      const start = () => {
        if (allocation.state === 'promised') allocation.state = 'live';
      };
      machine.enqueue(stream, { kind: 'bookkeeping', name: 'an allocation', start });
      return allocation.address;
    });
  }

  const writeDefaultPool = (pool: Pointer, ordinal: number) =>
    write64(pool, machine.device(ordinal).defaultPool.handle);

  return {
    cuDeviceGetDefaultMemPool: writeDefaultPool,
    cuDeviceGetMemPool: writeDefaultPool,
    cuMemPoolCreate: (created, properties) =>
      writeCreated(created, () => {
        const { size, fields } = CUmemPoolProps;
        const struct = readBytes(properties, size);
        if (field(struct, fields.allocType) !== CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED) {
          refuse('INVALID_VALUE', 'The allocation type must be CU_MEM_ALLOCATION_TYPE_PINNED');
        }
        if (field(struct, fields.handleTypes)) notSimulated('exportable memory pools');
        const device = deviceAt(machine, struct, CUmemPoolProps);
        device.checkHealthy();
        const pool = new Pool(device, field(struct, fields.maxSize) || Infinity);
        device.pools.add(pool);
        return pools.add(pool);
      }),
    cuMemPoolDestroy(handle) {
      const pool = pools.get(handle);
      pools.delete(pool);
      pool.device.pools.delete(pool);
      pool.destroyed = true;
      pool.trimTo(0);
    },
    cuMemPoolTrimTo: (handle, bytes) => poolOf(handle).trimTo(Number(bytes)),
    cuMemPoolSetAccess(handle, descriptors, count) {
      const pool = poolOf(handle);
      for (const struct of readStructs(descriptors, CUmemAccessDesc.size, Number(count))) {
        const device = deviceAt(machine, struct, CUmemAccessDesc);
        const flags = field(struct, CUmemAccessDesc.fields.flags);
        const granted = flags !== CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_NONE;
        if (device === pool.device ? !granted : granted && !device.isPeerOf(pool.device)) {
          refuse('INVALID_DEVICE', `Device ${device.ordinal} cannot have that access to the pool`);
        }
        if (granted) pool.peers.add(device);
        else pool.peers.delete(device);
      }
    },
    cuMemPoolSetAttribute(handle, attribute, value) {
      const pool = poolOf(handle);
      // The simulator's pools never make one stream wait for another.
      if (attribute === CUmemPool_attribute.CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES)
        return;
      if (attribute !== CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
        notSimulated(`setting pool attribute ${attribute}`);
      }
      pool.releaseThreshold = readBytes(value, 8).readBigUInt64LE();
    },
    cuMemPoolGetAttribute(handle, attribute, value) {
      const pool = poolOf(handle);
      const values: Partial<Record<number, Integer64>> = {
        [CU_MEMPOOL_ATTR_RELEASE_THRESHOLD]: pool.releaseThreshold,
        [CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT]: pool.reservedBytes,
        [CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT]: pool.usedBytes,
      };
      write64(value, values[attribute] ?? notSimulated(`pool attribute ${attribute}`));
    },

    cuMemAllocAsync: (pointer, bytes, stream) => allocate(pointer, bytes, undefined, stream),
    cuMemAllocFromPoolAsync: (pointer, bytes, pool, stream) =>
      allocate(pointer, bytes, poolOf(pool), stream),
    cuMemFreeAsync(address, handle) {
      const stream = streamFor(handle);
      if (isNull(address)) return;
      const allocation = freeable(machine, Number(address), 'device');
      if (!stream.head) return memory.free(allocation);
      const freed = allocation.pool?.freeLater(stream, allocation.bytes);
      const start = () => {
        memory.free(allocation);
        freed?.();
      };
      machine.enqueue(stream, { kind: 'bookkeeping', name: 'a free', start });
      memory.release(allocation);
    },
  };
}
