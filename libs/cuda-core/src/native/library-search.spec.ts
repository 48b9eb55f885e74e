import { companionOf, findLibrary, toolkitCandidates } from './library-search';
import { SharedLibrary } from './shared-library';
import { thrownBy, useSandbox } from './testing/prerequisites';
import { includeFolders } from './toolkit-folders';

const sandbox = useSandbox();
const VARIABLES = ['CUDA_HOME', 'CUDA_PATH', 'CONDA_PREFIX', 'VIRTUAL_ENV'];
const WHEELS = 'lib/python3.12/site-packages/nvidia';
const TARGET = `targets/${process.arch === 'x64' ? 'x86_64' : 'sbsa'}-linux`;

beforeEach(() => VARIABLES.forEach((name) => delete process.env[name]));

const loadable = (newestMajor?: number) =>
  [...toolkitCandidates('libtest', newestMajor)].filter(
    (candidate) => typeof candidate === 'string',
  );

it.each([
  ['CUDA_HOME', 'lib64/libtest.so.12'],
  ['CUDA_PATH', `${TARGET}/lib/libtest.so.13`],
  ['CONDA_PREFIX', 'lib/libtest.so.12'],
  ['CONDA_PREFIX', `${WHEELS}/cu13/lib/libtest.so.13`],
  ['VIRTUAL_ENV', `${WHEELS}/cuda_nvrtc/lib/libtest.so.12`],
])("looks under %s for %s, before the loader's path", (variable, file) => {
  process.env[variable] = sandbox.path();
  const path = sandbox.write(file);
  expect(loadable()).toEqual([path, 'libtest.so.13', 'libtest.so.12']);
});

it('looks among the packages of a Python on the path, last', () => {
  sandbox.write('bin/python3');
  process.env.PATH = sandbox.path('bin');
  const path = sandbox.write(`${WHEELS}/cu13/lib/libtest.so.13`);
  expect(loadable()).toEqual(['libtest.so.13', 'libtest.so.12', path]);
});

it('takes the newest release that the driver runs, and neither a stub nor an old one', () => {
  process.env.CUDA_HOME = sandbox.path();
  const [, v12, v13] = [11, 12, 13].map((major) => sandbox.write(`lib64/libtest.so.${major}`));
  sandbox.write('lib64/stubs/libtest.so.12');
  expect(loadable().slice(0, 3)).toEqual([v13, v12, 'libtest.so.13']);
  expect(loadable(12)).toEqual([v12, 'libtest.so.12']);
});

it('lists every place that it tried, with the reason and the advice', () => {
  process.env.CUDA_HOME = sandbox.path('empty');
  process.env.CONDA_PREFIX = sandbox.path('conda');
  const damaged = sandbox.write('conda/lib/libtest.so.12', 'text');
  const tooNew = sandbox.write('conda/lib/libtest.so.13');
  const error = thrownBy(() =>
    findLibrary({
      title: 'The test library',
      code: 'NO_NVRTC',
      variable: 'WARPLINE_LIBTEST',
      candidates: () => toolkitCandidates('libtest', 12),
      open: (name) => new SharedLibrary(name, 'test'),
      advice: () => 'Install it.',
    }),
  );
  expect(error.tried.slice(0, 4)).toEqual([
    { path: sandbox.path('empty'), reason: 'not found' },
    { path: tooNew, reason: 'needs a CUDA 13 driver' },
    { path: damaged, reason: 'file too short' },
    { path: 'libtest.so.12', reason: 'not found' },
  ]);
  for (const { path } of error.tried) expect(error.message).toContain(path);
  expect(error.message.split('\n').slice(1)).toEqual(['Install it.']);
});

it('finds the built-ins of the same version beside a library', () => {
  sandbox.write('libnvrtc-builtins.so.12.10');
  sandbox.write('libnvrtc-builtins.so.12.0');
  const builtins = sandbox.write('libnvrtc-builtins.so.12.1');
  expect(companionOf(sandbox.path('libnvrtc.so.12'), 'libnvrtc-builtins.so.12.1')).toBe(builtins);
});

it.each([
  ['lib64', ['include']],
  ['lib/x86_64-linux-gnu', ['include']],
  [`${WHEELS}/cu13/lib`, [`${WHEELS}/cu13/include`, `${WHEELS}/cu13/include/cccl`]],
  [`${WHEELS}/cuda_nvrtc/lib`, [`${WHEELS}/cuda_runtime/include`, `${WHEELS}/cuda_cccl/include`]],
])('finds the headers that go with a library in %s', (folder, includes) => {
  includes.forEach((include) => sandbox.write(`${include}/cuda_fp16.h`));
  const library = sandbox.write(`${folder}/libnvrtc.so.12`);
  expect(includeFolders(library, 12000)).toEqual(includes.map((include) => sandbox.path(include)));
});

it("prefers the headers of the library's release, then of its major release, to those beside it", () => {
  for (const [name, version] of Object.entries({ own: 13000, near: 12080, exact: 12040 })) {
    sandbox.write(`${name}/include/cuda_fp16.h`);
    sandbox.write(`${name}/include/cuda_runtime_api.h`, `#define CUDART_VERSION  ${version}\n`);
  }
  process.env.CUDA_HOME = sandbox.path('near');
  process.env.CONDA_PREFIX = sandbox.path('exact');
  const chosen = (release) => includeFolders(sandbox.path('own/lib/libnvrtc.so.12'), release);
  expect([12040, 12010].flatMap(chosen)).toEqual(
    ['exact/include', 'near/include'].map(sandbox.path),
  );
});
