import { u32 } from '@warpline/cuda-core';
import { checkEqual, defineSuite, type Suite } from '.';
import { describeSuite } from './jest';

/** What `describeSuite` declares, and how each test ends when it is run. */
async function outcomesOf(...args: Parameters<typeof describeSuite>) {
  const outcomes: Record<string, string> = {};
  const bodies: (() => Promise<unknown>)[] = [];
  const closers: (() => unknown)[] = [];
  const real = { describe, test, afterAll };
  const declare = (title, body) =>
    bodies.push(async () => (outcomes[title] = await body().then(() => 'passed', String)));
  Object.assign(globalThis, {
    describe: (_, body) => body(),
    test: Object.assign(declare, { skip: (title) => (outcomes[title] = 'skipped') }),
    afterAll: (body) => closers.push(body),
  });
  try {
    describeSuite(...args);
  } finally {
    Object.assign(globalThis, real);
  }
  for (const body of [...bodies, ...closers]) await body();
  return outcomes;
}

test('a suite object passes, fails and skips as jest tests', async () => {
  const suite: Suite = defineSuite('mine', [
    { id: 'leaks', name: 'A', run: ({ context }) => void context.alloc(u32, 1) },
    {
      id: 'works',
      name: 'B',
      run: async ({ zeros }) => checkEqual(await zeros(u32, 1).download(), [0]),
    },
    { id: 'expects', name: 'C', run: ({ device }) => expect(device.sms).toBe(1) },
    { id: 'lacks', name: 'D', needs: [() => 'needs luck'], run() {} },
    { id: 'faults', name: 'E', faults: true, run() {} },
  ]);
  expect(await outcomesOf(suite, { backend: 'sim', seed: 5 })).toEqual({
    'mine/leaks@0: A': expect.stringMatching(
      /leaked.*\non device 0 \(Simulated H100, GPU-.*\nwith seed 5/,
    ),
    'mine/works@0: B': 'passed',
    'mine/expects@0: C': expect.stringContaining('132'),
    'mine/lacks@0: D (needs luck)': 'skipped',
    'mine/faults@0: E (needs a process of its own, so give describeSuite the path of its file)':
      'skipped',
  });
});

test('a built-in suite fails as jest tests on a machine with a defect', async () => {
  const simulator = { defects: [{ name: 'wrong-mul-hi' }] } as const;
  const outcomes = Object.entries(await outcomesOf('integer-limits', { simulator }));
  expect(outcomes.filter(([, outcome]) => outcome !== 'passed')).toEqual([
    [expect.stringContaining('high-products@0'), expect.stringContaining('high product of')],
  ]);
  expect(outcomes).toHaveLength(9);
});

test('a suite that cannot be planned throws as it is declared', async () => {
  await expect(outcomesOf('warps', { simulator: {}, devices: [3] })).rejects.toThrow('no device 3');
});
