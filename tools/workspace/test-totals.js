// Adds up the results that `npm test` left in each project, and ends with one plain line.
// Usage, from the workspace's root: node tools/workspace/test-totals.js [FAILED_STEP...]
// It is plain JavaScript because it must report even when installing or building failed.
const { existsSync, readFileSync, readdirSync } = require('node:fs');
const { join, relative } = require('node:path');

/** The only reason for which CI may skip a test. */
const HARDWARE_ONLY = /needs a GPU/;

const failures = process.argv.slice(2).map((step) => `step: ${step}`);
let passed = 0;
let skipped = 0;

function countFile({ name, status, assertionResults: tests }) {
  const file = relative('.', name);
  if (status === 'failed' && !tests.some((test) => test.status === 'failed')) {
    failures.push(`${file}: could not run`);
  }
  for (const { status, fullName } of tests) {
    if (status === 'passed') passed++;
    else if (status === 'failed') failures.push(`${file}: ${fullName}`);
    else if (HARDWARE_ONLY.test(fullName)) skipped++;
    else failures.push(`${file}: skipped, but CI should be able to run it: ${fullName}`);
  }
}

const projects = ['libs', 'apps', 'tools']
  .filter((group) => existsSync(group))
  .flatMap((group) => readdirSync(group).map((name) => join(group, name)))
  .filter((project) => existsSync(join(project, 'jest.config.js')));

for (const project of projects) {
  const results = join(project, 'test-results.json');
  if (existsSync(results)) JSON.parse(readFileSync(results, 'utf8')).testResults.forEach(countFile);
  else failures.push(`${project}: its tests did not run`);
}

for (const failure of failures) console.log(`FAILED ${failure}`);
console.log(`${passed} passed, ${failures.length} failed, ${skipped} skipped`);
process.exitCode = failures.length > 0 || passed === 0 ? 1 : 0;
