import { existsSync, readdirSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';

const PREFIX_VARIABLES = ['CUDA_HOME', 'CUDA_PATH', 'CONDA_PREFIX', 'VIRTUAL_ENV'];

/** The paths in a folder whose names match, highest version first. None if it cannot be read. */
export function entriesOf(folder: string, pattern: RegExp): string[] {
  try {
    return readdirSync(folder)
      .filter((name) => pattern.test(name))
      .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
      .map((name) => join(folder, name));
  } catch {
    return [];
  }
}

/** The installations that the environment names. */
export function namedPrefixes(): string[] {
  return PREFIX_VARIABLES.flatMap((name) => process.env[name] || []);
}

/** Where a toolkit or pip's packages lie when nothing names them. */
export function usualPrefixes(): string[] {
  const { PATH = '', HOME } = process.env;
  const holding = (program: string): string[] =>
    PATH.split(delimiter)
      .filter((folder) => folder.startsWith('/') && existsSync(join(folder, program)))
      .map((folder) => dirname(folder));
  const user = HOME ? [join(HOME, '.local')] : [];
  const prefixes = [...holding('nvcc'), '/usr/local/cuda', '/opt/cuda', ...holding('python3')];
  return [...new Set([...prefixes, ...user, '/usr/local'])];
}

/** The folders under a prefix that may have CUDA's `lib` and `include`: toolkit, conda and pip. */
export function toolkitRoots(prefix: string): string[] {
  const target = process.arch === 'x64' ? /^x86_64-linux$/ : /^(sbsa|aarch64)-linux$/;
  const wheels = entriesOf(join(prefix, 'lib'), /^python3/)
    .flatMap((python) => entriesOf(python, /^(site|dist)-packages$/))
    .flatMap((packages) => entriesOf(join(packages, 'nvidia'), /^(cu\d+|cublas|cuda_\w+)$/));
  return [...entriesOf(join(prefix, 'targets'), target), prefix, ...wheels];
}

/** The include folders of the toolkit that a library is part of, or else of any that is found. */
export function includeFolders(libraryPath: string): string[] {
  const own = dirname(dirname(libraryPath));
  const root = [
    own,
    join(own, '../cuda_runtime'),
    // Debian keeps libraries one level deeper, in lib/x86_64-linux-gnu.
    dirname(own),
    ...[...namedPrefixes(), ...usualPrefixes()].flatMap(toolkitRoots),
  ].find((candidate) => existsSync(join(candidate, 'include/cuda_fp16.h')));
  if (!root) return [];
  // CUDA 13 moved libcu++ into a subfolder, and pip's CUDA 12 splits the headers over packages.
  return ['include', 'include/cccl', '../cuda_cccl/include', '../cuda_nvcc/include']
    .map((folder) => join(root, folder))
    .filter((folder) => existsSync(folder));
}
