import { existsSync, readdirSync, readFileSync } from 'node:fs';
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
    .flatMap((packages) => entriesOf(join(packages, 'nvidia'), /^(cu\d+|cublas|nccl|cuda_\w+)$/));
  return [...entriesOf(join(prefix, 'targets'), target), prefix, ...wheels];
}

/** How far a folder's headers are from a release: the same, its major, unknown, or another major. */
function distance(root: string, release: number): number {
  const header = join(root, 'include/cuda_runtime_api.h');
  const text = existsSync(header) ? readFileSync(header, 'latin1') : '';
  const version = Number(/^#define CUDART_VERSION\s+(\d+)/m.exec(text)?.[1]);
  if (version === release) return 0;
  if (Math.floor(version / 1000) === Math.floor(release / 1000)) return 1;
  return Number.isNaN(version) ? 2 : 3;
}

/**
 * The include folders that best match a library of a release such as 12040. Of equally good ones, those
 * of its own toolkit come first.
 */
export function includeFolders(libraryPath: string, release: number): string[] {
  const own = dirname(dirname(libraryPath));
  const [root] = [
    own,
    join(own, '../cuda_runtime'),
    // Debian keeps libraries one level deeper, in lib/x86_64-linux-gnu.
    dirname(own),
    ...[...namedPrefixes(), ...usualPrefixes()].flatMap(toolkitRoots),
  ]
    .filter((candidate) => existsSync(join(candidate, 'include/cuda_fp16.h')))
    .sort((a, b) => distance(a, release) - distance(b, release));
  if (!root) return [];
  // CUDA 13 moved libcu++ into a subfolder, and pip's CUDA 12 splits the headers over packages.
  return ['include', 'include/cccl', '../cuda_cccl/include', '../cuda_nvcc/include']
    .map((folder) => join(root, folder))
    .filter((folder) => existsSync(folder));
}
