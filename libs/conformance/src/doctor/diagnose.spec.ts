import { findNvrtc } from '@warpline/cuda-core';
import type { SimulatorOptions } from '@warpline/cuda-core/sim';
import { testMachine } from '../testing/backend';
import { diagnose } from './diagnose';
import type { Findings } from './diagnosis';
import { examineEnvironment } from './driver-checks';

const finding = (code: string, message: RegExp) =>
  expect.objectContaining({
    code,
    message: expect.stringMatching(message),
    fix: expect.stringMatching(/\w/),
  });

const on = (simulator: SimulatorOptions) => diagnose({ simulator });

function nvrtcIfAny() {
  try {
    return findNvrtc();
  } catch {
    return undefined;
  }
}

test('a healthy machine has no problems', async () => {
  const diagnosis = await diagnose(testMachine(2));
  expect(diagnosis).toMatchObject({
    ok: true,
    problems: [],
    driver: { version: expect.stringMatching(/^1\d\.\d/) },
  });
  expect(diagnosis.devices[0]).toMatchObject({ ordinal: 0, uuid: expect.stringMatching(/^GPU-/) });
  expect(diagnosis.nvrtc?.path).toBe(nvrtcIfAny()?.path);
  const usable = Object.fromEntries(diagnosis.features.map(({ id, usable }) => [id, usable]));
  expect(usable).toMatchObject({ llm: true, arrays: true, sharing: true, compile: !!nvrtcIfAny() });
});

test('peer access that is offered but broken is a problem, and one that is not offered is none', async () => {
  const { ok, peers, problems } = await on({
    devices: 3,
    peerAccess: [
      [0, 1],
      [1, 2],
    ],
    defects: [{ name: 'peer-copies-vanish', device: 2 }],
  });
  expect(peers.map(({ devices, status }) => `${devices} ${status}`)).toEqual([
    '0,1 working',
    '0,2 unavailable',
    '1,2 broken',
  ]);
  expect({ ok, problems }).toEqual({
    ok: false,
    problems: [finding('BROKEN_PEER_ACCESS', /devices 1 and 2/)],
  });
  expect(problems[0].fix).toContain('IOMMU');
});

test('a device that computes wrongly or is too old is named, and left out of the probes', async () => {
  const { problems, peers } = await on({
    devices: [{}, {}, { attributes: { COMPUTE_CAPABILITY_MAJOR: 6 } }],
    defects: [{ name: 'dropped-last-block', device: 1 }],
  });
  expect(problems).toEqual([
    finding('DEVICE_FAILED', /^Device 1 \(GPU-.*at index 768/),
    finding('DEVICE_TOO_OLD', /^Device 2 .*6\.0/),
  ]);
  expect(peers).toEqual([]);
});

test('a missing function and limited managed memory are warnings, and features say what they lack', async () => {
  const { problems, warnings, features } = await on({
    attributes: { VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: 0 },
    driverVersion: 12_040,
    concurrentManagedAccess: false,
  });
  expect(problems.filter(({ code }) => !code.startsWith('NVRTC'))).toEqual([]);
  expect(warnings.filter(({ code }) => !code.startsWith('NO_'))).toEqual([
    finding('MISSING_FUNCTION', /green contexts.*12\.5 or later.*12\.4/),
    finding('LIMITED_MANAGED_MEMORY', /no concurrent managed access/),
  ]);
  expect(Object.fromEntries(features.map(({ id, lacks }) => [id, lacks]))).toMatchObject({
    arrays: null,
    llm: 'a GPU with virtual memory',
    sharing: 'a GPU with virtual memory',
    'managed-memory': null,
    partitions: 'a driver for CUDA 12.5',
  });
});

test('a driver from before CUDA 12 is a problem', async () => {
  expect((await on({ driverVersion: 11_080 })).problems[0]).toEqual(
    finding('DRIVER_TOO_OLD', /12\.0.*11\.8/),
  );
});

test('a machine that cannot be simulated is refused, not diagnosed', async () => {
  await expect(on({ devices: 9 })).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
});

test.each([
  [{ CUDA_VISIBLE_DEVICES: '' }, ['DEVICES_HIDDEN']],
  [{ CUDA_VISIBLE_DEVICES: '0' }, []],
  [{ WARPLINE_LIBCUDA: '/usr/lib/libcuda.so.1' }, ['WSL_DRIVER_OVERRIDDEN']],
  [{ WARPLINE_LIBCUDA: '/usr/lib/wsl/lib/libcuda.so.1' }, []],
])('on WSL, %j gives %j', (env, codes) => {
  const findings: Findings = { problems: [], warnings: [] };
  examineEnvironment({ env, exists: (path) => path.startsWith('/usr/lib/wsl') }, findings);
  expect([...findings.problems, ...findings.warnings].map(({ code }) => code)).toEqual(codes);
});
