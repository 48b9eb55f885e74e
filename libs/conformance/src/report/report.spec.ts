import { SaxesParser } from 'saxes';
import { junitXml } from './junit';
import { type CaseResult, type Machine, type Report, summarise } from './report';
import { summaryText, terminalReporter } from './terminal';

const HOSTILE = '<a b="c">&amp; ]]> \u001b[2J \u0000 \ud800 \u202e 😀';

const machine: Machine = {
  backend: 'sim',
  driver: 'simulator',
  driverVersion: '13.0',
  seed: 9,
  devices: [0, 1].map((n) => ({ ordinal: n, name: 'G', uuid: `GPU-${n}`, pciAddress: `0:${n}` })),
};

const result = (id: string, rest: Partial<CaseResult>): CaseResult => ({
  ...{
    id: `s/${id}`,
    suite: 's',
    name: id,
    devices: [0],
    status: 'passed',
    reason: null,
    seconds: 0.25,
  },
  ...rest,
});

const CASES = [
  result('copy', { bandwidth: 5e9 }),
  result('lacks', { status: 'skipped', reason: 'needs luck' }),
  result('wrong', {
    status: 'failed',
    devices: [1],
    name: HOSTILE,
    reason: HOSTILE,
    output: HOSTILE,
  }),
];

function reportOf(cases: CaseResult[], problem: string | null): Report {
  const run = { startedAt: '2026-01-01T00:00:00.000Z', seconds: 2, ok: !problem, problem };
  return { ...machine, ...run, ...summarise(machine, cases), cases };
}

/** The attributes of each element with a name, read by a strict parser. */
function elements(xml: string, name: string) {
  const found: Record<string, string>[] = [];
  const parser = new SaxesParser();
  parser.on('opentag', (tag) => tag.name === name && found.push({ ...tag.attributes }));
  parser.write(Buffer.from(xml).toString()).close();
  return found;
}

test("JUnit XML has the totals, the machine and each case, and keeps a case's text as text", () => {
  const xml = junitXml(reportOf(CASES, '1 case failed'));
  expect(elements(xml, 'testsuite')).toMatchObject([
    { tests: '3', failures: '1', skipped: '1', time: '0.750' },
  ]);
  expect(elements(xml, 'testcase').map(({ name }) => name)).toEqual([
    's/copy',
    's/lacks',
    's/wrong',
  ]);
  expect(elements(xml, 'skipped')).toEqual([{ message: 'needs luck' }]);
  expect(elements(xml, 'failure')).toEqual([
    { message: '<a b="c">&amp; ]]> \ufffd[2J \ufffd \ufffd \u202e 😀' },
  ]);
  expect(
    Object.fromEntries(elements(xml, 'property').map(({ name, value }) => [name, value])),
  ).toMatchObject({
    backend: 'sim',
    driverVersion: '13.0',
    seed: '9',
    bandwidth: '5000000000',
    'device.1': 'device 1 (G, GPU-1, PCI 0:1)',
  });
});

test('JUnit XML of a run in which nothing ran has a failure', () => {
  const xml = junitXml(reportOf([CASES[1]], 'No case ran'));
  expect(elements(xml, 'testsuites')).toMatchObject([{ tests: '2', failures: '1' }]);
  expect(elements(xml, 'failure')).toEqual([{ message: 'No case ran' }]);
});

test('the terminal gets the machine, rates, reasons and devices, and no control character', () => {
  let text = '';
  const reporter = terminalReporter({ write: (more) => (text += more) });
  reporter.onStart?.(machine, CASES.length);
  for (const each of CASES) reporter.onCase?.(each);
  expect(text).toContain('Backend sim (not hardware), simulator, CUDA 13.0, seed 9\n');
  expect(text).toContain(
    'pass  s/copy  copy (250 ms, 5.00 GB/s)\nskip  s/lacks  lacks (250 ms)\n      needs luck\n',
  );
  expect(text).toContain('      on device 1 (G, GPU-1, PCI 0:1)\n');
  const summary = summaryText(reportOf(CASES, '1 case failed'));
  expect(summary).toMatch(
    /^FAIL {2}s .*FAIL {2}s\/wrong.*1 passed, 1 failed, 1 skipped in 2\.0 s$/s,
  );
  expect((text + summary).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
});

test.each([
  [[[1], [0, 1], []], 1],
  [
    [
      [0, 1],
      [1, 0],
    ],
    undefined,
  ],
  [[[0], [1]], undefined],
  [[], undefined],
])('failures on %j make the suspect %p', (failures, suspect) => {
  const cases = failures.map((devices) => result('x', { status: 'failed', devices }));
  expect(summarise(machine, cases).suspect).toBe(suspect);
});
