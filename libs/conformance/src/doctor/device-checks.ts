import { type Context, type Cuda, type Device, ptr, u32 } from '@warpline/cuda-core';
import { openGroup } from '@warpline/multigpu';
import { checkEqual } from '../case/checks';
import { basicsModule } from '../kernels/generated';
import { identify } from '../report/report';
import { mix, stepped, words } from '../reference/words';
import type { DeviceFacts, Finding, Findings, PeerLink } from './diagnosis';
import type { WorkingDevice } from './features';

/** A healthy device needs a few milliseconds. */
const PATIENCE_MS = 10_000;

export function describeDevice(device: Device): DeviceFacts {
  const { computeCapability, totalMemory } = device;
  const { major, minor } = computeCapability;
  return { ...identify(device), computeCapability: `${major}.${minor}`, totalMemory };
}

async function runKernel(context: Context): Promise<void> {
  const input = words(1000, mix);
  const step = context.loadModule(basicsModule.ptx).kernel('step', [ptr(u32), ptr(u32), u32, u32]);
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const data = await context.upload(input, { signal });
  step.launch({ grid: 4, block: 256 }, data, data, data.length, 1);
  checkEqual(await data.download({ signal }), stepped(input, 1), 'Its result');
}

function examineFeatures(device: Device, { warnings }: Findings): void {
  if (device.attribute('CONCURRENT_MANAGED_ACCESS')) return;
  const lack = device.attribute('MANAGED_MEMORY')
    ? 'no concurrent managed access, as on WSL: prefetch and advice are refused, and the host is kept off managed memory while kernels run'
    : 'no managed memory';
  warnings.push({
    code: 'LIMITED_MANAGED_MEMORY',
    message: `Device ${device.ordinal} has ${lack}.`,
    fix: 'Use device or pinned memory instead.',
  });
}

const title = ({ ordinal, uuid, pciAddress }: DeviceFacts) =>
  `Device ${ordinal} (${uuid}, PCI ${pciAddress})`;

export const deviceFailure = (device: DeviceFacts): Finding => ({
  code: 'DEVICE_FAILED',
  message: `${title(device)} could not run a small kernel.`,
  fix: `Look at nvidia-smi and dmesg, and run warpline conformance --devices ${device.ordinal}.`,
});

/** Runs a kernel on a device. Resolves to null if it is too old, and rejects if it does not work. */
export async function examineDevice(
  cuda: Cuda,
  ordinal: number,
  findings: Findings,
): Promise<WorkingDevice | null> {
  const device = cuda.device(ordinal);
  if (device.computeCapability.major < 7) {
    const facts = describeDevice(device);
    findings.problems.push({
      code: 'DEVICE_TOO_OLD',
      message: `${title(facts)} has compute capability ${facts.computeCapability}, and Warpline needs 7.0.`,
      fix: 'Use a newer GPU, and leave this one out of CUDA_VISIBLE_DEVICES.',
    });
    return null;
  }
  examineFeatures(device, findings);
  using context = device.primaryContext();
  await runKernel(context);
  return {
    ordinal,
    virtualMemory: !!device.attribute('VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED'),
    exports: !!device.attribute('HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED'),
    managedMemory: !!device.attribute('MANAGED_MEMORY'),
    partitions: cuda.driver.has('cuGreenCtxStreamCreate'),
  };
}

/** Sends a pattern between each pair of devices that is offered peer access. */
export async function examinePeers(
  cuda: Cuda,
  devices: number[],
  { problems }: Findings,
): Promise<PeerLink[]> {
  await using group = await openGroup(cuda, { devices });
  const links: PeerLink[] = [];
  for (const [a, row] of group.topology.entries()) {
    for (const [b, { status, reason }] of row.entries()) {
      if (b <= a) continue;
      links.push({ devices: [devices[a], devices[b]], status });
      if (status !== 'broken') continue;
      problems.push({
        code: 'BROKEN_PEER_ACCESS',
        message: `Peer access between devices ${devices[a]} and ${devices[b]} is offered but does not work: ${reason}`,
        fix: 'Turn off the IOMMU or set it to passthrough, and turn off PCIe ACS. Until then, groups copy through the host.',
      });
    }
  }
  return links;
}
