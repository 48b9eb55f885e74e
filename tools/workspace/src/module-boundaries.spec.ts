import { scratchWorkspace } from './testing/scratch-workspace';

const cases = [
  ['libs/model-cache/src/down.ts', "import '@warpline/cuda-core';", true],
  ['libs/cuda-core/src/native.ts', "import 'koffi';", true],
  ['libs/cuda-core/src/transfer/down.ts', "import '../engine/runtime';", true],
  ['libs/cuda-core/src/engine/queue/up.ts', "import '../../api/context';", false],
  ['libs/cuda-core/src/base/up.ts', "export type { Driver } from '../driver/seam';", false],
  ['libs/ptx/src/up.ts', "import '@warpline/cuda-core';", false],
  ['libs/cuda-core/src/up.spec.ts', "import '@warpline/model-cache';", false],
  ['libs/multigpu/src/across.ts', "import '@warpline/model-cache';", false],
  ['libs/model-cache/src/across.ts', "import '@warpline/multigpu';", false],
  ['tools/bindgen/src/library.ts', "import '@warpline/ptx';", false],
  ['libs/model-cache/src/native.ts', "import 'koffi';", false],
  ['libs/model-cache/src/native.spec.ts', "require('koffi');", false],
] as const;

describe('the lint rules for imports', () => {
  let workspace;
  let reports;

  beforeAll(() => {
    workspace = scratchWorkspace(new Set(cases.map(([path]) => path.split('/src/')[0])));
    // The boundary rule does nothing until Nx has written its graph.
    expect(workspace.nx(['show', 'projects'])).toMatchObject({ status: 0 });
    for (const [path, text] of cases) workspace.write(path, text);
    const args = ['--format=json', ...cases.map(([path]) => path)];
    reports = JSON.parse(workspace.node('node_modules/eslint/bin/eslint.js', args).stdout);
  });
  afterAll(() => workspace.remove());

  it.each(cases)('%s: %s is allowed: %s', (path, _, allowed) => {
    const { messages } = reports.find(({ filePath }) => filePath.endsWith(path));
    const refusal = expect.stringMatching(/enforce-module-boundaries|no-restricted-/);
    expect(messages.map(({ ruleId }) => ruleId)).toEqual(allowed ? [] : [refusal]);
  });
});
