import { explainInitFailure, likelyCause, type Machine } from './driver-diagnosis';

function machine(files: string[], overrides: Partial<Machine> = {}): Machine {
  const exists = (path: string) => files.includes(path);
  return { platform: 'linux', kernelRelease: '6.8.0', exists, variable: () => null, ...overrides };
}

it.each([
  ['a container with no GPU', machine(['/.dockerenv']), '--gpus all'],
  [
    'a container with one',
    machine(['/.dockerenv', '/dev/nvidiactl']),
    'NVIDIA_DRIVER_CAPABILITIES',
  ],
  ['WSL', machine([], { kernelRelease: '5.15.1-microsoft-standard-WSL2' }), 'in Windows'],
  ['a host with the kernel module', machine(['/dev/nvidiactl']), 'library package'],
  ['a host with nothing', machine([]), 'no NVIDIA GPU'],
  ['macOS', machine([], { platform: 'darwin' }), 'Linux and WSL 2 only'],
])('gives the likely cause on %s', (_, facts, cause) => {
  expect(likelyCause(facts)).toContain(cause);
});

it.each([
  [100, '', 'NO_DEVICE', 'CUDA_VISIBLE_DEVICES is empty'],
  [100, '7', 'NO_DEVICE', 'CUDA_VISIBLE_DEVICES is "7"'],
  [100, null, 'NO_DEVICE', '--gpus all'],
  [803, null, 'NO_DRIVER', '/lib/libcuda.so.1 does not match the kernel module'],
  [804, null, 'NO_DRIVER', 'forward-compatibility'],
  [802, null, 'NO_DRIVER', 'nvidia-fabricmanager'],
  [2, null, 'NO_DRIVER', 'CUDA_ERROR_OUT_OF_MEMORY'],
])('explains result %d with CUDA_VISIBLE_DEVICES %j', (result, visible, code, cause) => {
  const driver = { backend: 'cuda', location: '/lib/libcuda.so.1' } as const;
  const error = explainInitFailure(
    driver,
    result,
    machine(['/.dockerenv'], { variable: () => visible }),
  );
  expect(error).toMatchObject({ code, tried: [{ path: driver.location }] });
  expect(error.message).toContain(cause);
});

it('does not blame the machine for the simulator', () => {
  const { message } = explainInitFailure({ backend: 'sim', location: 'the simulator' }, 100);
  expect(message).toBe('cuInit failed: CUDA_ERROR_NO_DEVICE. The driver is the simulator.');
});
