import { inspect } from 'node:util';
import { libc } from '../native/libc';
import { resetSharedSimulator, sharedSimulator, simulatedDriver } from '.';
import { Abi, hold, simulate } from './testing/abi';

const out = new BigUint64Array(1);

afterEach(() => {
  delete process.env.WARPLINE_SIM_DEVICES;
  delete process.env.WARPLINE_SIM_CHECKS;
});

test('only the version and the names of results are there before cuInit', () => {
  const driver = simulatedDriver({ devices: 3 });
  const value = new Int32Array(1);
  expect(driver.cuDeviceGetCount(value)).toBe(3);
  expect([driver.cuDriverGetVersion(value), value[0]]).toEqual([0, 13_000]);
  expect([driver.cuGetErrorName(700, out), driver.cuGetErrorName(12_345, out)]).toEqual([0, 1]);
  expect(new Abi(driver).get('cuDeviceGetCount')).toBe(3);
});

test('each device has its own profile and identity', () => {
  const abi = simulate({
    memory: 1000,
    devices: [
      {},
      { profile: 'gb10', memory: 2000, attributes: { MAX_REGISTERS_PER_BLOCK: 16_384 } },
    ],
  });
  const both = (read: (device: number) => unknown) => [0, 1].map(read);
  const attribute = (id: number) => both((device) => abi.get('cuDeviceGetAttribute', id, device));
  const written = (name, ...size: number[]) =>
    both((device) => {
      const bytes = Buffer.alloc(32);
      abi.ok(name, bytes, ...size, device);
      return bytes.toString().replace(/\0.*/s, '');
    });
  expect([16, 75, 76, 12].map(attribute)).toEqual([
    [132, 48],
    [9, 12],
    [0, 1],
    [65_536, 16_384],
  ]);
  expect(both((device) => abi.get('cuDeviceTotalMem', device))).toEqual([1000, 2000]);
  expect(written('cuDeviceGetName', 32)).toEqual(['Simulated H100', 'Simulated GB10']);
  expect(written('cuDeviceGetName', 4)).toEqual(['Sim', 'Sim']);
  expect(written('cuDeviceGetPCIBusId', 32)).toEqual(['0000:01:00.0', '0000:02:00.0']);
  expect(new Set(written('cuDeviceGetUuid')).size).toBe(2);
});

test.each([
  [{ devices: 9 }, /device count.*1 to 8, not 9/],
  [{ devices: [] }, /device count/],
  [{ profile: 'a100' }, /h100, gb10, not 'a100'/],
  [{ memory: -1 }, /memory/],
  [{ defect: [] }, /not 'defect'/],
  [{ attributes: { SMS: 1 } }, /not 'SMS'/],
  [{ peerAccess: [[0, 1]] }, /peer ordinal.*not 1/],
  [{ peerAccess: [0] }, /peer group must be an array/],
  [{ defects: [{ name: 'gremlins' }] }, /stuck-memory-bit.*not 'gremlins'/],
  [{ defects: [{ name: 'kernels-hang', device: 1 }] }, /defective device/],
  [{ checks: ['all'] }, /uninitialised, races/],
])('the options %j are refused', (options, message) => {
  const error = { code: 'INVALID_ARGUMENT', message: expect.stringMatching(message) };
  expect(() => simulatedDriver(options as never)).toThrow(expect.objectContaining(error));
});

test('the shared simulator follows the environment until it is replaced', () => {
  process.env.WARPLINE_SIM_DEVICES = '4';
  const first = sharedSimulator();
  expect(sharedSimulator()).toBe(first);
  expect(new Abi(first).get('cuDeviceGetCount')).toBe(4);
  expect(resetSharedSimulator({ devices: 2 })).toBe(sharedSimulator());
  expect(new Abi(sharedSimulator()).get('cuDeviceGetCount')).toBe(2);
  process.env.WARPLINE_SIM_DEVICES = 'many';
  expect(() => resetSharedSimulator()).toThrow(/WARPLINE_SIM_DEVICES.*'many'/);
  process.env.WARPLINE_SIM_CHECKS = 'races, typos';
  expect(() => simulatedDriver()).toThrow(/WARPLINE_SIM_CHECKS.*'typos'/);
});

test('a function that is too new, or not simulated, is refused by name', () => {
  const driver = simulatedDriver({ driverVersion: 12_020 });
  const has = ['cuLibraryLoadData', 'cuFuncGetParamInfo', 'cuArrayCreate'] as const;
  expect(has.map((name) => driver.has(name))).toEqual([true, false, false]);
  expect(() => driver.cuFuncGetParamInfo(0, 0, out, out)).toThrow(
    expect.objectContaining({ feature: 'cuFuncGetParamInfo', needsVersion: '12.4' }),
  );
  expect(() => driver.cuArrayCreate(out, out)).toThrow(/does not support cuArrayCreate/);
});

test('the loading mode is read from the real environment, once, by cuInit', () => {
  const before = libc().getenv('CUDA_MODULE_LOADING') ?? '';
  try {
    libc().setenv('CUDA_MODULE_LOADING', 'LAZY', 1);
    const early = simulate();
    libc().setenv('CUDA_MODULE_LOADING', 'EAGER', 1);
    early.ok('cuInit', 0);
    const machines = [
      early,
      simulate(),
      simulate({ defects: [{ name: 'eager-loading-ignored' }] }),
    ];
    expect(machines.map((abi) => abi.get('cuModuleGetLoadingMode'))).toEqual([2, 1, 2]);
    const lookups = machines.map((abi) => {
      const module = abi.get('cuModuleLoadData', abi.driver.scriptModule({ kernels: { k: {} } }));
      hold(abi);
      return abi.result('cuModuleGetFunction', out, module, 'k');
    });
    // A lazy load deadlocks behind the held kernel.
    expect(lookups).toEqual([909, 0, 909]);
  } finally {
    libc().setenv('CUDA_MODULE_LOADING', before, 1);
  }
});

test('failNext fails one call of one function, which does nothing', () => {
  const { driver } = simulate();
  const injection = driver.failNext('cuMemAlloc', 'CUDA_ERROR_OUT_OF_MEMORY');
  expect([driver.cuCtxSynchronize(), injection.failed]).toEqual([0, undefined]);
  expect([driver.cuMemAlloc(out, 4), driver.live().allocations]).toEqual([2, 0]);
  expect(driver.lastFailure()?.details).toEqual({ injected: true });
  driver.failNext('cuMemAlloc', 2).cancel();
  expect(driver.cuMemAlloc(out, 4)).toBe(0);
  expect(() => driver.failNext('cuMalloc' as never, 2)).toThrow(/cuMalloc/);
  expect(() => driver.failNext('cuMemAlloc', 'OOM' as never)).toThrow(/OOM/);
});

test('failCall fails the nth call, and onCall sees each', () => {
  const { driver } = simulate();
  const seen: unknown[] = [];
  const stop = driver.onCall(({ name, result }) => seen.push([name, result]));
  const injection = driver.failCall(2);
  driver.cuMemAlloc(out, 4);
  driver.blas().cublasCreate(out);
  driver.cuEventCreate(out, 0);
  stop();
  driver.cuCtxSynchronize();
  expect(seen).toEqual([
    ['cuMemAlloc', 0],
    ['cublasCreate', 3],
    ['cuEventCreate', 0],
  ]);
  expect(injection.failed).toBe('cublasCreate');
});

test('the last release of the primary context frees all that it holds', () => {
  const abi = simulate();
  hold(abi).release();
  abi.alloc(100);
  abi.pinned(2);
  abi.get('cuMemAllocManaged', 30, 1);
  abi.record();
  const green = abi.green(abi.split(8));
  expect(abi.driver.live()).toMatchObject({
    ...{ primaryRetains: 2, greenContexts: 1, streams: 2, events: 1, modules: 1 },
    ...{ allocations: 3, deviceBytes: 100, pinnedBytes: 8, managedBytes: 30 },
  });
  abi.ok('cuGreenCtxDestroy', green.handle);
  expect(abi.result('cuStreamDestroy', green.stream)).toBe(709);
  abi.ok('cuDevicePrimaryCtxRelease', 0);
  expect(abi.driver.live()).toEqual(simulatedDriver().live());
  expect(abi.result('cuMemAlloc', out, 4)).toBe(709);
  expect(abi.result('cuDevicePrimaryCtxRelease', 0)).toBe(201);
  expect(abi.result('cuStreamQuery', abi.stream)).toBe(400);
});

test('contexts stack, and destroying the current one pops it', () => {
  const abi = simulate({ devices: 2 });
  const own = abi.get('cuCtxCreate', 0, 1);
  abi.ok('cuCtxPushCurrent', abi.context);
  expect([abi.get('cuCtxPopCurrent'), abi.get('cuCtxGetDevice')]).toEqual([abi.context, 1]);
  abi.ok('cuCtxSetLimit', 0, 4096);
  expect(abi.get('cuCtxGetLimit', 0)).toBe(4096);
  abi.ok('cuCtxDestroy', own);
  expect([abi.get('cuCtxGetCurrent'), abi.get('cuCtxGetLimit', 0)]).toEqual([abi.context, 1024]);
  expect(abi.result('cuCtxPushCurrent', own)).toBe(201);
});

test('a view too small for an output is refused, and nothing is created', () => {
  const { driver } = simulate();
  expect([driver.cuMemAlloc(new Uint32Array(1), 4), driver.live().allocations]).toEqual([1, 0]);
  expect(inspect(driver, { depth: 9, getters: true })).toContain('simulator with 1 device');
});
