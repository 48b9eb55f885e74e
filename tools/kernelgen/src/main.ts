import { existsSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { findNvrtc } from '@warpline/cuda-core';
import { findKernelFolders, findStaleFiles, refresh } from './generate';

const WORKSPACE = join(__dirname, '../../..');

/** Takes the NVRTC that CI installs, since only 12.0 writes PTX that every CUDA 12 driver loads. */
function chooseNvrtc(): void {
  const toolchain = join(WORKSPACE, '.toolchain');
  if (existsSync(toolchain)) process.env.CUDA_HOME = toolchain;
  const { path, version } = findNvrtc();
  if (version !== '12.0') throw new Error(`${path} is NVRTC ${version}, but the kernels need 12.0`);
}

/** Usage: `node tools/kernelgen/dist/main.js [--check] [FOLDER...]`. */
async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    options: { check: { type: 'boolean', default: false } },
    allowPositionals: true,
  });
  const roots = positionals.length > 0 ? positionals.map((path) => resolve(path)) : [WORKSPACE];
  const folders = roots.flatMap(findKernelFolders);
  if (folders.length === 0) throw new Error(`There is no kernels folder in ${roots.join(' or ')}`);
  chooseNvrtc();
  for (const folder of folders) {
    for (const file of await findStaleFiles(folder)) {
      const path = relative('.', file.path);
      if (values.check) {
        console.error(`${path} is stale. Run the generator without --check.`);
        process.exitCode = 1;
      } else {
        refresh(file);
        console.log(`${file.text === undefined ? 'Removed' : 'Wrote'} ${path}`);
      }
    }
  }
}

main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
