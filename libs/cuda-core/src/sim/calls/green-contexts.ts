import type { Pointer } from '../../driver/abi';
import {
  CUdevResourceType,
  CUdevSmResourceSplit_flags,
  CUgreenCtxCreate_flags,
  CUstream_flags,
} from '../../driver/generated/enums';
import { CUdevResource } from '../../driver/generated/structs';
import { roundUp } from '../../base/round-up';
import { Context } from '../context';
import type { Device } from '../device';
import { HandleTable, newHandle } from '../handles';
import type { Machine } from '../machine';
import {
  field,
  isNull,
  readBytes,
  readStructs,
  write32,
  write64,
  writeBytes,
  writeCreated,
} from '../pointers';
import { checkFlags, refuse } from '../refusal';
import type { Calls } from './calls';
import { releasePrimary, retainPrimary } from './contexts';
import { createStream } from './streams';

const { fields } = CUdevResource;
const { CU_DEV_RESOURCE_TYPE_SM } = CUdevResourceType;
const { CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING } = CUdevSmResourceSplit_flags;

// Callers copy resources about, so all that one means is kept in its private bytes.
const DEVICE_OFFSET = 4;
const SPLIT_OFFSET = 8;
const SM_MASK_OFFSET = 12;

interface SmResource {
  readonly device: Device;
  readonly smIds: readonly number[];
  /** Which split made it, or 0. */
  readonly split: number;
}

function granularity({ architecture }: Device): { minimum: number; step: number } {
  if (architecture >= 90) return { minimum: 8, step: 8 };
  return { minimum: architecture >= 80 ? 4 : 2, step: 2 };
}

function encode({ device, smIds, split }: SmResource): Buffer {
  const bytes = Buffer.alloc(CUdevResource.size);
  if (smIds.length === 0) return bytes;
  const { minimum, step } = granularity(device);
  bytes.writeUInt32LE(CU_DEV_RESOURCE_TYPE_SM, fields.type.offset);
  bytes.writeUInt32LE(device.ordinal, DEVICE_OFFSET);
  bytes.writeUInt32LE(split, SPLIT_OFFSET);
  for (const id of smIds) bytes[SM_MASK_OFFSET + (id >> 3)] |= 1 << (id & 7);
  bytes.writeUInt32LE(smIds.length, fields['sm.smCount'].offset);
  // Only CUDA 13 drivers fill these in.
  if (device.driverVersion >= 13_000) {
    bytes.writeUInt32LE(minimum, fields['sm.minSmPartitionSize'].offset);
    bytes.writeUInt32LE(step, fields['sm.smCoscheduledAlignment'].offset);
  }
  return bytes;
}

function checkType(type: number): void {
  if (type !== CU_DEV_RESOURCE_TYPE_SM) refuse('INVALID_RESOURCE_TYPE', 'Not an SM resource');
}

function decode(machine: Machine, bytes: Buffer): SmResource {
  checkType(field(bytes, fields.type));
  const device = machine.device(bytes.readUInt32LE(DEVICE_OFFSET));
  const smIds = device.smIds.filter((id) => bytes[SM_MASK_OFFSET + (id >> 3)] & (1 << (id & 7)));
  return { device, smIds, split: bytes.readUInt32LE(SPLIT_OFFSET) };
}

function writeResource(to: Pointer, type: number, { device, smIds }: Context): void {
  checkType(type);
  writeBytes(to, encode({ device, smIds, split: 0 }));
}

function misconfigured(message: string): never {
  return refuse('INVALID_RESOURCE_CONFIGURATION', message);
}

export function greenContextCalls(machine: Machine): Calls {
  const { greenContexts } = machine;
  const descriptors = new HandleTable<SmResource & { handle: number }>(
    'resource descriptor',
    'INVALID_VALUE',
  );
  let splits = 0;

  return {
    cuDeviceGetDevResource: (ordinal, resource, type) =>
      writeResource(resource, type, machine.device(ordinal).primary),
    cuCtxGetDevResource: (handle, resource, type) =>
      writeResource(resource, type, machine.contexts.get(handle)),
    cuGreenCtxGetDevResource: (handle, resource, type) =>
      writeResource(resource, type, greenContexts.get(handle).context),

    cuDevSmResourceSplitByCount(result, groupCount, input, remaining, flags, minCount) {
      const {
        device,
        smIds,
        split: earlier,
      } = decode(machine, readBytes(input, CUdevResource.size));
      checkFlags(flags, 3);
      if (earlier) misconfigured('The result of a split cannot be split again');
      if (minCount > smIds.length) misconfigured(`${minCount} SMs are more than ${smIds.length}`);
      const fine = flags & CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING;
      const { minimum, step } = fine ? { minimum: 2, step: 2 } : granularity(device);
      const size = Math.min(Math.max(minimum, roundUp(minCount, step)), smIds.length);
      const possible = Math.floor(smIds.length / size);
      if (isNull(result)) return write32(groupCount, possible);

      const count = Math.min(possible, readBytes(groupCount, 4).readUInt32LE());
      if (count === 0) refuse('INVALID_VALUE', 'There is room for no groups');
      const split = ++splits;
      const part = (from: number, to?: number) =>
        encode({ device, split, smIds: smIds.slice(from, to) });
      const groups = Array.from({ length: count }, (_, at) => part(at * size, (at + 1) * size));
      writeBytes(result, Buffer.concat(groups));
      write32(groupCount, count);
      if (!isNull(remaining)) writeBytes(remaining, part(count * size));
    },
    cuDevResourceGenerateDesc: (descriptor, resources, count) =>
      writeCreated(descriptor, () => {
        if (count === 0) refuse('INVALID_VALUE', 'A descriptor needs a resource');
        const structs = readStructs(resources, CUdevResource.size, count);
        const parts = structs.map((bytes) => decode(machine, bytes));
        const [{ device, split }] = parts;
        // cuda.h says that groups from two splits are refused, but the driver takes them.
        const smIds = [...new Set(parts.flatMap((part) => part.smIds))];
        return descriptors.add({ handle: newHandle(), device, split, smIds });
      }),

    cuGreenCtxCreate: (created, descriptor, ordinal, flags) =>
      writeCreated(created, () => {
        const { device, smIds } = descriptors.get(descriptor);
        if (device !== machine.device(ordinal)) misconfigured("The SMs are another device's");
        if (flags !== CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM) {
          refuse('INVALID_VALUE', 'CU_GREEN_CTX_DEFAULT_STREAM is required');
        }
        retainPrimary(machine, device);
        const context = new Context(device, 'green', smIds);
        machine.contexts.add(context);
        return greenContexts.add({ handle: newHandle(), context });
      }),
    cuGreenCtxDestroy(handle) {
      const green = greenContexts.get(handle);
      machine.blockOn((context) => context === green.context);
      releasePrimary(machine, green.context.device);
      greenContexts.delete(green);
      machine.contexts.delete(green.context);
    },
    cuCtxFromGreenCtx: (context, handle) =>
      write64(context, greenContexts.get(handle).context.handle),
    cuGreenCtxStreamCreate(stream, handle, flags, priority) {
      const context = machine.usable(greenContexts.get(handle).context);
      if (flags !== CUstream_flags.CU_STREAM_NON_BLOCKING) {
        refuse('INVALID_VALUE', 'CU_STREAM_NON_BLOCKING is required');
      }
      writeCreated(stream, () => createStream(machine, context, flags, priority));
    },
    cuStreamGetGreenCtx(handle, green) {
      const { context } = machine.stream(handle);
      write64(green, greenContexts.all().find((item) => item.context === context)?.handle ?? 0);
    },
  };
}
