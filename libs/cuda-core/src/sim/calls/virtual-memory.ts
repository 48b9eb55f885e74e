import { fstatSync, ftruncateSync, readlinkSync } from 'node:fs';
import type { Integer64, Pointer } from '../../driver/abi';
import {
  CUmemAccess_flags,
  CUmemAllocationHandleType,
  CUmemAllocationType,
} from '../../driver/generated/enums';
import { CUmemAccessDesc, CUmemAllocationProp } from '../../driver/generated/structs';
import { duplicateDescriptor, memoryFile } from '../../native/descriptors';
import { libc } from '../../native/libc';
import type { Machine } from '../machine';
import { GRANULARITY, type Mappings, Physical } from '../memory/mappings';
import { mapFileAt, unmapFileAt } from '../memory/pages';
import { field, readBytes, readStructs, write32, write64, writeCreated } from '../pointers';
import { checkFlags, hex, notSimulated, refuse } from '../refusal';
import { allocationAt } from './allocations';
import type { Calls } from './calls';
import { deviceAt } from './pools';

const DESCRIPTOR = CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
/** The file's name ends in its device's ordinal, which is how an importer learns that. */
const FILE_NAME = 'warpline-simulated-device-';

function inPages(value: Integer64): number {
  if (Number(value) % GRANULARITY === 0) return Number(value);
  return refuse('INVALID_VALUE', `${value} is not a multiple of the granularity, ${GRANULARITY}`);
}

function ordinalOfExported(fd: number): number {
  try {
    const [, ordinal] = readlinkSync(`/proc/self/fd/${fd}`).split(FILE_NAME);
    if (ordinal) return parseInt(ordinal);
  } catch {
    // It is not open.
  }
  return refuse('INVALID_VALUE', `Descriptor ${fd} is not exported memory of a simulated device`);
}

function wipe({ fd, bytes }: Physical): void {
  for (const size of [0, bytes]) ftruncateSync(fd, size);
}

export function virtualMemoryCalls(machine: Machine): Calls {
  const { memory, physical } = machine;
  const lingering = new Set<number>();

  function deviceOf(properties: Buffer) {
    const device = deviceAt(machine, properties, CUmemAllocationProp);
    const type = field(properties, CUmemAllocationProp.fields.type);
    if (type !== CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED) {
      refuse('INVALID_VALUE', 'The allocation type must be CU_MEM_ALLOCATION_TYPE_PINNED');
    }
    if (!device.attribute('VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED')) {
      refuse('NOT_SUPPORTED', `Device ${device.ordinal} has no virtual memory management`);
    }
    if (process.platform !== 'linux') notSimulated('virtual memory, except on Linux');
    return device;
  }

  function reserved(address: Integer64, bytes: Integer64): Mappings {
    const { mappings, ...range } = allocationAt(machine, inPages(address));
    const fits = bytes > 0 && Number(address) + inPages(bytes) <= range.address + range.bytes;
    if (mappings && fits) return mappings;
    return refuse('INVALID_VALUE', `${bytes} bytes at ${hex(address)} are not in one reservation`);
  }

  /** The driver works only on whole mappings. */
  function wholeMappings(address: Integer64, bytes: Integer64) {
    const found = reserved(address, bytes).covering(Number(address), Number(bytes));
    const total = found?.reduce((sum, mapping) => sum + mapping.bytes, 0);
    if (found && total === Number(bytes)) return found;
    return refuse('INVALID_VALUE', `${bytes} bytes at ${hex(address)} are not whole mappings`);
  }

  const read = (properties: Pointer) => readBytes(properties, CUmemAllocationProp.size);

  return {
    cuMemGetAllocationGranularity(granularity, properties) {
      deviceOf(read(properties));
      write64(granularity, GRANULARITY);
    },
    cuMemAddressReserve: (pointer, bytes, alignment, _hint, flags) =>
      writeCreated(pointer, () => {
        checkFlags(Number(flags), 0);
        if (Number(alignment) > GRANULARITY) notSimulated('alignment beyond the granularity');
        return memory.reserve(inPages(bytes)).address;
      }),
    cuMemAddressFree(address, bytes) {
      const range = allocationAt(machine, Number(address));
      if (!reserved(address, bytes).isEmpty || range.bytes !== Number(bytes)) {
        refuse('INVALID_VALUE', 'Only a whole reservation with nothing mapped can be freed');
      }
      memory.free(range);
    },
    cuMemCreate: (created, size, properties, flags) =>
      writeCreated(created, () => {
        checkFlags(Number(flags), 0);
        const [struct, bytes] = [read(properties), inPages(size)];
        const device = deviceOf(struct);
        const handleTypes = field(struct, CUmemAllocationProp.fields.requestedHandleTypes);
        if (handleTypes & ~DESCRIPTOR) notSimulated('handles other than file descriptors');
        if (bytes === 0) refuse('INVALID_VALUE', 'Cannot allocate 0 bytes');
        device.checkHealthy();
        device.take(bytes);
        const fd = memoryFile(FILE_NAME + device.ordinal);
        if (fd < 0) {
          device.giveBack(bytes);
          refuse('OUT_OF_MEMORY', 'The process has no file descriptor to spare');
        }
        ftruncateSync(fd, bytes);
        const traits = { counted: true, exportable: handleTypes !== 0 };
        return physical.add(new Physical(device, fd, bytes, traits));
      }),
    cuMemRelease(handle) {
      const found = physical.get(Number(handle));
      if (found.device.defects.has('exports-die-with-maker')) wipe(found);
      physical.delete(found);
      found.close();
    },
    cuMemMap(address, size, offset, handle, flags) {
      checkFlags(Number(flags), 0);
      const [found, bytes] = [physical.get(Number(handle)), Number(size)];
      const mappings = reserved(address, size);
      if (Number(offset) !== 0 || bytes !== found.bytes) {
        refuse('NOT_SUPPORTED', `Only all ${found.bytes} bytes of the memory can be mapped`);
      }
      const mapping = { address: Number(address), bytes, memory: found, access: new Map() };
      const { defects } = found.device;
      mappings.add(mapping);
      if (defects.has('mapping-clears-neighbour') && mappings.at(mapping.address - 1)) {
        libc().memset(mapping.address - 4, 0, 4);
      }
      if (lingering.has(mapping.address)) return found.retain();
      if (mapFileAt(mapping.address, bytes, found.fd)) return found.retain();
      mappings.delete(mapping);
      refuse('OUT_OF_MEMORY', 'The host cannot make another mapping');
    },
    cuMemUnmap(address, bytes) {
      for (const mapping of wholeMappings(address, bytes)) {
        reserved(address, bytes).delete(mapping);
        const { device } = mapping.memory;
        if (device.defects.has('unmap-waits-for-kernels')) machine.blockOn(() => true);
        if (device.defects.has('old-mapping-lingers')) lingering.add(mapping.address);
        else unmapFileAt(mapping.address, mapping.bytes);
        mapping.memory.release();
      }
    },
    cuMemSetAccess(address, bytes, descriptors, count) {
      for (const struct of readStructs(descriptors, CUmemAccessDesc.size, Number(count))) {
        const device = deviceAt(machine, struct, CUmemAccessDesc);
        const flags = field(struct, CUmemAccessDesc.fields.flags);
        const writable = flags === CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        for (const { access, memory } of wholeMappings(address, bytes)) {
          if (device !== memory.device && !device.isPeerOf(memory.device)) {
            refuse('INVALID_DEVICE', `Device ${device.ordinal} cannot reach that memory`);
          }
          if (flags === 0) access.delete(device);
          else
            access.set(
              device,
              writable || device.defects.has('read-only-ignored') ? 'write' : 'read',
            );
        }
      }
    },
    cuMemExportToShareableHandle(shareable, handle, type) {
      const found = physical.get(Number(handle));
      const { fd, traits, device } = found;
      if (device.defects.has('exports-are-blank')) wipe(found);
      if (type !== DESCRIPTOR || !traits.exportable) {
        refuse('INVALID_VALUE', 'The memory was not made for that type of handle');
      }
      const copy = duplicateDescriptor(fd);
      if (copy < 0) refuse('OPERATING_SYSTEM', 'The process has no file descriptor to spare');
      write32(shareable, copy);
    },
    cuMemImportFromShareableHandle: (created, shareable, type) =>
      writeCreated(created, () => {
        if (type !== DESCRIPTOR) notSimulated('handles other than file descriptors');
        const device = machine.device(ordinalOfExported(Number(shareable)));
        const fd = duplicateDescriptor(Number(shareable));
        if (fd < 0) refuse('OPERATING_SYSTEM', 'The process has no file descriptor to spare');
        const traits = { counted: false, exportable: false };
        return physical.add(new Physical(device, fd, fstatSync(fd).size, traits));
      }),
  };
}
