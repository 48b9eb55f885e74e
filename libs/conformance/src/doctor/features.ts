import type { Diagnosis, Feature } from './diagnosis';

type Found = Pick<Diagnosis, 'backend' | 'nvrtc' | 'cublas' | 'nccl' | 'peers' | 'problems'>;

/** A device that ran a kernel, and what it has of the things that some devices lack. */
export interface WorkingDevice {
  readonly ordinal: number;
  readonly virtualMemory: boolean;
  readonly exports: boolean;
  readonly managedMemory: boolean;
  readonly partitions: boolean;
}

/** What a machine can use, given what was found on it. */
export function featuresOf(found: Found, working: readonly WorkingDevice[]): Feature[] {
  const { backend, nvrtc, cublas, nccl, peers, problems } = found;
  const has = (code: string) => problems.some((problem) => problem.code === code);
  const unless = (present: unknown, lack: string) => (present ? null : lack);
  const device = unless(working.length > 0 && !has('DRIVER_TOO_OLD'), 'a working GPU and driver');
  const needs = (ability: Exclude<keyof WorkingDevice, 'ordinal'>, lack: string) =>
    device ??
    unless(
      working.some((one) => one[ability]),
      lack,
    );
  const virtual = needs('virtualMemory', 'a GPU with virtual memory');
  const compiler = unless(nvrtc && !has('NVRTC_FAILED'), 'a working NVRTC');
  const older = unless(!has('NVRTC_NEWER_THAN_DRIVER'), 'an NVRTC that suits the driver');
  const simulated = backend === 'sim';
  const linked = peers.some(({ status }) => status === 'working');

  const rows: [id: string, name: string, lacks: string | null][] = [
    ['llm', 'Chatting with and serving models', virtual],
    ['arrays', 'Arrays', device],
    ['kernels', 'Running compiled kernels', device],
    ['models', 'Loading models', virtual],
    [
      'sharing',
      'Sharing memory between processes',
      virtual ?? needs('exports', 'a GPU that exports memory'),
    ],
    ['managed-memory', 'Managed memory', needs('managedMemory', 'a GPU that has it')],
    ['partitions', 'Partitions of a GPU', needs('partitions', 'a driver for CUDA 12.5')],
    ['compile', 'Compiling CUDA C++', compiler ?? older],
    ['blas', 'Matrix products with cuBLAS', device ?? unless(cublas ?? simulated, 'cuBLAS')],
    ['peer-access', 'Direct copies between GPUs', unless(linked, 'two GPUs with peer access')],
    ['nccl', 'NCCL collectives', device ?? unless(nccl ?? simulated, 'NCCL')],
  ];
  return rows.map(([id, name, lacks]) => ({ id, name, usable: lacks === null, lacks }));
}
