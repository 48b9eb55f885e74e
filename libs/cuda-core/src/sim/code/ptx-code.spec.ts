import { addressOf, viewAt } from '../../native/host-memory';
import { simulate } from '../testing/abi';
import { INCREMENT, kernelPtx, MANAGED, MARK_SM, PRINT, STORE, TRAP } from '../testing/kernels';

const out = new BigUint64Array(1);
const text = (source: string) => Buffer.from(`${source}\0`);
const wordAt = (address: number) => new Uint32Array(viewAt(address, 4))[0];

afterEach(() => delete process.env.WARPLINE_SIM_CHECKS);

test('malformed PTX fills the error log, as far as it fits', () => {
  const abi = simulate();
  const log = Buffer.alloc(16, '#');
  const values = BigUint64Array.of(BigInt(addressOf(log)), 12n);
  const source = text(`${STORE}\n}`);
  expect(abi.result('cuModuleLoadDataEx', out, source, 2, Int32Array.of(5, 6), values)).toBe(218);
  expect([log.toString(), values[1]]).toEqual(['PTX line 11\0####', 11n]);
  expect(abi.driver.lastFailure()?.details).toMatchObject({ line: 11, column: 1 });
  expect(abi.driver.live().modules).toBe(0);
});

test.each([
  ['sm_90a', 'h100', 0],
  ['sm_90a', 'gb10', 218],
  ['sm_90', 'gb10', 0],
  ['sm_100', 'h100', 218],
] as const)('PTX for %s on the %s gives %i', (target, profile, result) => {
  const source = text(STORE.replace('sm_70', target));
  expect(simulate({ profile }).result('cuModuleLoadData', out, source)).toBe(result);
});

test.each([
  [12_040, '8.4', 0],
  [12_040, '8.5', 222],
  [12_080, '8.8', 222],
  [13_000, '9.0', 0],
])('driver %i given ISA %s gives %i', (driverVersion, isa, result) => {
  const source = text(STORE.replace('8.0', isa));
  expect(simulate({ driverVersion }).result('cuModuleLoadData', out, source)).toBe(result);
});

test('an unsupported instruction is named when its kernel is asked for', () => {
  const abi = simulate();
  const module = abi.load(kernelPtx('txq.width.b32 %w, [%a];'));
  expect(abi.result('cuModuleGetFunction', out, module, 'k')).toBe(801);
  expect(abi.driver.lastFailure()?.details).toMatchObject({
    instruction: 'txq.width.b32',
    line: 8,
  });
});

test('a fault is reported with its place by every later call, and the context can still go', () => {
  const abi = simulate();
  const [memory, { address, words }] = [abi.alloc(16), abi.pinned(1)];
  abi.launch(abi.kernel(STORE, 'k'), [memory + 16n, 1]);
  abi.ok('cuMemsetD32Async', address, 1, 1, abi.stream);
  expect([abi.result('cuCtxSynchronize'), abi.result('cuMemFree', memory)]).toEqual([700, 700]);
  expect(abi.driver.lastFailure()?.details).toMatchObject({
    ...{ kind: 'out-of-bounds', kernel: 'k', block: [0, 0, 0], thread: [0, 0, 0], line: 8 },
    allocation: { base: Number(memory), length: 16, freed: false },
  });
  expect(words[0]).toBe(0);
  abi.ok('cuDevicePrimaryCtxRelease', 0);
  expect(abi.driver.live().allocations).toBe(0);
});

test('the defect faults-not-reported hides a trap', () => {
  const abi = simulate({ defects: [{ name: 'faults-not-reported' }] });
  abi.launch(abi.kernel(TRAP, 'k'), [0n, 0]);
  expect(abi.result('cuCtxSynchronize')).toBe(0);
});

test.each([
  ['shared', 49_152],
  ['const', 65_536],
])('%s variables may take %i bytes and no more', (space, limit) => {
  const load = (bytes: number) => {
    const variables = `.${space} .u8 one[16]; .${space} .u8 two[${bytes - 16}];`;
    return simulate().kernel(kernelPtx('mov.u64 %a, one; mov.u64 %b, two;', variables), 'k');
  };
  load(limit);
  expect(() => load(limit + 1)).toThrow(`over the limit of ${limit}`);
});

test('printf reaches a listener, and fixes the size of its buffer', () => {
  const abi = simulate();
  const printed: string[] = [];
  abi.driver.onPrint((line) => printed.push(line));
  abi.launch(abi.kernel(PRINT, 'k'), [abi.alloc(8), 42]);
  abi.ok('cuCtxSynchronize');
  expect(printed).toEqual(['42\n']);
  const [printfBytes, heapBytes] = [1, 2];
  expect(abi.result('cuCtxSetLimit', printfBytes, 2 ** 21)).toBe(1);
  expect(abi.result('cuCtxSetLimit', heapBytes, 2 ** 21)).toBe(0);
});

test('the check for uninitialised reads follows fills and copies', () => {
  const abi = simulate({ checks: ['uninitialised'] });
  const [kernel, from, to] = [abi.kernel(INCREMENT, 'k'), abi.alloc(8), abi.alloc(12)];
  abi.ok('cuMemsetD32Async', from, 0, 1, abi.stream);
  abi.ok('cuMemcpyHtoDAsync', to, Uint32Array.of(1), 4, abi.stream);
  abi.ok('cuMemcpyDtoDAsync', to + 4n, from, 8, abi.stream);
  const results = [0n, 4n, 8n].map((offset) => {
    abi.launch(kernel, [to + offset, 1]);
    return abi.result('cuCtxSynchronize');
  });
  expect(results).toEqual([0, 0, 719]);
  expect(abi.driver.lastFailure()?.details.kind).toBe('uninitialised');
});

test.each([
  ['', 719],
  ['none', 0],
  ['uninitialised', 0],
  ['uninitialised,races', 719],
])('with WARPLINE_SIM_CHECKS=%s, a race gives %i', (checks, result) => {
  process.env.WARPLINE_SIM_CHECKS = checks;
  const abi = simulate();
  const source = kernelPtx('mov.u32 %w, %tid.x; st.shared.u32 [cell], %w;', '.shared .u32 cell;');
  abi.launch(abi.kernel(source, 'k'), [0n, 0], { block: 64 });
  expect(abi.result('cuCtxSynchronize')).toBe(result);
});

test("a kernel's defect is on the chosen device alone", () => {
  const abi = simulate({ devices: 2, defects: [{ name: 'dropped-last-block', device: 1 }] });
  const totals = [0, 1].flatMap((device) => {
    abi.get('cuCtxCreate', 0, device);
    const total = abi.upload(new Uint32Array(1));
    abi.launch(abi.kernel(INCREMENT, 'k'), [total, 1], { grid: 4, stream: 0 });
    return abi.read(total);
  });
  expect(totals).toEqual([4, 3]);
});

describe('green contexts', () => {
  function smsOf(abi: ReturnType<typeof simulate>, groups: Buffer[]) {
    const marks = abi.upload(new Uint32Array(132));
    const { stream } = abi.green(groups);
    abi.launch(abi.kernel(MARK_SM, 'k'), [marks, 0], { grid: 264, stream });
    return abi.read(marks, 132).flatMap((marked, id) => (marked ? [id] : []));
  }

  test.each([
    [1, 8],
    [7, 8],
    [9, 16],
    [132, 132],
  ])('round %i SMs up to %i', (asked, given) => {
    expect(simulate().split(asked)[0].readUInt32LE(96)).toBe(given);
  });

  test('from one split use disjoint SMs', () => {
    const abi = simulate();
    const [first, ...rest] = abi.split(8, 3);
    const used = [smsOf(abi, [first]), smsOf(abi, rest)];
    expect([used[0].length, used[1].length, new Set(used.flat()).size]).toEqual([8, 16, 24]);
  });

  test('use every SM when they have that defect', () => {
    const abi = simulate({ defects: [{ name: 'green-context-uses-every-sm' }] });
    expect(smsOf(abi, abi.split(8))).toHaveLength(132);
  });
});

describe('a managed variable', () => {
  test('is copied for each module', () => {
    const abi = simulate();
    const [first, second] = [0, 1].map(() => {
      abi.get('cuCtxCreate', 0, 0);
      return abi.get('cuModuleGetGlobal', null, abi.load(MANAGED), 'shared');
    });
    expect(first).not.toBe(second);
    expect([first, second].map(wordAt)).toEqual([6, 6]);
  });

  test.each([
    [[], [6, 10, 11]],
    [[{ name: 'managed-address-differs', device: 1 }], [6, 10, 10]],
  ] as const)("of a library is every context's (defects %j)", (defects, expected) => {
    const abi = simulate({ devices: 2, defects });
    const library = abi.get('cuLibraryLoadData', text(MANAGED), null, null, 0, null, null, 0);
    const address = abi.get('cuLibraryGetManaged', null, library, 'shared');
    const seen = [wordAt(address)];
    for (const device of [0, 1]) {
      const context = abi.get('cuCtxCreate', 0, device);
      const kernel = abi.get('cuModuleGetFunction', abi.get('cuLibraryGetModule', library), 'k');
      abi.launch(kernel, [0n, 10 + device], { stream: 0 });
      abi.ok('cuCtxDestroy', context);
      seen.push(wordAt(address));
    }
    expect(seen).toEqual(expected);
    abi.ok('cuLibraryUnload', library);
    expect(abi.result('cuPointerGetAttribute', out, 8, address)).toBe(1);
  });
});
