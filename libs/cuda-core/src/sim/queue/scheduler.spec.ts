import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { hold, simulate } from '../testing/abi';
import { RESIDENT } from '../testing/kernels';

const NOT_READY = 600;
const TIMEOUT = 909;

async function until(condition: () => boolean) {
  while (!condition()) await setImmediate();
}

afterEach(() => jest.useRealTimers());

test('nothing runs when it is queued, and queries alone finish it', () => {
  const abi = simulate();
  const { address, words } = abi.pinned(1);
  abi.ok('cuMemsetD32Async', address, 7, 1, abi.stream);
  expect(words[0]).toBe(0);
  expect(abi.result('cuStreamQuery', abi.stream)).toBe(NOT_READY);
  expect([abi.result('cuStreamQuery', abi.stream), words[0]]).toEqual([0, 7]);
  expect(abi.driver.blockedCalls).toEqual([]);
});

test.each([
  ['a missing wait shows', false, [], 0],
  ['a wait orders two streams', true, [], 7],
  ['an ignored wait shows', true, [{ name: 'event-wait-ignored' }], 0],
] as const)('%s', (_, waits, defects, expected) => {
  const abi = simulate({ defects, checks: [] });
  const [{ address, words }, consumer] = [abi.pinned(3), abi.newStream()];
  abi.ok('cuMemsetD32Async', address + 8n, 1, 1, consumer);
  abi.ok('cuMemsetD32Async', address, 7, 1, abi.stream);
  if (waits) abi.ok('cuStreamWaitEvent', consumer, abi.record(), 0);
  abi.ok('cuMemcpyAsync', address + 4n, address, 4, consumer);
  abi.record();
  abi.ok('cuCtxSynchronize');
  expect([...words]).toEqual([7, expected, 1]);
});

test('a wait is for the recording that the event had at the time', () => {
  const abi = simulate();
  const [event, other] = [abi.record(), abi.newStream()];
  abi.ok('cuStreamWaitEvent', other, event, 0);
  hold(abi);
  abi.ok('cuEventRecord', event, abi.stream);
  abi.ok('cuStreamSynchronize', other);
  expect(abi.result('cuEventQuery', event)).toBe(NOT_READY);
});

test('the null stream takes turns with blocking streams only', () => {
  const abi = simulate();
  const [{ address, words }, blocking] = [abi.pinned(3), abi.newStream(0)];
  hold(abi);
  abi.ok('cuMemsetD32Async', address, 7, 1, blocking);
  abi.ok('cuMemcpyAsync', address + 4n, address, 4, 0);
  abi.ok('cuMemcpyAsync', address + 8n, address + 4n, 4, blocking);
  abi.ok('cuStreamSynchronize', 0);
  expect([...words]).toEqual([7, 7, 7]);
});

test('events time the work between them, once it is done', () => {
  const abi = simulate();
  const [start, latch, end, time] = [abi.record(), hold(abi), abi.record(), new Float32Array(1)];
  expect(abi.result('cuEventElapsedTime', time, start, end)).toBe(NOT_READY);
  latch.release();
  abi.ok('cuEventSynchronize', end);
  abi.ok('cuEventElapsedTime', time, start, end);
  expect(time[0]).toBeGreaterThan(0);
});

test('a resident kernel answers the host with no driver call, under fake timers', async () => {
  jest.useFakeTimers();
  const abi = simulate();
  const [{ address, words }, other] = [abi.pinned(3), abi.newStream()];
  const resident = abi.kernel(RESIDENT, 'k');
  abi.ok('cuMemsetD32Async', address + 8n, 1, 1, other);
  abi.launch(resident, [address, 0]);
  await until(() => words[2] === 1);
  expect(words[1]).toBe(0);
  words[0] = 41;
  await until(() => words[1] === 42);
  expect(abi.driver.blockedCalls).toEqual([]);
});

test('releasing a latch restarts the background work, and a destroyed stream runs on', async () => {
  const abi = simulate();
  const [{ address, words }, latch] = [abi.pinned(2), hold(abi)];
  abi.ok('cuMemsetD32Async', address, 7, 1, abi.stream);
  abi.ok('cuStreamDestroy', abi.stream);
  abi.ok('cuMemsetD32Async', address + 4n, 1, 1, abi.newStream());
  await until(() => words[1] === 1);
  expect(words[0]).toBe(0);
  latch.release();
  await until(() => words[0] === 7);
});

test('a kernel that never ends does not keep the process alive', () => {
  const script = `
    const driver = require(process.argv[1]).simulatedDriver({ defects: [{ name: 'kernels-hang' }] });
    const out = new BigUint64Array(1);
    const get = (name, ...args) => (driver[name](out, ...args), Number(out[0]));
    driver.cuInit(0);
    get('cuCtxCreate', 0, 0);
    const module = get('cuModuleLoadData', driver.scriptModule({ kernels: { k: {} } }));
    driver.cuLaunchKernel(get('cuModuleGetFunction', module, 'k'), 1, 1, 1, 1, 1, 1, 0, 0, null, null);
    console.log([driver.cuStreamQuery(0), driver.cuStreamQuery(0)].join(" "));`;
  const args = ['-e', script, join(__dirname, '../../../dist/sim')];
  expect(execFileSync(process.execPath, args, { timeout: 30_000 }).toString()).toBe('600 600\n');
});

describe('a call that blocks on hardware', () => {
  const registered = new Uint8Array(4096);
  const image = (abi) => abi.driver.scriptModule({ kernels: {} });
  const blocking: [string, (abi: ReturnType<typeof simulate>) => unknown[]][] = [
    ['cuMemFree', (abi) => [abi.alloc(4)]],
    ['cuMemFreeHost', (abi) => [abi.pinned(1).address]],
    [
      'cuMemHostUnregister',
      (abi) => (abi.ok('cuMemHostRegister', registered, 64, 0), [registered]),
    ],
    ['cuModuleUnload', (abi) => [abi.load(image(abi))]],
    [
      'cuLibraryUnload',
      (abi) => {
        const library = abi.get('cuLibraryLoadData', image(abi), null, null, 0, null, null, 0);
        abi.get('cuLibraryGetModule', library);
        return [library];
      },
    ],
    ['cuCtxSetLimit', () => [0, 4096]],
    ['cuDevicePrimaryCtxRelease', () => [0]],
    ['cuMemcpyDtoHAsync', (abi) => [new Uint8Array(4), abi.alloc(4), 4, abi.stream]],
    ['cuMemcpyHtoDAsync', (abi) => [abi.alloc(1e6), new Uint8Array(1e6), 1e6, abi.stream]],
    ['cuStreamSynchronize', (abi) => [abi.stream]],
    ['cuEventSynchronize', (abi) => [abi.record()]],
    ['cuCtxSynchronize', () => []],
  ];

  test.each(blocking)('%s waits, and fails by name behind a latch', (name, prepare) => {
    const abi = simulate();
    const latch = hold(abi);
    const args = prepare(abi);
    expect(abi.result(name as never, ...args)).toBe(TIMEOUT);
    expect(abi.driver.lastFailure()?.message).toMatch(/kernel held, which is held by a latch/);
    latch.release();
    abi.ok(name as never, ...args);
    expect(abi.driver.blockedCalls).toEqual([name, name]);
  });

  test('a copy that could not wait never touches the memory later', () => {
    const abi = simulate();
    const [into, latch] = [new Uint8Array(4), hold(abi)];
    expect(abi.result('cuMemcpyDtoHAsync', into, abi.alloc(4), 4, abi.stream)).toBe(TIMEOUT);
    latch.release();
    abi.ok('cuCtxSynchronize');
    expect([...into]).toEqual([0, 0, 0, 0]);
  });

  test('a launch waits once 1,024 operations are pending', () => {
    const abi = simulate();
    const kernel = abi.kernel(abi.driver.scriptModule({ kernels: { k: {} } }), 'k');
    for (let count = 0; count < 1024; count++) abi.launch(kernel);
    expect(abi.driver.blockedCalls).toEqual([]);
    expect([abi.launch(kernel), abi.driver.blockedCalls]).toEqual([0, ['cuLaunchKernel']]);
  });

  test('a wait for a kernel that only polls gives up', () => {
    const abi = simulate({ deadlockTimeout: 5 });
    const { address, words } = abi.pinned(2);
    abi.launch(abi.kernel(RESIDENT, 'k'), [address, 0]);
    expect(abi.result('cuCtxSynchronize')).toBe(TIMEOUT);
    expect(abi.driver.lastFailure()?.details).toMatchObject({ waitingFor: ['kernel k'] });
    words[0] = 1;
    abi.ok('cuCtxSynchronize');
  });
});
