import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { compile, findNvrtc } from '@warpline/cuda-core';
import type { Family } from './cases/families';

async function compileFile(fileName: string, flags: string[]) {
  const source = readFileSync(fileName, 'utf8');
  const { ptx } = await compile(source, { fileName, flags, arch: 'sm_90', cache: false });
  // The PTX is checked in, and where this machine keeps its files is of no interest.
  return { ptx: ptx.replace(/^(\s*\.file\s+\d+\s+").*\//gm, '$1') };
}

/** The whole kernels in `folder` as this machine's NVRTC builds them, optimised and with `-G`. */
export function localBuilds(folder: string): Promise<Family>[] {
  const files = readdirSync(folder).filter((file) => file.endsWith('.cu'));
  return Object.entries({ optimised: [], debug: ['-G'] }).map(async ([build, flags]) => ({
    name: `kernels-nvrtc-${parseInt(findNvrtc().version)}-${build}`,
    modules: await Promise.all(files.map((file) => compileFile(join(folder, file), flags))),
  }));
}
