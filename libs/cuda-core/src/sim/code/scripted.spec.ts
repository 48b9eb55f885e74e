import { addressOf } from '../../native/host-memory';
import { kernelParams, simulate } from '../testing/abi';

const out = new BigUint64Array(1);

function setUp() {
  const abi = simulate({ profile: 'gb10' });
  const latch = abi.driver.latch();
  const image = abi.driver.scriptModule({
    globals: { version: Uint32Array.of(6) },
    kernels: {
      worker: {
        parameters: [8, 'i32'],
        registers: 40,
        localBytes: 128,
        maxThreadsPerBlock: 512,
        *run({ args: [mailbox, slot], grid, block, memory, global }) {
          yield latch;
          const answer = Number(slot) * 1000 + grid[0] * 10 + block[0] / 32;
          memory(mailbox as bigint, 8).setInt32(0, answer, true);
          memory(mailbox as bigint, 8).setInt32(4, global('version').getInt32(0, true), true);
        },
      },
      greedy: { registers: 128, parameters: [1, 'f64', 12] },
    },
  });
  const module = abi.load(image);
  const [worker, greedy] = ['worker', 'greedy'].map((name) =>
    abi.get('cuModuleGetFunction', module, name),
  );
  return { abi, latch, image, module, worker, greedy };
}

test('a scripted module reports what was declared', () => {
  const { abi, image, module, worker, greedy } = setUp();
  expect([4, 3, 0].map((id) => abi.get('cuFuncGetAttribute', id, worker))).toEqual([40, 128, 512]);
  expect(abi.read(BigInt(abi.get('cuModuleGetGlobal', null, module, 'version')))).toEqual([6]);
  const layout = [0, 1, 2].map((index) => {
    const [offset, size] = [new BigUint64Array(1), new BigUint64Array(1)];
    abi.ok('cuFuncGetParamInfo', greedy, index, offset, size);
    return [offset[0], size[0]];
  });
  expect(layout).toEqual([
    [0n, 1n],
    [8n, 8n],
    [16n, 12n],
  ]);
  expect(abi.result('cuModuleLoadData', out, addressOf(image))).toBe(0);
});

test('occupancy and launch limits follow from its attributes', () => {
  const { abi, worker, greedy } = setUp();
  const blocks = (kernel: number, threads: number, shared: number) =>
    abi.get('cuOccupancyMaxActiveBlocksPerMultiprocessor', kernel, threads, shared);
  expect(blocks(worker, 256, 0x10200)).toBe(0);
  abi.ok('cuFuncSetAttribute', worker, 8, 0x10200);
  expect([blocks(worker, 256, 0x10200), blocks(worker, 256, 0)]).toEqual([1, 6]);
  expect([blocks(worker, 32, 0), blocks(greedy, 256, 0)]).toEqual([24, 2]);
  const block = new Int32Array(1);
  const grid = abi.get('cuOccupancyMaxPotentialBlockSize', block, worker, null, 0, 0);
  expect([grid, block[0]]).toEqual([3 * 48, 512]);
  expect(abi.launch(worker, [0n, 0], { block: 1024 })).toBe(1);
  expect(abi.launch(greedy, [0, 0, 0], { block: 1024 })).toBe(701);
});

test('it runs when its latch is released, and the launch is logged', () => {
  const { abi, latch, worker } = setUp();
  const { address, words } = abi.pinned(2);
  abi.launch(worker, [address, 3], { grid: 2, block: 256, shared: 512 });
  expect([0, 1].map(() => abi.result('cuStreamQuery', abi.stream))).toEqual([600, 600]);
  latch.release();
  abi.ok('cuStreamSynchronize', abi.stream);
  expect([...words]).toEqual([3028, 6]);
  const shape = { grid: [2, 1, 1], block: [256, 1, 1], sharedBytes: 512, args: [address, 3] };
  expect(abi.driver.launches).toMatchObject([{ kernel: 'worker', stream: abi.stream, ...shape }]);
});

test('the log keeps the last 1,000 launches in order', () => {
  const { abi, latch, worker } = setUp();
  const { address } = abi.pinned(2);
  latch.release();
  for (let slot = -5; slot < 1000; slot++) abi.launch(worker, [address, slot]);
  const slots = abi.driver.launches.map(({ args }) => args[1]);
  expect([abi.driver.launchCount, slots]).toEqual([1005, [...Array(1000).keys()]]);
});

test.each([
  [[2, 1, 1], 0],
  [[3, 1, 1], 912],
  [[16, 1, 1], 912],
])('16 blocks in clusters of %j give %i', (cluster, expected) => {
  const { abi, worker } = setUp();
  const attribute = new Uint32Array(18);
  attribute.set([4, 0, ...cluster]);
  const config = new BigUint64Array(7);
  new Uint32Array(config.buffer).set([16, 1, 1, 32, 1, 1]);
  config.set([abi.stream, addressOf(attribute), 1].map(BigInt), 4);
  expect(abi.result('cuLaunchKernelEx', config, worker, kernelParams([0n, 0]), null)).toBe(
    expected,
  );
  expect(abi.driver.launches.map((launch) => launch.cluster)).toEqual(expected ? [] : [cluster]);
});

test.each([
  ['a bad range', ({ memory }) => void memory(64, 4), 700, /k cannot use 4 bytes at 0x40/],
  ['an exception', () => JSON.parse('{'), 719, /kernel k threw SyntaxError/],
  ['an async function', async () => undefined, 719, /make it a generator/],
])('%s faults the device', (_, run, result, message) => {
  const abi = simulate();
  abi.launch(abi.kernel(abi.driver.scriptModule({ kernels: { k: { run } } }), 'k'));
  expect([abi.result('cuCtxSynchronize'), abi.result('cuMemAlloc', out, 4)]).toEqual([
    result,
    result,
  ]);
  expect(abi.driver.lastFailure()?.message).toMatch(message);
});

test('a cubin is refused by name until a script stands in for it', () => {
  const abi = simulate();
  const image = Buffer.from('\x7fELF and some machine code');
  expect(abi.result('cuModuleLoadData', out, image)).toBe(801);
  expect(abi.driver.lastFailure()?.message).toMatch(/cubin.*scriptModule/);
  abi.driver.scriptModule({ image, kernels: { k: {} } });
  expect(abi.launch(abi.kernel(image, 'k'))).toBe(0);
});

test('a scripted kernel may not call the driver', () => {
  const abi = simulate();
  const results: number[] = [];
  const run = () => results.push(abi.result('cuCtxSynchronize')) as never;
  abi.launch(abi.kernel(abi.driver.scriptModule({ kernels: { k: { run } } }), 'k'));
  expect([abi.result('cuCtxSynchronize'), results]).toEqual([0, [800]]);
});
