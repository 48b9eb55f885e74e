import { hold, simulate } from '../testing/abi';

function setUp(options?) {
  const abi = simulate(options);
  const { address, words } = abi.pinned(4);
  const at = (word: number) => address + BigInt(word * 4);
  const fill = (word: number, value: number, stream = abi.stream) =>
    abi.ok('cuMemsetD32Async', at(word), value, 1, stream);
  const copy = (to: number, from: number, stream = abi.stream) =>
    abi.ok('cuMemcpyAsync', at(to), at(from), 4, stream);
  const instantiate = (queue: () => void) => abi.get('cuGraphInstantiate', abi.capture(queue), 0);
  const replay = (exec: number) => {
    abi.ok('cuGraphLaunch', exec, abi.stream);
    abi.ok('cuStreamSynchronize', abi.stream);
    return [...words];
  };
  return { abi, words, fill, copy, instantiate, replay };
}

test.each([
  [[], [5, 5, 5, 5]],
  [[{ name: 'graph-edges-ignored' }], [5, 0, 0, 0]],
])('with the defects %j, a fork and join gives %j', (defects, expected) => {
  const { abi, words, fill, copy, replay } = setUp({ defects });
  const side = abi.newStream();
  const graph = abi.capture(() => {
    fill(0, 5);
    abi.ok('cuStreamWaitEvent', side, abi.record(), 0);
    copy(1, 0, side);
    copy(2, 0);
    abi.ok('cuStreamWaitEvent', abi.stream, abi.record(side), 0);
    copy(3, 1);
  });
  const count = new BigUint64Array(1);
  abi.ok('cuGraphGetNodes', graph, null, count);
  const exec = abi.get('cuGraphInstantiate', graph, 0);
  abi.ok('cuGraphDestroy', graph);
  abi.ok('cuCtxSynchronize');
  expect([count[0], ...words]).toEqual([4n, 0, 0, 0, 0]);
  expect(replay(exec)).toEqual(expected);
});

test('one branch runs while another is held', () => {
  const { abi, words, fill, instantiate } = setUp();
  const side = abi.newStream();
  let latch;
  const exec = instantiate(() => {
    abi.ok('cuStreamWaitEvent', side, abi.record(), 0);
    fill(0, 1);
    latch = hold(abi, side);
    abi.ok('cuStreamWaitEvent', abi.stream, abi.record(side), 0);
    fill(1, 2);
  });
  expect(abi.driver.launches).toEqual([]);
  abi.ok('cuGraphLaunch', exec, abi.stream);
  expect([abi.result('cuCtxSynchronize'), ...words]).toEqual([909, 1, 0, 0, 0]);
  latch.release();
  expect([abi.result('cuCtxSynchronize'), ...words]).toEqual([0, 1, 2, 0, 0]);
  expect(abi.driver.launches).toMatchObject([{ kernel: 'held', byGraph: true }]);
});

test.each([
  [[], 2],
  [[{ name: 'graph-update-ignored' }], 0],
])('with the defects %j, an update changes only later launches', (defects, expected) => {
  const { abi, fill, instantiate, replay } = setUp({ defects });
  const exec = instantiate(() => fill(0, 1));
  abi.ok('cuGraphLaunch', exec, abi.stream);
  abi.ok(
    'cuGraphExecUpdate',
    exec,
    abi.capture(() => fill(1, 2)),
    Buffer.alloc(24),
  );
  expect(replay(exec)).toEqual([1, expected, 0, 0]);
});

test('an update to another kind of node says so', () => {
  const { abi, fill, copy, instantiate } = setUp();
  const [exec, info] = [instantiate(() => fill(0, 1)), Buffer.alloc(24)];
  const result = abi.result(
    'cuGraphExecUpdate',
    exec,
    abi.capture(() => copy(1, 0)),
    info,
  );
  expect([result, info.readUInt32LE()]).toEqual([910, 3]);
});

test('a graph that outlives its memory faults', () => {
  const { abi, instantiate, replay } = setUp();
  const memory = abi.alloc(4);
  const exec = instantiate(() => abi.ok('cuMemsetD8Async', memory, 0, 4, abi.stream));
  abi.ok('cuMemFree', memory);
  expect(() => replay(exec)).toThrow(/ILLEGAL_ADDRESS.*after it was freed/);
});

test('a relaxed thread may allocate during a capture', () => {
  const { abi, fill, instantiate, replay } = setUp();
  const exec = instantiate(() => {
    abi.ok('cuThreadExchangeStreamCaptureMode', Int32Array.of(2));
    abi.alloc(4);
    fill(0, 1);
  });
  expect(replay(exec)[0]).toBe(1);
});

test('a capture that is never ended goes with its context', () => {
  const { abi } = setUp();
  abi.ok('cuStreamBeginCapture', abi.stream, 1);
  expect(abi.driver.live().graphs).toBe(1);
  abi.ok('cuDevicePrimaryCtxRelease', 0);
  expect(abi.driver.live().graphs).toBe(0);
});
