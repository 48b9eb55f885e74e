import { mkdirSync } from 'node:fs';
import type { Backend } from '@warpline/cuda-core';
import { openBackend } from './backend';
import type { Case } from './cases/case';
import { casesOf, type Family } from './cases/families';
import { fingerprint, readFixture, writeFixture } from './fixture';
import type { Outcome } from './worker';
import { runAll, type PoolOptions } from './worker-pool';

/** A case, the name of its family, and what the GPU gave for it. */
export interface Reference {
  family: string;
  testCase: Case;
  gpu: Outcome;
}

export async function measureReferences(
  backend: Backend,
  families: Family[],
  options: PoolOptions,
): Promise<Reference[]> {
  const named = families.flatMap((family) =>
    casesOf(family).map((testCase) => ({ family: family.name, testCase })),
  );
  const launches = named.map(({ testCase }) => testCase);
  const outcomes = await runAll(backend, launches, options);
  return named.map((entry, index) => ({ ...entry, gpu: outcomes[index] }));
}

export function recordReferences(
  folder: string,
  backend: Backend,
  families: Family[],
  references: Reference[],
): void {
  const cuda = openBackend(backend);
  const machine = { backend, device: cuda.device(0).name, driverVersion: cuda.driverVersion };
  mkdirSync(folder, { recursive: true });
  for (const family of families) {
    const outputs = new Map<string, Uint8Array>();
    for (const { testCase, gpu } of references.filter((entry) => entry.family === family.name)) {
      if ('outputs' in gpu) outputs.set(fingerprint(testCase), gpu.outputs);
    }
    writeFixture(folder, { ...family, ...machine, outputs });
  }
}

export function recordedReferences(folder: string, family: string): Reference[] {
  const fixture = readFixture(folder, family);
  return casesOf(fixture).map((testCase) => {
    const outputs = fixture.outputs.get(fingerprint(testCase));
    return { family, testCase, gpu: outputs ? { outputs } : { error: 'not recorded' } };
  });
}
