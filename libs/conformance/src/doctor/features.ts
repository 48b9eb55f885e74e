import type { Diagnosis, Feature } from './diagnosis';

type Found = Pick<Diagnosis, 'backend' | 'nvrtc' | 'cublas' | 'nccl' | 'peers' | 'problems'>;

/** What a machine can use, given what was found on it and the ordinals of the devices that work. */
export function featuresOf(found: Found, working: readonly number[]): Feature[] {
  const { backend, nvrtc, cublas, nccl, peers, problems } = found;
  const has = (code: string) => problems.some((problem) => problem.code === code);
  const unless = (present: unknown, lack: string) => (present ? null : lack);
  const device = unless(working.length > 0 && !has('DRIVER_TOO_OLD'), 'a working GPU and driver');
  const compiler = unless(nvrtc && !has('NVRTC_FAILED'), 'a working NVRTC');
  const older = unless(!has('NVRTC_NEWER_THAN_DRIVER'), 'an NVRTC that suits the driver');
  const simulated = backend === 'sim';
  const linked = peers.some(({ status }) => status === 'working');

  const rows: [id: string, name: string, lacks: string | null][] = [
    ['llm', 'Chatting with and serving models', device],
    ['arrays', 'Arrays', device],
    ['kernels', 'Running compiled kernels, and loading models', device],
    ['compile', 'Compiling CUDA C++', compiler ?? older],
    ['blas', 'Matrix products with cuBLAS', device ?? unless(cublas ?? simulated, 'cuBLAS')],
    ['peer-access', 'Direct copies between GPUs', unless(linked, 'two GPUs with peer access')],
    ['nccl', 'NCCL collectives', device ?? unless(nccl ?? simulated, 'NCCL')],
  ];
  return rows.map(([id, name, lacks]) => ({ id, name, usable: lacks === null, lacks }));
}
