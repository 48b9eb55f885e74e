import { openCuda } from '..';
import { CUresult, resolveBackend, resolveDriver } from '../driver';
import { sharedSimulator, simulatedDriver } from '../sim';
import { codeOf, inProcess } from '../testing/rig';

describe('openCuda', () => {
  it('takes a backend by name, ahead of the environment', () => {
    expect(openCuda({ backend: 'sim' }).driver).toBe(sharedSimulator());
    const body = `try { return w.openCuda({ backend: 'cuda' }).backend } catch (error) { return error.code }`;
    expect(inProcess(body, { WARPLINE_BACKEND: 'sim' })).toMatch(/^(cuda|NO_DRIVER|NO_DEVICE)$/);
  });

  it('makes a simulator of its own from a description', () => {
    const cuda = openCuda({ backend: 'sim', simulator: { devices: 3 } });
    expect([cuda.backend, cuda.devices.length]).toEqual(['sim', 3]);
    expect(openCuda({ simulator: {} }).driver).not.toBe(sharedSimulator());
  });

  it('makes the same choice for callers that need the driver before it starts', () => {
    const choices = [
      { backend: 'cuda' },
      { simulator: {} },
      { driver: simulatedDriver() },
    ] as const;
    expect(choices.map((choice) => resolveBackend(choice))).toEqual(['cuda', 'sim', 'sim']);
    const driver = resolveDriver({ simulator: { devices: 2 } });
    expect(driver.cuDeviceGetCount(new Int32Array(1))).toBe(CUresult.CUDA_ERROR_NOT_INITIALIZED);
    expect(openCuda({ driver }).devices).toHaveLength(2);
  });

  it.each<any>([
    { driver: 'sim' },
    { backend: 'gpu' },
    { backend: 'cuda', simulator: {} },
    { backend: 'cuda', driver: simulatedDriver() },
    { simulator: {}, driver: simulatedDriver() },
  ])('refuses an unknown backend, and options that disagree (%#)', (options) => {
    expect(codeOf(() => openCuda(options))).toBe('INVALID_ARGUMENT');
  });
});
