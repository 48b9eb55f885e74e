// Prints whatever outside the checkout decides which tests run and what they meet. Nx hashes the
// output, so a result is replayed only where all of it is the same. It is plain JavaScript because
// it runs before anything is built.
const { existsSync, readdirSync, statSync } = require('node:fs');
const { delimiter, join, resolve } = require('node:path');

const root = resolve(__dirname, '../..');
const { env } = process;

/** Names and sizes of a folder's entries, or null if there is no such folder. */
function listing(folder) {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return null;
  return readdirSync(folder)
    .sort()
    .map((name) => [name, statSync(join(folder, name), { throwIfNoEntry: false })?.size]);
}

const variables = Object.entries(env)
  .filter(([name]) => /^(WARPLINE_|CUDA_|CONDA_PREFIX$|VIRTUAL_ENV$|LD_LIBRARY_PATH$)/.test(name))
  .sort();

const toolkits = [
  join(root, '.toolchain'),
  join(root, '.toolchain/cuda-13/targets/x86_64-linux'),
  '/usr/local/cuda',
  ...[env.CUDA_HOME, env.CUDA_PATH, env.CONDA_PREFIX, env.VIRTUAL_ENV].filter(Boolean),
].map((prefix) => ['bin', 'include', 'lib', 'lib64'].map((part) => listing(join(prefix, part))));

const programs = ['cc', 'gcc', 'g++', 'nvcc', 'ptxas', 'script', 'xz'].filter((name) =>
  (env.PATH ?? '').split(delimiter).some((folder) => existsSync(join(folder, name))),
);

console.log(
  JSON.stringify({
    node: [process.version, process.platform, process.arch],
    gpu: existsSync('/dev/nvidiactl'),
    models: listing(env.WARPLINE_MODELS ?? join(root, '../shared/models')),
    variables,
    toolkits,
    programs,
  }),
);
