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

describe('on machines that are not at hand', () => {
  it("names a MIG instance's UUID as nvidia-smi does", () => {
    const uuidOf = (name: string) => openCuda({ simulator: { name } }).device(0).uuid.slice(0, 4);
    expect(['NVIDIA A100-SXM4-40GB MIG 1g.5gb', 'NVIDIA A100'].map(uuidOf)).toEqual([
      'MIG-',
      'GPU-',
    ]);
  });

  it.each([
    ['gb10', 2 ** 36],
    ['h100', 2 ** 30],
  ] as const)('counts the page cache as free only if integrated: %s', (profile, free) => {
    const driver = {
      ...simulatedDriver({ profile, memory: 2 ** 37 }),
      availableHostBytes: () => 2 ** 36,
    };
    using ctx = openCuda({ driver }).device(0).primaryContext();
    using _ = ctx.allocPhysical(2 ** 37 - 2 ** 30);
    expect(ctx.memoryInfo().free).toBe(free);
  });

  it('takes the end of an MPS client as fatal', () => {
    const driver = simulatedDriver();
    using ctx = openCuda({ driver }).device(0).primaryContext();
    driver.failNext('cuEventCreate', 'CUDA_ERROR_MPS_CLIENT_TERMINATED');
    expect(() => ctx.createEvent()).toThrow(expect.objectContaining({ fatal: true }));
  });

  it.each([12_000, 12_040])(
    'tells a driver of version %d what partitions need',
    (driverVersion) => {
      const device = openCuda({ simulator: { driverVersion } }).device(0);
      expect(() => device.partition([8])).toThrow(
        expect.objectContaining({ needsVersion: '12.5' }),
      );
    },
  );

  it('stages peer copies by default over a link that is marked broken', async () => {
    const { devices } = openCuda({
      simulator: { devices: 2, defects: [{ name: 'peer-copies-vanish' }] },
    });
    using here = devices[0].primaryContext();
    using there = devices[1].primaryContext();
    devices[0].markLinkBroken(devices[1]);
    const from = await here.upload(Uint8Array.of(11, 22));
    const to = there.zeros(from.type, 2);
    await to.copyFromPeer(from);
    expect([...(await to.download())]).toEqual([11, 22]);
  });
});
