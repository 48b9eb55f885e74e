import type { DeviceAttribute } from '../../driver/device-attribute';
import type { Pointer } from '../../driver/abi';
import {
  CUdevice_attribute,
  CUdevice_P2PAttribute,
  CUmoduleLoadingMode,
  CUresult,
} from '../../driver/generated/enums';
import { resultName } from '../../driver/result-names';
import { libc } from '../../native/libc';
import type { Device } from '../device';
import type { Machine } from '../machine';
import { readText, staticText, write32, write64, writeBytes, writeText } from '../pointers';
import { checkFlags, refuse } from '../refusal';
import type { Calls } from './calls';

const ATTRIBUTE_NAMES = new Map<number, DeviceAttribute[]>();
for (const [name, value] of Object.entries(CUdevice_attribute)) {
  // Some attributes have an old name as well as a new one.
  const short = name.replace('CU_DEVICE_ATTRIBUTE_', '') as DeviceAttribute;
  if (short !== 'MAX') ATTRIBUTE_NAMES.set(value, [...(ATTRIBUTE_NAMES.get(value) ?? []), short]);
}

function pciAddress(device: Device): string {
  const part = (name: DeviceAttribute, digits: number) =>
    device.attribute(name).toString(16).toUpperCase().padStart(digits, '0');
  return `${part('PCI_DOMAIN_ID', 4)}:${part('PCI_BUS_ID', 2)}:${part('PCI_DEVICE_ID', 2)}.0`;
}

function describeResult(result: number, text: Pointer, describe: (name: string) => string): void {
  const known = Object.values<number>(CUresult).includes(result);
  write64(text, known ? staticText(describe(resultName(result))) : 0);
  if (!known) refuse('INVALID_VALUE', `${result} is not a CUresult`);
}

export function deviceCalls(machine: Machine): Calls {
  return {
    cuInit(flags) {
      checkFlags(flags, 0);
      // Like the real driver, read the process's environment and not a worker's or jest's copy.
      const asked = libc().getenv('CUDA_MODULE_LOADING') === 'EAGER';
      const ignored = machine.devices.some(({ defects }) => defects.has('eager-loading-ignored'));
      machine.loading ??= asked && !ignored ? 'eager' : 'lazy';
    },
    cuDriverGetVersion: (version) => write32(version, machine.settings.driverVersion),
    cuGetErrorName: (result, text) => describeResult(result, text, (name) => name),
    cuGetErrorString: (result, text) =>
      describeResult(result, text, (name) =>
        name
          .replace(/^CUDA_(ERROR_)?/, '')
          .replaceAll('_', ' ')
          .toLowerCase(),
      ),
    cuModuleGetLoadingMode(mode) {
      const { CU_MODULE_EAGER_LOADING, CU_MODULE_LAZY_LOADING } = CUmoduleLoadingMode;
      write32(mode, machine.loading === 'eager' ? CU_MODULE_EAGER_LOADING : CU_MODULE_LAZY_LOADING);
    },

    cuDeviceGetCount: (count) => write32(count, machine.devices.length),
    cuDeviceGet: (device, ordinal) => write32(device, machine.device(ordinal).ordinal),
    cuDeviceGetName: (name, capacity, ordinal) =>
      void writeText(name, capacity, machine.device(ordinal).profile.name),
    cuDeviceGetUuid: (uuid, ordinal) =>
      writeBytes(uuid, Buffer.from(`warpline-sim-00${machine.device(ordinal).ordinal}`)),
    cuDeviceGetPCIBusId: (text, capacity, ordinal) =>
      void writeText(text, capacity, pciAddress(machine.device(ordinal))),
    cuDeviceGetByPCIBusId(ordinal, text) {
      const address = readText(text).toUpperCase();
      const device = machine.devices.find((candidate) => pciAddress(candidate) === address);
      write32(ordinal, (device ?? refuse('INVALID_DEVICE', 'No device is there')).ordinal);
    },
    cuDeviceTotalMem: (bytes, ordinal) => write64(bytes, machine.device(ordinal).profile.memory),
    cuDeviceGetAttribute(value, attribute, ordinal) {
      const device = machine.device(ordinal);
      const names =
        ATTRIBUTE_NAMES.get(attribute) ?? refuse('INVALID_VALUE', `No attribute ${attribute}`);
      write32(value, names.map((name) => device.attribute(name)).find(Boolean) ?? 0);
    },
    cuDeviceCanAccessPeer: (can, ordinal, peer) =>
      write32(can, Number(machine.device(ordinal).isPeerOf(machine.device(peer)))),
    cuDeviceGetP2PAttribute(value, attribute, from, to) {
      const [source, target] = [machine.device(from), machine.device(to)];
      if (source === target) refuse('INVALID_DEVICE', 'A device is not its own peer');
      const offered: number[] = [
        CUdevice_P2PAttribute.CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED,
        CUdevice_P2PAttribute.CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
      ];
      write32(value, Number(offered.includes(attribute) && source.isPeerOf(target)));
    },
  };
}
