import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The folder of CUDA 13.0's `cuda.h`: the one that CI installs, or a toolkit's. */
export function findHeaders(): string | undefined {
  const installed = join(__dirname, '../../../.toolchain/cuda-13/targets/x86_64-linux');
  return [installed, process.env['CUDA_HOME'] ?? '', '/usr/local/cuda']
    .map((prefix) => join(prefix, 'include'))
    .filter((folder) => existsSync(join(folder, 'cuda.h')))
    .find((folder) => readFileSync(join(folder, 'cuda.h'), 'utf8').includes('CUDA_VERSION 13000'));
}
