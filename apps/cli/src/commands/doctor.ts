import type { Diagnosis, Finding, FoundLibrary } from '@warpline/conformance';
import { type BackendOptions, addBackendFlags, backendSettings } from '../backend';
import type { CommandDefinition } from '../command';
import { counted, printable, size, table } from '../terminal';

function libraryRow(title: string, library: FoundLibrary | null, prefix = ''): string[] {
  return [title, library ? `${prefix}${library.version}, ${library.path}` : 'not found'];
}

function findingLines(title: string, findings: readonly Finding[]): string[] {
  return findings.flatMap(({ message, fix }) =>
    `\n${title}: ${message}\n  Fix: ${fix}`.split('\n').map(printable),
  );
}

function describe(diagnosis: Diagnosis): string {
  const { backend, driver, devices, peers, nvrtc, cublas, nccl, problems, warnings } = diagnosis;
  const simulable = (title: string, library: FoundLibrary | null) =>
    backend === 'sim' && !library ? [title, 'simulated'] : libraryRow(title, library);
  const found = table([
    ['Backend', backend === 'sim' ? 'sim (not hardware)' : backend],
    libraryRow('Driver', driver, 'CUDA '),
    ...(devices.length === 0 ? [['Devices', 'none']] : []),
    ...devices.map(({ ordinal, name, computeCapability, totalMemory, uuid, pciAddress }) => [
      `Device ${ordinal}`,
      `${name}, compute ${computeCapability}, ${size(totalMemory)}, ${uuid}, PCI ${pciAddress}`,
    ]),
    ...[...new Set(peers.map(({ status }) => status))].map((status) => [
      'Peer access',
      `${status}: ${peers.flatMap((link) => (link.status === status ? link.devices.join('-') : [])).join(' ')}`,
    ]),
    libraryRow('NVRTC', nvrtc),
    simulable('cuBLAS', cublas),
    simulable('NCCL', nccl),
  ]);
  return [
    found,
    '',
    table(
      diagnosis.features.map(({ name, lacks }) => [name, lacks ? `no: needs ${lacks}` : 'yes']),
    ),
    ...findingLines('Warning', warnings),
    ...findingLines('Problem', problems),
    ...(diagnosis.ok ? ['', 'No problems found.'] : []),
  ].join('\n');
}

/** `warpline doctor` */
export const doctorCommand: CommandDefinition<BackendOptions> = {
  name: 'doctor',
  summary: 'Say what was found, what this machine can use, and how to fix the rest',
  configure(command) {
    addBackendFlags(command);
  },
  async run(options) {
    const { diagnose } = await import('@warpline/conformance');
    const report = await diagnose(backendSettings(options));
    return {
      report,
      text: () => describe(report),
      problem: report.ok ? undefined : `Found ${counted(report.problems.length, 'problem')}.`,
      status: report.devices.length === 0 ? 3 : 1,
    };
  },
};
