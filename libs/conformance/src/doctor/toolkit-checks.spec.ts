import { type Device, UnsupportedError } from '@warpline/cuda-core';
import type { Findings } from './diagnosis';
import { examineNvrtc } from './toolkit-checks';

jest.mock('@warpline/cuda-core', () => ({
  ...jest.requireActual('@warpline/cuda-core'),
  findNvrtc: () => ({ path: '/kit/libnvrtc.so.12', version: '12.10' }),
}));

const compiles = () => Promise.resolve();
const noCubin = () => Promise.reject(new UnsupportedError('compile', 'no code'));
const noBuiltins = () => Promise.reject(new Error('failed to open libnvrtc-builtins.so'));

test.each([
  ['12.10', compiles, [], []],
  ['13.0', compiles, [], []],
  ['12.9', compiles, [], [/^NVRTC_NEWER_THAN_DRIVER .*12\.10.*12\.9.*cubins/]],
  ['12.9', noCubin, [/^NVRTC_NEWER_THAN_DRIVER .*12\.10.*12\.9.*no code/], []],
  ['13.0', noBuiltins, [/^NVRTC_FAILED \/kit\/libnvrtc.*builtins/], []],
])('NVRTC 12.10 under a driver for %s, when it %p', async (driver, compile, problems, warnings) => {
  const context = { compile, [Symbol.asyncDispose]: compiles };
  const device = { name: 'GPU', primaryContext: () => context } as unknown as Device;
  const findings: Findings = { problems: [], warnings: [] };
  await examineNvrtc([device], driver, findings);
  const texts = (list: Findings['problems']) =>
    list.map(({ code, message }) => `${code} ${message}`);
  expect(texts(findings.problems)).toEqual(problems.map((text) => expect.stringMatching(text)));
  expect(texts(findings.warnings)).toEqual(warnings.map((text) => expect.stringMatching(text)));
});
