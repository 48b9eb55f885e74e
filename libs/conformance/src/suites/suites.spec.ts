import { join } from 'node:path';
import { describeSuite } from '../jest';
import { runConformance } from '../run/run';
import { BUILT, testMachine } from '../testing/backend';

// As one file, so that they share a process as they do in a run.
describeSuite(join(BUILT, 'suites/index.js'), {
  ...testMachine(2),
  seed: 20_250_101,
  timeout: 120,
});

test('a limited machine skips what it lacks, says why, and passes the rest', async () => {
  const report = await runConformance({
    suites: ['toolchain', 'managed-memory', 'green-contexts', 'peer-copies', 'large-memory'],
    simulator: {
      devices: [{ managedMemory: false }, { concurrentManagedAccess: false }],
      memory: 2 ** 30,
      peerAccess: 'none',
      driverVersion: 12_000,
    },
  });
  expect(report.cases.filter(({ status }) => status === 'failed')).toEqual([]);
  expect(Object.fromEntries(report.cases.map(({ id, reason }) => [id, reason]))).toMatchObject({
    'managed-memory/address@0': 'needs managed memory, which device 0 lacks',
    'managed-memory/address@1': null,
    'managed-memory/prefetch-and-advice@1': 'needs concurrent managed access, which device 1 lacks',
    'green-contexts/disjoint@0': 'needs a newer driver, with cuGreenCtxStreamCreate',
    'peer-copies/direct@0-1': null,
    'peer-copies/kernel-access@1-0': 'needs peer access, which device 1 is not offered to device 0',
    'large-memory/sweep@0': 'needs 5435817984 bytes of free memory, which device 0 lacks',
  });
});
