import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { scratchWorkspace } from './testing/scratch-workspace';

describe("Nx's cache of cuda-core's tests", () => {
  let workspace;
  let variables;

  /** Asks Nx for the tests, and says whether it really ran them. */
  function reruns() {
    const marker = join(workspace.folder, 'ran');
    rmSync(marker, { force: true });
    const run = workspace.nx(['run', 'cuda-core:test', '--excludeTaskDependencies'], variables);
    expect(run).toMatchObject({ status: 0 });
    return existsSync(marker);
  }

  beforeAll(() => {
    workspace = scratchWorkspace(['libs/ptx', 'libs/cuda-core', 'libs/model-cache']);
    // Only the command is replaced. The inputs are the real ones.
    workspace.write(
      'libs/cuda-core/project.json',
      JSON.stringify({ targets: { test: { options: { command: 'touch ../../ran; true' } } } }),
    );
    variables = { WARPLINE_TEST_BACKEND: 'sim', WARPLINE_MODELS: join(workspace.folder, 'models') };
    expect(reruns()).toBe(true);
  });
  afterAll(() => workspace.remove());

  it('is used after a change to model-cache, or to the tests of ptx', () => {
    workspace.write('libs/model-cache/src/index.ts', 'export const changed = 1;\n');
    workspace.write('libs/ptx/src/new.spec.ts', '');
    expect(reruns()).toBe(false);
  });

  it.each([
    ['a .cu file', 'libs/cuda-core/kernels/new.cu'],
    ['a library below it', 'libs/ptx/src/new.ts'],
    ['the toolchain', '.toolchain/lib/libnvrtc.so.12'],
    ['the models', 'models/expected.json'],
  ])('is not used after a change to %s', (_, path) => {
    workspace.write(path, '// new\n');
    expect(reruns()).toBe(true);
  });

  it('is not used after a change of backend', () => {
    variables.WARPLINE_TEST_BACKEND = 'cuda';
    expect(reruns()).toBe(true);
  });

  it.each(['WARPLINE_BACKEND', 'WARPLINE_LIBCUDA', 'WARPLINE_LIBNVRTC', 'CUDA_HOME'])(
    'is keyed by %s',
    (name) => {
      const fingerprint = (value) =>
        workspace.node('tools/workspace/machine-fingerprint.js', [], { [name]: value }).stdout;
      expect(fingerprint('one')).toBe(fingerprint('one'));
      expect(fingerprint('one')).not.toBe(fingerprint('other'));
    },
  );
});
