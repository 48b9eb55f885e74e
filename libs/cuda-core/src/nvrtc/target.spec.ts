import { thrownBy } from '../native/testing/prerequisites';
import { deviceOutput, offlineOutput } from './target';

const COMPILERS = {
  '12.0': { major: 12, minor: 0, architectures: [50, 70, 80, 86, 90] },
  '12.8': { major: 12, minor: 8, architectures: [50, 70, 80, 86, 90, 100, 101, 120] },
  '13.0': { major: 13, minor: 0, architectures: [75, 80, 86, 90, 100, 120, 121] },
};

function choose(nvrtc: string, device: number, driverVersion: number, arch?: string, cubin = true) {
  const computeCapability = { major: Math.floor(device / 10), minor: device % 10 };
  const images = cubin ? (['ptx', 'cubin'] as const) : (['ptx'] as const);
  const output = deviceOutput(COMPILERS[nvrtc], { computeCapability, images, driverVersion }, arch);
  return `${output.kind} ${output.arch}`;
}

it('makes a cubin where it can, even with an NVRTC that is newer than the driver', () => {
  expect(choose('12.0', 90, 13000)).toBe('cubin sm_90');
  expect(choose('12.8', 90, 12020)).toBe('cubin sm_90');
  expect(choose('12.8', 121, 13000)).toBe('cubin sm_120');
  expect(choose('12.0', 90, 13000, 'sm_90a')).toBe('cubin sm_90a');
});

it("gives a Tegra part's cubin to that part alone", () => {
  expect(choose('12.8', 103, 13000)).toBe('cubin sm_100');
  expect(choose('12.8', 101, 13000)).toBe('cubin sm_101');
  expect(choose('12.8', 103, 13000, 'sm_101')).toBe('ptx sm_101');
});

it('makes PTX for a later device, for the simulator, and when asked', () => {
  expect(choose('12.0', 121, 13000)).toBe('ptx sm_90');
  expect(choose('12.0', 90, 13000, undefined, false)).toBe('ptx sm_90');
  expect(choose('12.0', 90, 13000, 'sm_80')).toBe('ptx sm_80');
  expect(choose('12.0', 90, 13000, 'compute_90')).toBe('ptx sm_90');
});

it.each([
  [() => choose('13.0', 90, 12040), /NVRTC 13\.0 .* CUDA 12\.4/],
  [() => choose('12.8', 90, 12020, undefined, false), /NVRTC 12\.8 .* CUDA 12\.2/],
  [() => choose('13.0', 70, 13000), /NVRTC 13\.0 cannot compile for sm_70/],
  [() => choose('12.8', 80, 13000, 'sm_90'), /sm_90 cannot run on this device, an sm_80/],
  [() => choose('12.8', 100, 13000, 'sm_90a'), /sm_90a cannot run/],
  [() => offlineOutput(COMPILERS['12.0'], { arch: 'sm_100' }), /only for sm_50, sm_70/],
])('refuses what could not be loaded (%#)', (work, message) => {
  expect(thrownBy(work)).toMatchObject({
    code: 'UNSUPPORTED',
    message: expect.stringMatching(message),
  });
});

it('defaults to the oldest supported architecture with no device, but not for a cubin', () => {
  expect(offlineOutput(COMPILERS['12.0'], {})).toEqual({ kind: 'ptx', arch: 'sm_70' });
  expect(offlineOutput(COMPILERS['13.0'], {})).toEqual({ kind: 'ptx', arch: 'sm_75' });
  expect(() => offlineOutput(COMPILERS['12.0'], { kind: 'cubin' })).toThrow('needs an arch');
});
