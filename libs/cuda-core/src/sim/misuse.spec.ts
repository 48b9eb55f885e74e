// Runs against both backends: it is what holds the simulator's result codes to the real driver's.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { nativeDriver } from '../native/native-driver';
import { simulatedDriver } from '.';
import { Abi, kernelParams } from './testing/abi';
import { FAILED_ASSERT, STORE, TRAP } from './testing/kernels';

const out = new BigUint64Array(1);
const text = (source: string) => Buffer.from(`${source}\0`);
let abi: Abi;
let kernel: number;
let memory: bigint;

beforeAll(() => {
  abi = new Abi(
    process.env.WARPLINE_TEST_BACKEND === 'cuda'
      ? nativeDriver()
      : simulatedDriver({ driverVersion: 13_000 }),
  );
  kernel = abi.kernel(STORE, 'k');
  memory = abi.alloc(1024);
});
afterEach(() => abi.ok('cuCtxSetCurrent', abi.context));
afterAll(() => {
  abi.ok('cuCtxSetCurrent', 0);
  abi.ok('cuDevicePrimaryCtxRelease', 0);
});

const call: Abi['result'] = (...args) => abi.result(...args);
const launch = (shape: Parameters<Abi['launch']>[2]) => abi.launch(kernel, [memory, 1], shape);

function withoutContext(action: () => number) {
  abi.ok('cuCtxSetCurrent', 0);
  return action();
}

function inOwnContext(action: (context: number) => number) {
  const context = abi.get('cuCtxCreate', 0, 0);
  try {
    return action(context);
  } finally {
    abi.ok('cuCtxDestroy', context);
  }
}

/** Gives the result of `action`, or that of ending the capture if `action` has none. */
function inCapture(action: (stream: number) => number | void, flags = 1) {
  const stream = abi.newStream(flags);
  abi.ok('cuStreamBeginCapture', stream, 1);
  const result = action(stream);
  const ended = call('cuStreamEndCapture', stream, out);
  return result ?? ended;
}

function fork(origin: number) {
  const side = abi.newStream();
  abi.ok('cuStreamWaitEvent', side, abi.record(origin), 0);
  return side;
}

function twice(action: () => number) {
  expect(action()).toBe(0);
  return action();
}

const fills = (count: number) =>
  abi.capture(() => {
    for (let made = 0; made < count; made++) abi.ok('cuMemsetD8Async', memory, 0, 4, abi.stream);
  });

// prettier-ignore
const MISUSES: [string, number, () => number][] = [
  ['cuInit with flags', 1, () => call('cuInit', 1)],
  ['a device that does not exist', 101, () => call('cuDeviceGet', out, 99)],
  ['an attribute that does not exist', 1, () => call('cuDeviceGetAttribute', out, 9999, 0)],
  ['allocating with no context', 201, () => withoutContext(() => call('cuMemAlloc', out, 4))],
  ['making a stream with no context', 201, () => withoutContext(() => call('cuStreamCreate', out, 1))],
  ['synchronising with no context', 201, () => withoutContext(() => call('cuCtxSynchronize'))],
  ['popping with no context', 201, () => withoutContext(() => call('cuCtxPopCurrent', out))],
  ['launching on a created stream with no context', 0, () => withoutContext(() => launch({}))],
  ['launching on a created stream in another context', 0, () => inOwnContext(() => launch({}))],
  ["launching another context's function", 400, () => inOwnContext(() => launch({ stream: abi.newStream() }))],
  ["recording another context's event", 400, () => inOwnContext(() => call('cuEventRecord', abi.get('cuEventCreate', 0), abi.stream))],
  ['disabling peer access that is off', 705, () => inOwnContext(() => call('cuCtxDisablePeerAccess', abi.context))],
  ['allocating 0 bytes', 1, () => call('cuMemAlloc', out, 0)],
  ['allocating 1 TiB', 2, () => call('cuMemAlloc', out, 2 ** 40)],
  ['allocating into a null pointer', 1, () => call('cuMemAlloc', null, 4)],
  ['freeing twice', 1, () => { const address = abi.alloc(4); return twice(() => call('cuMemFree', address)); }],
  ['freeing the middle of an allocation', 1, () => call('cuMemFree', memory + 256n)],
  ['freeing null', 0, () => call('cuMemFree', 0)],
  ['freeing device memory as pinned', 1, () => call('cuMemFreeHost', memory)],
  ['pinning with unknown flags', 1, () => call('cuMemHostAlloc', out, 4, 0x100)],
  ['managed memory with no flags', 1, () => call('cuMemAllocManaged', out, 4, 0)],
  ['registering twice', 712, () => {
    const host = new Uint8Array(8192);
    const result = twice(() => call('cuMemHostRegister', host, host.length, 0));
    abi.ok('cuMemHostUnregister', host);
    return result;
  }],
  ['unregistering what is not registered', 713, () => call('cuMemHostUnregister', new Uint8Array(8192))],
  ['the device address of pageable memory', 1, () => call('cuMemHostGetDevicePointer', out, new Uint8Array(8192), 0)],
  ['copying past the end', 1, () => call('cuMemcpyHtoDAsync', memory, new Uint8Array(2048), 2048, abi.stream)],
  ['filling past the end', 1, () => call('cuMemsetD8Async', memory, 0, 2048, abi.stream)],
  ['a misaligned fill', 1, () => call('cuMemsetD32Async', memory + 1n, 0, 1, abi.stream)],
  ['prefetching device memory', 1, () => call('cuMemPrefetchAsync', memory, 4, 0, abi.stream)],
  ['destroying the default pool', 1, () => call('cuMemPoolDestroy', abi.get('cuDeviceGetDefaultMemPool', 0))],
  ['a stream with unknown flags', 1, () => call('cuStreamCreate', out, 0x10)],
  ['querying an event that was never recorded', 0, () => call('cuEventQuery', abi.get('cuEventCreate', 0))],
  ['timing an event that was never recorded', 400, () => call('cuEventElapsedTime', out, abi.get('cuEventCreate', 0), abi.get('cuEventCreate', 0))],
  ['timing events without timing', 400, () => call('cuEventElapsedTime', out, abi.record(abi.stream, 2), abi.record(abi.stream, 2))],
  ['malformed PTX', 218, () => call('cuModuleLoadData', out, text(STORE.replace('ret;', 'ret; }}')))],
  ['PTX from the future', 222, () => call('cuModuleLoadData', out, text(STORE.replace('8.0', '99.0')))],
  ['PTX with a comment that is not ASCII', 218, () => call('cuModuleLoadData', out, text(`// \u2014\n${STORE}`))],
  ['a file that does not exist', 301, () => call('cuModuleLoad', out, join(__dirname, 'absent.ptx'))],
  ['a missing entry', 500, () => call('cuModuleGetFunction', out, abi.load(STORE), 'absent')],
  ['a missing global', 500, () => call('cuModuleGetGlobal', out, null, abi.load(STORE), 'absent')],
  ['a parameter past the last', 1, () => call('cuFuncGetParamInfo', kernel, 2, out, out)],
  ['opting in to 1 MiB of shared memory', 1, () => call('cuFuncSetAttribute', kernel, 8, 2 ** 20)],
  ['a block of 1025', 1, () => launch({ block: 1025 })],
  ['a grid of 0', 1, () => launch({ grid: 0 })],
  ['64 KiB of shared memory without opting in', 1, () => launch({ shared: 65_536 })],
  ['a launch with no arguments', 1, () => call('cuLaunchKernel', kernel, 1, 1, 1, 1, 1, 1, 0, abi.stream, null, null)],
  ['a cooperative grid that does not fit', 720, () => call('cuLaunchCooperativeKernel', kernel, 100_000, 1, 1, 1024, 1, 1, 0, abi.stream, kernelParams([memory, 1]))],
  ['splitting off more SMs than there are', 915, () => {
    const all = Buffer.alloc(144);
    abi.ok('cuDeviceGetDevResource', 0, all, 1);
    return call('cuDevSmResourceSplitByCount', Buffer.alloc(144), Uint32Array.of(1), all, null, 0, all.readUInt32LE(96) + 1);
  }],
  ['capturing the null stream', 900, () => call('cuStreamBeginCapture', 0, 1)],
  ['ending a capture that never began', 401, () => call('cuStreamEndCapture', abi.stream, out)],
  ['beginning a capture twice', 401, () => inCapture((stream) => call('cuStreamBeginCapture', stream, 1))],
  ['querying a stream in capture', 900, () => inCapture((stream) => call('cuStreamQuery', stream))],
  ['allocating during a capture', 900, () => inCapture(() => call('cuMemAlloc', out, 4))],
  ['ending a spoilt capture', 901, () => inCapture((stream) => void call('cuStreamSynchronize', stream))],
  ['launching into a spoilt capture', 901, () => inCapture((stream) => (call('cuStreamQuery', stream), launch({ stream })))],
  ['ending a capture on a forked stream', 903, () => inCapture((stream) => call('cuStreamEndCapture', fork(stream), out))],
  ['a fork that never rejoins', 904, () => inCapture((stream) => void launch({ stream: fork(stream) }))],
  ['a capture that waits for work outside it', 905, () => { const event = abi.record(); return inCapture((stream) => call('cuStreamWaitEvent', stream, event, 0)); }],
  ['the null stream while a blocking one is captured', 906, () => inCapture(() => launch({ stream: 0 }), 0)],
  ['querying a captured event', 907, () => inCapture((stream) => call('cuEventQuery', abi.record(stream)))],
  ['updating a graph to another shape', 910, () => call('cuGraphExecUpdate', abi.get('cuGraphInstantiate', fills(1), 0), fills(2), Buffer.alloc(24))],
];

test.each(MISUSES)('%s returns %i', (_, expected, misuse) => {
  expect(misuse()).toBe(expected);
  expect(call('cuCtxSetCurrent', abi.context) || call('cuCtxSynchronize')).toBe(0);
});

function provoke(ptx: string, offset: number) {
  const args = [join(__dirname, 'testing/provoke-fault.js'), JSON.stringify({ ptx, offset })];
  const options = { encoding: 'utf8', env: process.env, stdio: 'pipe' } as const;
  return JSON.parse(execFileSync(process.execPath, args, options));
}

test('an illegal address ends every context of the device with 700, and new ones too', () => {
  expect(provoke(STORE, -(2 ** 40))).toEqual({
    launch: 0,
    synchronize: 700,
    query: 700,
    allocate: 700,
    bystander: 700,
    newContext: 700,
  });
});

test.each([
  ['a misaligned address', 716, STORE, 1],
  ['a trap', 719, TRAP, 0],
  ['a failed assert', 710, FAILED_ASSERT, 0],
])('%s is sticky, with %i', (_, result, ptx, offset) => {
  const expected = { launch: 0, synchronize: result, query: result, allocate: result };
  expect(provoke(ptx, offset)).toMatchObject(expected);
});
