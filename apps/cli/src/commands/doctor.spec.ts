import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import {
  backend,
  describeIf,
  describeWithNvrtc,
  folder,
  noDriver,
  onBackend,
  report,
  warpline,
} from '../testing/cli';

async function problemsUnder(variables, flags: string[] = []) {
  const { status, stdout } = await warpline(['doctor', '--json', ...flags], variables);
  const { ok, problems } = JSON.parse(stdout);
  expect(ok).toBe(false);
  return [status, ...problems.map(({ code, message, fix }) => `${code} ${message} Fix: ${fix}`)];
}

it('says what it found on a healthy machine', async () => {
  expect(await warpline(['doctor', ...onBackend])).toEqual({
    status: 0,
    stdout: expect.stringMatching(
      new RegExp(
        `^Backend +${backend}.*Driver +CUDA.*Device 0 .*GPU-.*NVRTC.*cuBLAS.*No problems found`,
        's',
      ),
    ),
    stderr: '',
  });
});

it('exits 3 with no driver, and sees an empty CUDA_VISIBLE_DEVICES even then', async () => {
  expect(await problemsUnder({ ...noDriver, CUDA_VISIBLE_DEVICES: '' })).toEqual([
    3,
    expect.stringMatching(/^DEVICES_HIDDEN .* Fix: Unset CUDA_VISIBLE_DEVICES/),
    expect.stringMatching(/^NO_DRIVER .*Tried \/nowhere\/libcuda.* Fix: WARPLINE_LIBCUDA/),
  ]);
});

it('exits 1 when a variable names a library that is not there', async () => {
  expect(await problemsUnder({ WARPLINE_LIBNVRTC: '/nowhere/nvrtc.so' }, onBackend)).toEqual([
    1,
    expect.stringMatching(/^NO_NVRTC .*\/nowhere\/nvrtc\.so/),
  ]);
});

describeIf(spawnSync('cc', ['--version']).status === 0, 'a C compiler')(
  'a driver that will not start',
  () => {
    it.each([
      [34, {}, /^NO_DRIVER .*libcuda-34\.so is the toolkit's stub.* Fix: Take it off/],
      [100, { CUDA_VISIBLE_DEVICES: '' }, /^DEVICES_HIDDEN/],
      [100, { CUDA_VISIBLE_DEVICES: '9' }, /^NO_DEVICE .* Fix: CUDA_VISIBLE_DEVICES is "9"/],
    ])('with result %i under %j', async (result, variables, problem) => {
      const WARPLINE_LIBCUDA = join(folder, `libcuda-${result}.so`);
      const input = `int cuInit(unsigned flags) { return ${result}; }`;
      execFileSync('cc', ['-shared', '-fPIC', '-x', 'c', '-', '-o', WARPLINE_LIBCUDA], { input });
      expect(await problemsUnder({ WARPLINE_LIBCUDA, ...variables })).toEqual([
        3,
        expect.stringMatching(problem),
      ]);
    });
  },
);

describeWithNvrtc('NVRTC', () => {
  it('is named with its file and version, and compiles', async () => {
    expect(await report(['doctor', ...onBackend])).toMatchObject({
      ok: true,
      problems: [],
      nvrtc: {
        path: expect.stringContaining('libnvrtc.so'),
        version: expect.stringMatching(/^1\d\.\d/),
      },
    });
  });
});
