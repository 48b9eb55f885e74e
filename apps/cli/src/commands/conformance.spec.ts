import { once } from 'node:events';
import {
  backend,
  bin,
  noDriver,
  onBackend,
  read,
  refusal,
  report,
  start,
  warpline,
  write,
} from '../testing/cli';

const onSimulator = ['conformance', '--backend', 'sim'];

function suiteFile(name, rest) {
  write(
    `${name}.cjs`,
    `module.exports = { name: '${name}', cases: [{ id: 'a', name: 'A', ${rest} }] };`,
  );
  return ['--suite', `${name}.cjs`];
}

it('reports suites as JSON and JUnit XML', async () => {
  const flags = ['--suite', 'warps,transfers', '--devices', '0', '--seed', '7', '--no-skips'];
  const document = await report([
    'conformance',
    ...onBackend,
    ...flags,
    '--junit',
    'reports/junit.xml',
  ]);
  expect(document).toMatchObject({ backend, ok: true, seed: 7, passed: 20, failed: 0, skipped: 0 });
  expect(document.cases[9]).toEqual({
    id: 'transfers/pinned-to-device@0',
    suite: 'transfers',
    name: 'Pinned memory is copied to the device',
    devices: [0],
    status: 'passed',
    reason: null,
    seconds: expect.any(Number),
    bandwidth: expect.any(Number),
  });
  expect(String(read('reports/junit.xml'))).toMatch(/<testsuites [^>]*tests="20" failures="0"/);
});

it('prints each case and the totals, and exits 1 when one fails', async () => {
  const suite = suiteFile(
    'picky',
    "run({ device }) { if (device.ordinal) throw new Error('no'); }",
  );
  expect(await warpline([...onSimulator, '--sim-devices', '2', ...suite])).toEqual({
    status: 1,
    stdout: expect.stringMatching(
      /^Backend sim.*\npass {2}picky\/a@0.*\nFAIL {2}picky\/a@1.*involves device 1 .*\n1 passed, 1 failed, 0 skipped/s,
    ),
    stderr: 'warpline: 1 case failed\n',
  });
});

it.each([
  [['--suite', 'range-cache', '--no-skips'], /2 cases skipped/],
  [
    [...suiteFile('noisy', "run() { console.log('noise'); }"), '--expect-devices', '8'],
    /1 case failed/,
  ],
  [[...suiteFile('slow', 'run() { for (;;); }'), '--timeout', '0.2'], /1 case failed/],
])('exits 1 with one document for %j', async (flags, problem) => {
  const { status, stdout, stderr } = await warpline([...onSimulator, ...flags, '--json']);
  expect([status, JSON.parse(stdout).ok, stderr]).toEqual([
    1,
    false,
    expect.stringMatching(problem),
  ]);
});

it('exits 3 with no driver, with every case skipped, whatever WARPLINE_BACKEND says', async () => {
  const args = ['conformance', '--suite', 'context-isolation', '--json', '--junit', 'none.xml'];
  const { status, stdout, stderr } = await warpline(args, { ...noDriver, WARPLINE_BACKEND: 'sim' });
  expect([status, stderr]).toEqual([3, expect.stringMatching(/^warpline: .*nowhere.*\n.*\n$/)]);
  expect(JSON.parse(stdout)).toMatchObject({ backend: 'cuda', passed: 0, failed: 0, skipped: 10 });
  expect(String(read('none.xml'))).toContain('<failure message="No case ran"');
});

it.each([
  [2, ['--suite', 'absent'], 'no suite "absent"'],
  [2, ['--timeout', '0'], 'seconds above 0'],
  [1, ['--suite', 'absent.js'], 'no suite file absent.js'],
  [1, ['--junit', '.'], 'is a folder'],
  [3, ['--devices', '0,5'], 'no device 5'],
])('exits %i for %j', async (status, flags, cause) => {
  expect(await refusal(status, [...onSimulator, ...flags])).toContain(cause);
});

it('lists the suites without a driver', async () => {
  const { suites } = await report(['conformance', '--list'], noDriver);
  expect(suites[0]).toMatchObject({ name: 'toolchain' });
  expect(suites[0].cases[0].id).toBe('toolchain/device');
});

it('stops at Ctrl-C', async () => {
  const { child, ended } = start(process.execPath, [
    bin,
    ...onSimulator,
    ...suiteFile('endless', 'run() { for (;;); }'),
  ]);
  await once(child.stdout, 'data');
  child.kill('SIGINT');
  expect(await ended).toMatchObject({ status: 130, stderr: 'warpline: Interrupted\n' });
});

it('replaces an earlier JUnit file with a failure when the run cannot start', async () => {
  write('dies.cjs', 'process.exit(9)');
  write('earlier.xml', '<testsuites failures="0"/>');
  await refusal(1, ['conformance', '--backend=sim', '--suite=./dies.cjs', '--junit=earlier.xml']);
  expect(String(read('earlier.xml'))).toMatch(/<failure message="[^"]*status 9/);
});
