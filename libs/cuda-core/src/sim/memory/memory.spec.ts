import fc from 'fast-check';
import { addressOf } from '../../native/host-memory';
import { hold, simulate } from '../testing/abi';
import { INCREMENT, STORE } from '../testing/kernels';

const GIB = 2 ** 30;
const out = new BigUint64Array(1);
type Simulated = ReturnType<typeof simulate>;

/** Stores through a kernel of the current context, and gives the result of waiting for it. */
function store(abi: Simulated, address: bigint, value = 7) {
  const stream = abi.newStream();
  abi.launch(abi.kernel(STORE, 'k'), [address, value], { stream });
  return abi.result('cuStreamSynchronize', stream);
}

function poolOn(abi: Simulated, device: number) {
  const properties = new Int32Array(22);
  properties.set([1, 0, 1, device]);
  return abi.get('cuMemPoolCreate', properties);
}

test('a device has exactly the memory that it was given', () => {
  const abi = simulate({ memory: 1000 });
  const first = abi.alloc(600);
  expect([abi.result('cuMemAlloc', out, 401), abi.get('cuMemGetInfo', null)]).toEqual([2, 400]);
  expect(abi.driver.lastFailure()?.details).toEqual({ device: 0, bytes: 401, free: 400 });
  abi.ok('cuMemFree', first);
  expect(abi.read(abi.alloc(1000))).not.toEqual([0]);
});

test.each([
  [[], [1, 2, 3]],
  [[{ name: 'copy-offsets-wrap' }], [2, 2, 0]],
] as const)('with the defects %j, 70 GiB hold words beyond 4 GiB', (defects, expected) => {
  const abi = simulate({ defects });
  const memory = abi.alloc(70 * GIB);
  const places = [0, 4 * GIB, 69 * GIB].map((offset) => memory + BigInt(offset));
  abi.ok('cuMemsetD32', places[0], 1, 1);
  abi.ok('cuMemcpyHtoD', places[1], Uint32Array.of(2), 4);
  expect(store(abi, places[2], 3)).toBe(0);
  expect(places.flatMap((place) => abi.read(place))).toEqual(expected);
  abi.ok('cuMemFree', memory);
});

test('fills and copies agree with a model', () => {
  const abi = simulate();
  const small = fc.integer({ min: 1, max: 9 });
  const property = fc.property(
    fc.constantFrom(1, 2, 4),
    fc.record({ start: small, width: small, gap: small, rows: small, value: fc.nat() }),
    (size, { start, width, gap, rows, value }) => {
      const model = Buffer.alloc(1024, 0xee);
      const memory = abi.upload(model);
      const [pitch, element] = [(width + gap) * size, value % 2 ** (8 * size)];
      const at = memory + BigInt(start * size);
      abi.ok(`cuMemsetD2D${size * 8}` as never, at, pitch, element, width, rows);
      for (let index = 0; index < rows * width; index++) {
        const column = start + (index % width);
        model.writeUIntLE(element, Math.floor(index / width) * pitch + column * size, size);
      }
      expect(Buffer.from(Uint32Array.from(abi.read(memory, 256)).buffer)).toEqual(model);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test('a fill and a copy of several steps reach the last word', () => {
  const abi = simulate();
  const words = 1_500_001;
  const [from, to] = [abi.alloc(words * 4), abi.alloc(words * 4)];
  abi.ok('cuMemsetD32Async', from, 0x01020304, words, abi.stream);
  abi.ok('cuMemcpyDtoDAsync', to, from, words * 4, abi.stream);
  expect(new Set(abi.read(to, words))).toEqual(new Set([0x01020304]));
});

test('a small pageable source is read at the call, and a pinned one when its turn comes', () => {
  const abi = simulate();
  const [memory, pinned, pageable] = [abi.alloc(8), abi.pinned(1), new Uint32Array(1)];
  abi.ok('cuMemcpyAsync', memory, addressOf(pageable), 4, abi.stream);
  abi.ok('cuMemcpyHtoDAsync', memory + 4n, pinned.words, 4, abi.stream);
  pageable[0] = pinned.words[0] = 9;
  expect(abi.read(memory, 2)).toEqual([0, 9]);
});

test('freed addresses are recognised for a while, and then forgotten', () => {
  const abi = simulate();
  const stale = abi.alloc(4);
  const others = Array.from({ length: 1024 }, () => abi.alloc(4));
  const complaint = () => (abi.result('cuMemFree', stale), abi.driver.lastFailure()?.message);
  abi.ok('cuMemFree', stale);
  expect(complaint()).toMatch(/in a freed device allocation/);
  for (const address of others) abi.ok('cuMemFree', address);
  expect(complaint()).toMatch(/in no allocation/);
});

describe('a kernel reaches', () => {
  test('registered memory until it is unregistered', () => {
    const abi = simulate();
    const host = new Uint32Array(1024);
    abi.ok('cuMemHostRegister', host, 4096, 2);
    const address = BigInt(abi.get('cuMemHostGetDevicePointer', host, 0));
    expect([address, store(abi, address + 8n), host[2]]).toEqual([BigInt(addressOf(host)), 0, 7]);
    abi.ok('cuMemHostUnregister', host);
    expect(store(abi, address)).toBe(700);
  });

  test.each([
    [[], 7],
    [[{ name: 'write-combined-mapping-lost' }], 0],
  ] as const)('write-combined memory at its device address only (defects %j)', (defects, seen) => {
    const abi = simulate({ defects });
    const { address, words } = abi.pinned(2, 4);
    const mapped = BigInt(abi.get('cuMemHostGetDevicePointer', address + 4n, 0));
    expect([store(abi, mapped), words[1], store(abi, address)]).toEqual([0, seen, 700]);
  });

  test('nothing of another context on its device', () => {
    const abi = simulate();
    const memory = abi.alloc(4);
    abi.get('cuCtxCreate', 0, 0);
    expect(store(abi, memory)).toBe(700);
    expect(abi.driver.lastFailure()?.message).toMatch(/out of this context's reach/);
  });

  test("a peer's memory once access is on, and a fault stays on its own device", () => {
    const abi = simulate({ devices: 3, peerAccess: [[0, 1]] });
    const [memory, pool] = [abi.alloc(4), poolOn(abi, 0)];
    const pooled = BigInt(abi.get('cuMemAllocFromPoolAsync', 4, pool, abi.stream));
    abi.ok('cuCtxSynchronize');
    const grant = (device: number) =>
      abi.result('cuMemPoolSetAccess', pool, Int32Array.of(1, device, 3), 1);
    const enable = () => abi.result('cuCtxEnablePeerAccess', abi.context, 0);
    abi.get('cuCtxCreate', 0, 2);
    expect([enable(), grant(2), store(abi, pooled)]).toEqual([217, 101, 700]);
    abi.get('cuCtxCreate', 0, 1);
    expect([enable(), enable(), grant(1)]).toEqual([0, 704, 0]);
    expect([store(abi, memory), store(abi, pooled), ...abi.read(memory)]).toEqual([0, 0, 7]);
  });
});

test('peer copies vanish only to and from the defective device, and only between peers', () => {
  const defects = [{ name: 'peer-copies-vanish', device: 2 }] as const;
  const abi = simulate({ devices: 4, peerAccess: [[0, 1, 2]], defects });
  const ends = [0, 1, 2, 3].map(
    (device) => [abi.get('cuCtxCreate', 0, device), abi.alloc(4)] as const,
  );
  const arrives = ([from, to]: number[]) => {
    abi.ok('cuMemsetD32', ends[from][1], 7, 1);
    abi.ok('cuMemsetD32', ends[to][1], 0, 1);
    abi.ok('cuMemcpyPeer', ends[to][1], ends[to][0], ends[from][1], ends[from][0], 4);
    return abi.read(ends[to][1])[0] === 7;
  };
  expect(
    [
      [0, 1],
      [0, 2],
      [2, 1],
      [2, 3],
    ].map(arrives),
  ).toEqual([true, false, false, true]);
});

describe('stream-ordered memory', () => {
  test('is held by its pool until trimmed, and outlives its context', () => {
    const abi = simulate({ memory: 1000 });
    const pool = poolOn(abi, 0);
    abi.ok('cuMemPoolSetAttribute', pool, 4, BigUint64Array.of(2n ** 64n - 1n));
    const allocate = (bytes: number) => abi.get('cuMemAllocFromPoolAsync', bytes, pool, abi.stream);
    abi.ok('cuMemFreeAsync', allocate(800), abi.stream);
    allocate(300);
    abi.ok('cuDevicePrimaryCtxRelease', 0);
    expect(abi.driver.live()).toMatchObject({ allocations: 1, deviceBytes: 800, pools: 1 });
    abi.ok('cuMemPoolTrimTo', pool, 0);
    expect(abi.driver.live().deviceBytes).toBe(300);
  });

  test('cannot be used before its stream has made it', () => {
    const abi = simulate();
    const [kernel, stream] = [abi.kernel(STORE, 'k'), abi.newStream()];
    hold(abi);
    abi.launch(kernel, [BigInt(abi.get('cuMemAllocAsync', 4, abi.stream)), 7], { stream });
    expect(abi.result('cuStreamSynchronize', stream)).toBe(700);
  });

  test('freed on one stream is lost to work on another', () => {
    const abi = simulate();
    const [memory, other] = [BigInt(abi.get('cuMemAllocAsync', 4, abi.stream)), abi.newStream()];
    abi.ok('cuCtxSynchronize');
    abi.launch(abi.kernel(INCREMENT, 'k'), [memory, 1]);
    abi.ok('cuMemFreeAsync', memory, other);
    expect(abi.result('cuCtxSynchronize')).toBe(700);
    expect(abi.driver.lastFailure()?.details).toMatchObject({ kind: 'use-after-free' });
  });
});

test('managed memory may outgrow a device, and may be missing or lack concurrent access', () => {
  const results = [{}, { concurrentManagedAccess: false }].map((options) => {
    const abi = simulate({ memory: 1000, ...options });
    const memory = abi.get('cuMemAllocManaged', 4, 1);
    return [
      abi.get('cuPointerGetAttribute', 8, memory),
      abi.result('cuMemPrefetchAsync', memory, 4, 0, abi.stream),
      abi.result('cuMemAdvise', memory, 4, 3, 0),
      abi.result('cuMemAllocManaged', out, 2000, 1),
    ];
  });
  expect(results).toEqual([
    [1, 0, 0, 0],
    [1, 101, 101, 2],
  ]);
  expect(simulate({ managedMemory: false }).result('cuMemAllocManaged', out, 4, 1)).toBe(801);
});

test.each([
  ['copy-tail-dropped', 5, 0],
  ['fill-tail-dropped', 5, 0xcdcdcdcd],
  ['stuck-memory-bit', 0x11234 / 4 + 1, 0x11],
] as const)('the defect %s spoils the last of %i words', (name, words, last) => {
  const abi = simulate({ defects: [{ name }] });
  const memory = abi.alloc(words * 4);
  abi.ok('cuMemsetD32', memory, 1, words);
  expect(abi.read(memory, words).slice(-2)).toEqual([1, last]);
});

test('the defect freed-memory-not-returned shows in the free memory', () => {
  const abi = simulate({ memory: 1000, defects: [{ name: 'freed-memory-not-returned' }] });
  abi.ok('cuMemFree', abi.alloc(600));
  expect(abi.get('cuMemGetInfo', null)).toBe(400);
});

test('the largest size_t is out of memory for every kind', () => {
  const { driver, stream } = simulate();
  const bytes = 2n ** 64n - 1n;
  expect([
    driver.cuMemAlloc(out, bytes),
    driver.cuMemAllocAsync(out, bytes, stream),
    driver.cuMemAllocHost(out, bytes),
    driver.cuMemAllocManaged(out, bytes, 1),
    driver.live().deviceBytes,
  ]).toEqual([2, 2, 2, 2, 0]);
});
