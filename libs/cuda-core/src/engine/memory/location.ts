import type { FieldLayout } from '../../driver/abi';
import { CUmemAccess_flags, CUmemLocationType } from '../../driver/generated/enums';
import { CUmemAccessDesc } from '../../driver/generated/structs';
import type { DeviceState } from '../context/device-state';

/** A zeroed struct whose `location` is a device. */
export function locatedOn(
  device: DeviceState,
  { size, fields }: { size: number; fields: Record<'location.type' | 'location.id', FieldLayout> },
): Buffer {
  const struct = Buffer.alloc(size);
  struct.writeInt32LE(
    CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE,
    fields['location.type'].offset,
  );
  struct.writeInt32LE(device.ordinal, fields['location.id'].offset);
  return struct;
}

/** The `CUmemAccessDesc` that lets a device use memory. */
export function accessFor(device: DeviceState, readOnly = false): Buffer {
  const access = locatedOn(device, CUmemAccessDesc);
  const flags = CUmemAccess_flags[`CU_MEM_ACCESS_FLAGS_PROT_${readOnly ? 'READ' : 'READWRITE'}`];
  access.writeInt32LE(flags, CUmemAccessDesc.fields.flags.offset);
  return access;
}
