import { join } from 'node:path';
import { openCuda } from '@warpline/cuda-core';
import { simulatedDriver } from '@warpline/cuda-core/sim';
import { describeMismatch } from './compare';
import { Executor } from './executor';
import { casesOf, checkedInFamilies } from './cases/families';
import { fingerprint, fixtureNames, readFixture } from './fixture';

const folder = join(__dirname, '../fixtures');
const fixtures = fixtureNames(folder).map((name) => readFixture(folder, name));

// Always the simulator: it is what is being tested, against what the GPU did.
const freshContext = () =>
  openCuda({ driver: simulatedDriver({ profile: 'h100' }) })
    .device(0)
    .primaryContext();

test('every family was recorded on a real H100', () => {
  const recorded = fixtures.filter(
    ({ device, backend }) => backend === 'cuda' && /H100/.test(device),
  );
  expect(recorded.map(({ name }) => name)).toEqual(
    expect.arrayContaining(checkedInFamilies.map(({ name }) => name)),
  );
});

test.each(fixtures)('the simulator agrees with the $device on $name', async (fixture) => {
  let executor = new Executor(freshContext());
  const failures: string[] = [];
  for (const testCase of casesOf(fixture)) {
    try {
      const recorded = fixture.outputs.get(fingerprint(testCase));
      if (!recorded) throw new Error('new or changed: record it with tools/differential');
      const mismatch = describeMismatch(testCase, recorded, await executor.run(testCase));
      if (mismatch) failures.push(mismatch);
    } catch (error) {
      failures.push(`${testCase.id}: ${error}`);
      // A kernel's fault is sticky, and would fail every later case.
      executor.context.dispose();
      executor = new Executor(freshContext());
    }
  }
  executor.context.dispose();
  expect(failures).toEqual([]);
});
