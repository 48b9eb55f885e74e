import { openCuda } from '@warpline/cuda-core';
import { plantedKernels, runPlanted } from './planted-bugs';

const UNINITIALISED = ['waitForCopy', 'accumulatorZeroed', 'tileFilled', 'paddingUnused'];

async function reportOf(name: string, bug: boolean) {
  using context = openCuda({ simulator: {} }).device(0).primaryContext();
  return await runPlanted(context, name, bug).catch((error) => error.report.details);
}

test.each(plantedKernels)('%s is reported with its bug, and only then', async (name) => {
  expect(await reportOf(name, false)).toBeUndefined();
  const kind = UNINITIALISED.includes(name) ? 'uninitialised' : 'race';
  expect(await reportOf(name, true)).toMatchObject({ kind, kernel: name });
});
