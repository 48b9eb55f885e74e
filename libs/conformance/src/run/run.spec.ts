import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { CaseResult, Report } from '../report/report';
import { BUILT, testMachine, UNRULY } from '../testing/backend';
import { runConformance } from './run';

const folder = mkdtempSync(join(tmpdir(), 'warpline-runner-'));
afterAll(() => rmSync(folder, { recursive: true }));

function write(name: string, text: string) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

/** A file with one suite, whose cases are given as source text by id. */
function suiteFile(name: string, cases: Record<string, string>) {
  const list = Object.entries(cases).map(([id, rest]) => `{ id: '${id}', name: '${id}', ${rest} }`);
  return write(`${name}.mjs`, `export default { name: '${name}', cases: [${list}] };`);
}

const byId = ({ cases }: Report): Record<string, CaseResult> =>
  Object.fromEntries(cases.map((result) => [result.id, result]));

describe('cases that misbehave', () => {
  let results: Record<string, CaseResult>;
  let report: Report;
  const seen: string[] = [];
  beforeAll(async () => {
    const reporter = { onCase: ({ id }) => seen.push(id) };
    report = await runConformance({ ...testMachine(), devices: [0], suites: [UNRULY], reporter });
    results = byId(report);
  }, 120_000);

  test.each([
    ['deaths/wrong-answer', /^Counting: at index 2, expected 4, got 3\. 1 of 3 differ$/],
    ['deaths/throws-text', /It threw 'text'/],
    ['deaths/fault', /CUDA_ERROR_ILLEGAL_ADDRESS/],
    ['deaths/crash', /was killed by SIGKILL/],
    ['deaths/exit', /exited with status 0/],
    ['deaths/unhandled-rejection', /exited with status 1/],
    ['leaks/array', /^It leaked: 1 × device array$/],
    ['leaks/pinned-and-event', /^It leaked: 1 × pinned array, 1 × event$/],
    ['leaks/graph', /^It leaked: 1 × graph$/],
    ['leaks/context', /^It leaked: 1 × context, 1 × stream$/],
    ['leaks/raw', /^It leaked: 1 × device allocation$/],
  ])('%s fails', (id, reason) => {
    expect(results[`${id}@0`]).toMatchObject({
      status: 'failed',
      reason: expect.stringMatching(reason),
    });
  });

  test.each(['deaths/after-fault', 'deaths/after-deaths', 'leaks/tidy'])(
    '%s still passes',
    (id) => {
      expect(results[`${id}@0`]).toMatchObject({ status: 'passed', reason: null });
    },
  );

  test('a wrong answer does not cost a process, and output goes with the case that printed it', () => {
    expect(results['deaths/before@0'].output).toMatch(/^\d+\n$/);
    expect(results['deaths/after-wrong-answer@0'].output).toBe(results['deaths/before@0'].output);
    expect(results['deaths/crash@0'].output).toBe('last words\n');
  });

  test('with one device, a pair case is skipped', () => {
    const reason = 'needs two devices, and the run has one';
    expect(results['placement/pair']).toMatchObject({ status: 'skipped', reason });
  });

  test('the reporter saw every case, and the totals add up', () => {
    expect(seen).toEqual(report.cases.map(({ id }) => id));
    expect(report).toMatchObject({ ok: false, problem: '12 cases failed', passed: 10, skipped: 1 });
    expect(report.suites[1]).toMatchObject({
      name: 'leaks',
      status: 'failed',
      passed: 1,
      failed: 5,
    });
  });
});

describe('placement', () => {
  const file = write(
    'placement.cjs',
    `module.exports = require(${JSON.stringify(UNRULY)}).placement;`,
  );
  const simulator = { devices: [{}, {}, { managedMemory: false }] };
  const run = async (options) =>
    byId(await runConformance({ simulator, suites: [file], ...options }));
  let results: Record<string, CaseResult>;
  beforeAll(async () => void (results = await run({ devices: [2, 0] })));

  test('is on each chosen device, each ordered pair, or once', () => {
    const outcome = ({ id, devices, reason, output }) => [id, devices, reason ?? output?.trim()];
    expect(
      Object.values(results)
        .slice(2)
        .map(outcome as never),
    ).toEqual([
      ['placement/pair@2-0', [2, 0], '2 0'],
      ['placement/pair@0-2', [0, 2], '0 2'],
      ['placement/contexts@2', [2], 'own 2'],
      ['placement/contexts@0', [0], 'own 0'],
      ['placement/machine', [2, 0], '2'],
      ['placement/managed@2', [2], 'needs managed memory, which device 2 lacks'],
      ['placement/managed@0', [0], undefined],
      ['placement/broken-need', [2, 0], 'The need: expected 2, got 1'],
      ['placement/environment', [2, 0], 'undefined hello'],
    ]);
    expect(results['placement/broken-need'].status).toBe('failed');
  });

  test("leaves a case's inputs to the seed and its device alone", async () => {
    const inputs = (of, device = 0) => of[`placement/device@${device}`].output;
    expect(inputs(await run({ devices: [0] }))).toBe(inputs(results));
    expect(inputs(await run({ devices: [0], seed: 2 }))).not.toBe(inputs(results));
    expect(inputs(results, 2)).not.toBe(inputs(results));
  });
});

test('a case that spins or waits for ever times out, and the next still runs', async () => {
  const file = suiteFile('hangs', {
    spins: 'run() { for (;;); }',
    waits: 'run: () => new Promise(() => {})',
    fine: 'run() {}',
  });
  const { cases } = await runConformance({ simulator: {}, suites: [file], timeout: 1.5 });
  const late = 'It timed out after 1.5 s';
  expect(cases.map(({ reason }) => reason)).toEqual([late, late, null]);
});

test('a case cannot answer for the runner, nor an async need pass for a reason to skip', async () => {
  const file = suiteFile('chatty', {
    announces: "run() { process.send?.('ready'); }",
    awaits: 'needs: [async () => undefined], run() {}',
  });
  const { cases } = await runConformance({ simulator: {}, suites: [file] });
  expect(cases).toMatchObject([
    { status: 'passed' },
    { status: 'failed', reason: expect.stringContaining('not Promise') },
  ]);
});

test('a spinning case does not outlive a runner that is killed', async () => {
  // The connection closes only when the case's process has gone.
  const socket = join(folder, 'alive');
  const server = createServer().listen(socket);
  const spin = `(await import('node:net')).connect(${JSON.stringify(socket)}, () => { for (;;); })`;
  const file = suiteFile('orphan', {
    spins: `async run() { ${spin}; await new Promise(() => {}); }`,
  });
  const script = `require(process.argv[1]).runConformance({ simulator: {}, suites: [process.argv[2]] })`;
  const runner = spawn(process.execPath, ['-e', script, BUILT, file]);
  const [connection] = await once(server, 'connection');
  runner.kill('SIGKILL');
  await expect(once(connection.resume(), 'close')).resolves.toEqual([false]);
  server.close();
});

describe('a run is not ok', () => {
  const skips = "needs: [() => 'needs luck'], run() {}";
  const some = suiteFile('some', { skips, runs: 'run() {}' });

  test.each([
    [
      'when nothing ran',
      { suites: [suiteFile('none', { skips })], expectDevices: 1 },
      'No case ran',
    ],
    [
      'when skips are not allowed',
      { suites: [some], noSkips: true },
      '1 case skipped, and skips are not allowed',
    ],
    ['when a device is missing', { suites: [some], expectDevices: 2 }, '1 case failed'],
  ])('%s', async (_, options, problem) => {
    expect(await runConformance({ simulator: {}, ...options })).toMatchObject({
      ok: false,
      problem,
    });
  });

  test('with no driver, when every case is skipped with that reason', async () => {
    const replaced = jest.replaceProperty(process, 'env', {
      ...process.env,
      WARPLINE_LIBCUDA: '/nowhere',
    });
    const report = await runConformance({ backend: 'cuda' }).finally(() => replaced.restore());
    expect(report).toMatchObject({
      ok: false,
      passed: 0,
      failed: 0,
      unavailable: { code: 'NO_DRIVER' },
    });
    expect(report.skipped).toBeGreaterThan(150);
    expect(report.cases.filter(({ reason }) => !reason?.includes('/nowhere'))).toEqual([]);
    expect(report.cases.filter(({ id }) => id.includes('gb10'))).toEqual([]);
  });
});

test.each([
  [{ suites: ['atomic'] }, 'UNKNOWN_SUITE', /no suite "atomic".* atomics,/],
  [{ suites: ['./absent.js'] }, 'INVALID_SUITE', /no suite file \.\/absent\.js/],
  [{ suites: [write('empty.cjs', '')] }, 'INVALID_SUITE', /exports nothing/],
  [{ suites: [write('syntax.cjs', '(')] }, 'INVALID_SUITE', /syntax\.cjs: Unexpected/],
  [
    { suites: [suiteFile('bad', { 'Bad Id': 'run() {}' })] },
    'INVALID_SUITE',
    /id of a case of bad/,
  ],
  [{ suites: ['warps', suiteFile('warps', { a: 'run() {}' })] }, 'INVALID_SUITE', /Two suites/],
  [{ suites: [write('dies.cjs', 'process.exit(9)')] }, 'PROCESS_FAILED', /status 9/],
  [{ devices: [1] }, 'NO_DEVICE', /no device 1/],
  [{ devices: [0, 0] }, 'INVALID_ARGUMENT', /different ordinals/],
  [{ simulator: { devices: 9 } }, 'INVALID_ARGUMENT', /device count/],
  [
    { backend: 'cuda' as const },
    'INVALID_ARGUMENT',
    /With this simulator, the backend must be sim/,
  ],
  [{ seed: -1 }, 'INVALID_ARGUMENT', /seed/],
  [{ timeout: Infinity }, 'INVALID_ARGUMENT', /timeout/],
  [{ signal: AbortSignal.abort() }, 'ABORTED', /aborted/],
])('bad options are refused, case %#', async (options, code, message) => {
  await expect(runConformance({ simulator: {}, ...options })).rejects.toMatchObject({
    code,
    message: expect.stringMatching(message),
  });
});
