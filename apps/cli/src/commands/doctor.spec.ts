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
  // With no toolkit it spends no time on compiling.
  const { status, stdout } = await warpline(['doctor', '--json', ...flags], {
    CUDA_HOME: '',
    ...variables,
  });
  const { ok, problems } = JSON.parse(stdout);
  expect(ok).toBe(false);
  return [status, ...problems.map(({ code, message, fix }) => `${code} ${message} Fix: ${fix}`)];
}

it('says what it found on a healthy machine', async () => {
  expect(await warpline(['doctor', ...onBackend])).toEqual({
    status: 0,
    stdout: expect.stringMatching(
      new RegExp(
        `^Backend +${backend}.*Driver +CUDA.*Device 0 .*GPU-.*NVRTC.*cuBLAS.*NCCL.*Arrays +yes.*No problems found`,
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

it('says what each feature lacks', async () => {
  const { stdout } = await warpline(['doctor'], { ...noDriver, WARPLINE_LIBNVRTC: '/nowhere' });
  expect(stdout).toMatch(/Arrays +no: needs a working GPU.*C\+\+ +no: needs a working NVRTC/s);
  expect(stdout).not.toMatch(/ yes$/m);
});

it('exits 1 when a variable names a library that is not there', async () => {
  expect(await problemsUnder({ WARPLINE_LIBNVRTC: '/nowhere/nvrtc.so' }, onBackend)).toEqual([
    1,
    expect.stringMatching(/^NO_NVRTC .*\/nowhere\/nvrtc\.so/),
  ]);
});

describeIf(spawnSync('cc', ['--version']).status === 0, 'a C compiler')('a broken library', () => {
  function build(name: string, source: string) {
    const [path, input] = [join(folder, name), `#include <signal.h>\n${source}`];
    execFileSync('cc', ['-shared', '-fPIC', '-x', 'c', '-', '-o', path], { input });
    return path;
  }
  const crashOnLoad = '__attribute__((constructor)) static void load(void) { raise(SIGSEGV); }';

  it.each([
    ['return 34', {}, /^NO_DRIVER .*libcuda\.so is the toolkit's stub.* Fix: Take it off/],
    ['return 100', { CUDA_VISIBLE_DEVICES: '' }, /^DEVICES_HIDDEN/],
    ['return 100', { CUDA_VISIBLE_DEVICES: '9' }, /^NO_DEVICE .* Fix: CUDA_VISIBLE_DEVICES is "9"/],
    ['return raise(SIGSEGV)', {}, /^DRIVER_FAILED .*libcuda\.so could not be started.*SIGSEGV/],
    ['return 0', {}, /^DRIVER_FAILED .*could not be started.*cuDriverGetVersion/],
  ])('is a driver whose cuInit does %s, under %j', async (statement, variables, problem) => {
    const WARPLINE_LIBCUDA = build('libcuda.so', `int cuInit(unsigned flags) { ${statement}; }`);
    expect(await problemsUnder({ WARPLINE_LIBCUDA, ...variables })).toEqual([
      3,
      expect.stringMatching(problem),
    ]);
  });

  it('that crashes as it loads does not hide the next', async () => {
    const path = build('crash.so', crashOnLoad);
    const variables = { WARPLINE_LIBCUDA: path, WARPLINE_LIBNVRTC: path, WARPLINE_LIBCUBLAS: path };
    expect(await problemsUnder(variables)).toEqual([
      3,
      ...['DRIVER_FAILED', 'NVRTC_FAILED', 'NO_CUBLAS'].map((code) =>
        expect.stringMatching(`^${code} .*SIGSEGV`),
      ),
    ]);
  });
});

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
