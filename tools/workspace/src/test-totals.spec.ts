import { scratchFolder } from './testing/scratch-workspace';

const passing = { status: 'passed', fullName: 'works' };
const file = (tests, status = 'passed') => ({ name: 'a.spec.ts', status, assertionResults: tests });
const skipping = (reason) => file([passing, { status: 'pending', fullName: `runs (${reason})` }]);

it.each([
  ['passes', [file([passing, passing])], [], '2 passed, 0 failed, 0 skipped', 0],
  ['a skip for hardware', [skipping('needs a GPU')], [], '1 passed, 0 failed, 1 skipped', 0],
  ['any other skip', [skipping('needs NVRTC')], [], '1 passed, 1 failed, 0 skipped', 1],
  ['a failure', [file([{ status: 'failed' }], 'failed')], [], '0 passed, 1 failed, 0 skipped', 1],
  ['a broken file', [file([passing]), file([], 'failed')], [], '1 passed, 1 failed, 0 skipped', 1],
  ['a failed step', [file([passing])], ['lint'], '1 passed, 1 failed, 0 skipped', 1],
  ['no tests', [], [], '0 passed, 0 failed, 0 skipped', 1],
  ['no results', undefined, [], '0 passed, 1 failed, 0 skipped', 1],
])('totals %s', (_, testResults, steps, line, status) => {
  const scratch = scratchFolder();
  scratch.write('libs/a/jest.config.js', '');
  if (testResults) scratch.write('libs/a/test-results.json', JSON.stringify({ testResults }));
  const run = scratch.node('tools/workspace/test-totals.js', steps);
  scratch.remove();
  expect([run.stdout.trimEnd().split('\n').at(-1), run.status]).toEqual([line, status]);
});
