import type { Integer64, Pointer } from '../../driver/abi';
import { roundUp } from '../../base/round-up';
import {
  CUconstants,
  CUmem_advise,
  CUmemAttach_flags,
  CUmemorytype,
  CUpointer_attribute,
} from '../../driver/generated/enums';
import type { Device } from '../device';
import type { Machine } from '../machine';
import { type Allocation, canReach, deviceOf } from '../memory/allocation';
import { addressIn, checkPointer, isNull, write32, write64, writeCreated } from '../pointers';
import { checkFlags, hex, notSimulated, refuse } from '../refusal';
import type { Calls } from './calls';

const { CU_MEMHOSTALLOC_WRITECOMBINED, CU_MEMHOSTREGISTER_READ_ONLY, CU_DEVICE_CPU } = CUconstants;
const HOST_ALLOC_FLAGS = 0x7;
const HOST_REGISTER_FLAGS = 0xf;
const PITCH_ALIGNMENT = 512;
/** Pinned memory cannot be paged out, so a machine has only so much. */
const MAX_PINNED_BYTES = 2 ** 37;

type Kind = Allocation['kind'];

/** The allocation of one of the given kinds that holds an address, unless it has been freed. */
export function allocationAt(machine: Machine, address: number, ...kinds: Kind[]): Allocation {
  const found = machine.memory.find(address);
  if (found && !found.released && (kinds.length === 0 || kinds.includes(found.kind))) return found;
  const what = found ? `in a ${found.released ? 'freed ' : ''}${found.label}` : 'in no allocation';
  return refuse('INVALID_VALUE', `${hex(address)} is ${what}`, { address: BigInt(address) });
}

/** The allocation that starts at an address, if it is the caller's to free. */
export function freeable(machine: Machine, address: number, ...kinds: Kind[]): Allocation {
  const allocation = allocationAt(machine, address, ...kinds);
  if (allocation.address === address && !allocation.role) return allocation;
  return refuse('INVALID_VALUE', `${hex(address)} is not an address that an allocation returned`);
}

function writeAttribute(to: Pointer, attribute: number, allocation: Allocation, at: number): void {
  const { kind, home, pool, address, bytes, native, mapping } = allocation;
  const onHost = kind === 'pinned' || kind === 'registered';
  switch (attribute) {
    case CUpointer_attribute.CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return write32(to, Number(kind === 'managed'));
    case CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return write32(to, CUmemorytype[onHost ? 'CU_MEMORYTYPE_HOST' : 'CU_MEMORYTYPE_DEVICE']);
    case CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT:
      return write64(to, home?.handle ?? 0);
    case CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return write32(to, (pool ?? home)?.device.ordinal ?? 0);
    case CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return write64(to, (mapping ?? allocation).address + at - address);
    case CUpointer_attribute.CU_POINTER_ATTRIBUTE_HOST_POINTER:
      if (kind === 'device') refuse('INVALID_VALUE', 'Device memory has no host address');
      return write64(to, native + at - address);
    case CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return write64(to, address);
    case CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return write64(to, bytes);
    case CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return write64(to, pool?.handle ?? 0);
    default:
      notSimulated(`pointer attribute ${attribute}`);
  }
}

export function allocationCalls(machine: Machine): Calls {
  const { memory } = machine;

  /** The current context, for a call that may not be made during a capture. */
  function owner() {
    const context = machine.current();
    machine.forbidDuringCapture();
    return context;
  }

  const allocateDevice = (bytes: number) =>
    memory.allocate(bytes, { kind: 'device', home: owner().home, label: 'device allocation' });

  const allocatePinned = (pointer: Pointer, size: Integer64, flags: number) =>
    writeCreated(pointer, () => {
      const [{ home, device }, bytes] = [owner(), Number(size)];
      checkFlags(flags, HOST_ALLOC_FLAGS);
      if (bytes === 0) return 0;
      if (bytes > MAX_PINNED_BYTES) refuse('OUT_OF_MEMORY', `The host cannot pin ${bytes} bytes`);
      const label = 'pinned allocation';
      const allocation = memory.allocate(bytes, { kind: 'pinned', home, flags, label });
      if (flags & CU_MEMHOSTALLOC_WRITECOMBINED) {
        memory.mapElsewhere(allocation, !device.defects.has('write-combined-mapping-lost'));
      }
      return allocation.address;
    });

  /** Unmapping memory waits for every context that could be using it. */
  function free(allocation: Allocation): void {
    const { device } = owner();
    const everywhere = !deviceOf(allocation);
    machine.blockOn((context) => everywhere || canReach(context, allocation));
    device.checkHealthy();
    memory.free(allocation);
  }

  function checkManagedRange(address: Integer64, count: Integer64): void {
    const allocation = allocationAt(machine, Number(address), 'managed');
    const room = allocation.address + allocation.bytes - Number(address);
    if (Number(count) === 0 || Number(count) > room) {
      refuse('INVALID_VALUE', `${count} bytes are not a range of the ${allocation.label}`);
    }
  }

  function checkConcurrentAccess(...devices: Device[]): void {
    const lacking = devices.find((device) => !device.attribute('CONCURRENT_MANAGED_ACCESS'));
    if (!lacking) return;
    refuse('INVALID_DEVICE', `Device ${lacking.ordinal} has no concurrent managed access`);
  }

  const destination = (ordinal: number) =>
    ordinal === CU_DEVICE_CPU ? [] : [machine.device(ordinal)];

  return {
    cuMemGetInfo(free, total) {
      const { device } = machine.current();
      if (!isNull(free)) write64(free, device.freeBytes);
      if (!isNull(total)) write64(total, device.profile.memory);
    },
    cuMemAlloc: (pointer, bytes) =>
      writeCreated(pointer, () => allocateDevice(Number(bytes)).address),
    cuMemAllocPitch: (pointer, pitch, width, height, elementBytes) =>
      writeCreated(pointer, () => {
        if (![4, 8, 16].includes(elementBytes)) refuse('INVALID_VALUE', 'Use 4, 8 or 16 bytes');
        const rowBytes = roundUp(Number(width), PITCH_ALIGNMENT);
        write64(pitch, rowBytes);
        return allocateDevice(rowBytes * Number(height)).address;
      }),
    cuMemFree(address) {
      machine.current();
      if (!isNull(address)) free(freeable(machine, Number(address), 'device', 'managed'));
    },
    cuMemGetAddressRange(base, size, address) {
      machine.current();
      const allocation = memory.find(Number(address));
      if (!allocation || allocation.released) refuse('NOT_FOUND', `${hex(address)} is not in use`);
      if (!isNull(base)) write64(base, allocation.address);
      if (!isNull(size)) write64(size, allocation.bytes);
    },
    cuPointerGetAttribute: (data, attribute, address) =>
      writeAttribute(data, attribute, allocationAt(machine, Number(address)), Number(address)),

    cuMemAllocHost: (pointer, bytes) => allocatePinned(pointer, bytes, 0),
    cuMemHostAlloc: allocatePinned,
    cuMemFreeHost(pointer) {
      machine.current();
      if (!isNull(pointer)) free(freeable(machine, addressIn(pointer), 'pinned'));
    },
    cuMemHostRegister(pointer, size, flags) {
      const [{ home, device }, bytes] = [owner(), Number(size)];
      checkFlags(flags, HOST_REGISTER_FLAGS);
      checkPointer(pointer, bytes);
      if (bytes === 0) refuse('INVALID_VALUE', 'Cannot register 0 bytes');
      if (!device.attribute('HOST_REGISTER_SUPPORTED')) {
        refuse('NOT_SUPPORTED', `Device ${device.ordinal} cannot use registered memory`);
      }
      const readOnly = (flags & CU_MEMHOSTREGISTER_READ_ONLY) !== 0;
      const traits = { kind: 'registered', label: 'registered range', home, flags } as const;
      const allocation = memory.register(addressIn(pointer), bytes, { ...traits, readOnly });
      if (!device.attribute('CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM')) {
        memory.mapElsewhere(allocation, true);
      }
    },
    cuMemHostUnregister(pointer) {
      machine.current();
      const address = addressIn(pointer);
      if (memory.find(address)?.kind !== 'registered') {
        refuse('HOST_MEMORY_NOT_REGISTERED', `${hex(address)} is not registered`);
      }
      free(freeable(machine, address));
    },
    cuMemHostGetDevicePointer(devicePointer, pointer, flags) {
      machine.current();
      checkFlags(flags, 0);
      const address = addressIn(pointer);
      const host = allocationAt(machine, address, 'pinned', 'registered');
      write64(devicePointer, (host.mapping ?? host).address + address - host.address);
    },
    cuMemHostGetFlags(flags, pointer) {
      machine.current();
      write32(flags, allocationAt(machine, addressIn(pointer), 'pinned', 'registered').flags ?? 0);
    },

    cuMemAllocManaged: (pointer, bytes, flags) =>
      writeCreated(pointer, () => {
        const { home, device } = owner();
        if (!device.attribute('MANAGED_MEMORY')) {
          refuse('NOT_SUPPORTED', `Device ${device.ordinal} has no managed memory`);
        }
        const { CU_MEM_ATTACH_GLOBAL, CU_MEM_ATTACH_HOST } = CUmemAttach_flags;
        if (flags !== CU_MEM_ATTACH_GLOBAL && flags !== CU_MEM_ATTACH_HOST) {
          refuse('INVALID_VALUE', 'Attach managed memory globally or to the host');
        }
        // Only a device that can page on demand lets managed memory outgrow it.
        if (!device.attribute('CONCURRENT_MANAGED_ACCESS') && bytes > device.freeBytes) {
          refuse('OUT_OF_MEMORY', `Device ${device.ordinal} has ${device.freeBytes} bytes free`);
        }
        const label = 'managed allocation';
        return memory.allocate(Number(bytes), { kind: 'managed', home, label }).address;
      }),
    cuMemPrefetchAsync(address, count, ordinal, handle) {
      machine.current();
      const stream = machine.stream(handle);
      checkManagedRange(address, count);
      checkConcurrentAccess(stream.context.device, ...destination(ordinal));
      if (stream.capturing) machine.forbidDuringCapture(stream);
      machine.enqueue(stream, { kind: 'copy', name: 'a prefetch', start: () => undefined });
    },
    cuMemAdvise(address, count, advice, ordinal) {
      machine.current();
      checkManagedRange(address, count);
      if (!Object.values<number>(CUmem_advise).includes(advice)) {
        refuse('INVALID_VALUE', `There is no advice ${advice}`);
      }
      const ignoresDevice: number[] = [
        CUmem_advise.CU_MEM_ADVISE_SET_READ_MOSTLY,
        CUmem_advise.CU_MEM_ADVISE_UNSET_READ_MOSTLY,
        CUmem_advise.CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
      ];
      if (!ignoresDevice.includes(advice)) checkConcurrentAccess(...destination(ordinal));
    },
  };
}
