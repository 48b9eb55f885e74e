import { describeMismatch } from './compare';
import type { Reference } from './references';
import type { Outcome } from './worker';

function failureOf({ testCase, gpu }: Reference, simulator: Outcome, examples: number) {
  if ('error' in gpu) return `${testCase.id}: no result from the GPU: ${gpu.error}`;
  if ('error' in simulator) return `${testCase.id}: the simulator failed: ${simulator.error}`;
  return describeMismatch(testCase, gpu.outputs, simulator.outputs, examples);
}

/** Prints each disagreement and then a count for each family. Returns whether all agreed. */
export function report(references: Reference[], simulated: Outcome[], examples: number): boolean {
  const counts: Record<string, { cases: number; failed: number }> = {};
  references.forEach((reference, index) => {
    const count = (counts[reference.family] ??= { cases: 0, failed: 0 });
    const failure = failureOf(reference, simulated[index], examples);
    count.cases++;
    if (!failure) return;
    count.failed++;
    console.log(`[${reference.family}] ${failure}`);
  });
  console.table(counts);
  return Object.values(counts).every(({ failed }) => failed === 0);
}
