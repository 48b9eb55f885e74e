import { parseModule } from '..';
import { faultOf, kernelOf, PREAMBLE, resultsOf, run, start } from '../testing/machine';

test.each([
  ['tex.2d.v4.f32.f32', '{%f1,%f2,%f3,%f4}, [%rd1, {%f5,%f6}]'],
  ['mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64', '{%rd1,%rd2}, {%rd3}, {%rd4}, {%rd5,%rd6}'],
  ['add.novel.s32', '%r1, %r2, %r3'],
  ['max.f32', '%f1, %f2, %f3, %f4'],
  ['mov.u32', '%r1, %pm0'],
  ['constructor', '%r1'],
  // ptxas refuses each of these, so to run one would pass a kernel that no GPU loads.
  ['div.f32', '%f1, %f2, %f3'],
  ['fma.f32', '%f1, %f2, %f3, %f4'],
  ['add.relu.f32', '%f1, %f2, %f3'],
  ['add.rz.f16', '%h1, %h2, %h3'],
  ['neg.rn.f32', '%f1, %f2'],
  ['ex2.approx.f64', '%rd1, %rd2'],
  ['cvt.f32.s32', '%f1, %r1'],
  ['cvt.rn.f64.f32', '%rd1, %f1'],
  ['cvt.rn.ftz.f64.s32', '%rd1, %r1'],
  ['cvt.sat.s64.s32', '%rd1, %r1'],
  ['mad.lo.sat.s32', '%r1, %r2, %r3, %r4'],
  ['min.relu.s16', '%h1, %h2, %h3'],
  ['setp.eq.ftz.f64', '%p1, %rd1, %rd2'],
  ['cvt.rn.e4m3x2.f32', '%h1, %f1, %f2'],
  ['setp.lt.b32', '%p1, %r1, %r2'],
  ['ld.global.L2::evict_never.u32', '%r1, [%out]'],
  ['st.const.u32', '[%out], %r1'],
])('%s is refused by name, and only for its own kernel', (instruction, operands) => {
  const module = parseModule(`${kernelOf(`${instruction} ${operands};`)} .entry other() { ret; }`);
  expect(module.kernel('other')?.name).toBe('other');
  expect(module.kernel('missing')).toBeUndefined();
  expect(() => module.kernel('k')).toThrow(
    expect.objectContaining({ code: 'PTX_UNSUPPORTED', kernel: 'k', instruction, line: 5 }),
  );
});

test('a variable is reached only through its own state space', () => {
  const module = parseModule(kernelOf('st.global.u32 [tile], 1;', '.shared .u32 tile;'));
  expect(() => module.kernel('k')).toThrow('line 5, column 1: st: tile is not in that state space');
});

test('an enormous name is cut short in a message', () => {
  const module = parseModule(kernelOf(`mov.u32 %r1, ${'a'.repeat(100_000)};`));
  expect(() => module.kernel('k')).toThrow(/^.{0,1100} is not declared$/);
});

test('a call to a function that the module lacks is refused', () => {
  const module = parseModule(
    kernelOf('call cudaLaunchDevice;', '.extern .func cudaLaunchDevice();'),
  );
  expect(() => module.kernel('k')).toThrow(/cudaLaunchDevice is not defined/);
});

test('a directive that changes what the grid means is refused', () => {
  const module = parseModule(`${PREAMBLE}.entry k() .blocksareclusters {}`);
  expect(() => module.kernel('k')).toThrow(/\.blocksareclusters on PTX line 4/);
});

test('attributes count only what the kernel uses', () => {
  const kernel = parseModule(`${PREAMBLE}
    .shared .u32 unused[100]; .shared .u32 used[10]; .extern .shared .b8 dynamic[];
    .entry k(.param .u32 a, .param .u64 b) .reqntid 8, 4 .maxnreg 5 .reqnctapercluster 2 .explicitcluster {
      .local .b8 depot[24]; .reg .b64 a<3>;
      mov.u64 a0, used; mov.u64 a1, dynamic; mov.u64 a2, depot; add.u64 a0, a1, a2;
    }`).kernel('k');
  expect(kernel).toMatchObject({
    paramBytes: 16,
    sharedBytes: 40,
    localBytes: 24,
    registers: 5,
    maxThreads: undefined,
    requiredThreads: [8, 4, 1],
    requiredCluster: [2, 1, 1],
    explicitCluster: true,
  });
});

test.each([{ block: 1025 }, { grid: 0 }, { grid: 3, cluster: [2, 1, 1] as const }])(
  'a launch with %j is refused',
  (launch) => {
    expect(() => start(kernelOf(''), [0], launch)).toThrow(
      expect.objectContaining({ code: 'PTX_BAD_LAUNCH' }),
    );
  },
);

test('no name or string from the PTX reaches the generated code', () => {
  const compile = jest.spyOn(globalThis, 'Function');
  const declarations = `.file 1 "MARK\\");throw 1;//" .global .u32 MARK_v; .shared .u32 MARK_s;
    .func MARK_f(.reg .b32 MARK_a) { .loc 1 1 1 MARK_l: st.shared.u32 [MARK_s], MARK_a; trap; }`;
  const fault = faultOf(
    kernelOf('ld.global.u32 %r1, [MARK_v]; call MARK_f, (%r1);', declarations),
    [0],
  );
  const sources = compile.mock.calls.flat().join();
  compile.mockRestore();
  expect(sources).toContain('function*');
  expect(sources).not.toContain('MARK');
  expect(fault.source?.file).toBe('MARK");throw 1;//');
});

describe('device functions', () => {
  const factorial = `.func (.reg .u32 r) factorial(.reg .u32 n) {
    .reg .pred p; .reg .u32 m; .local .u32 saved;
    mov.u32 r, 1; setp.eq.u32 p, n, 0; @p ret;
    st.local.u32 [saved], n; sub.u32 m, n, 1; call (r), factorial, (m);
    ld.local.u32 m, [saved]; mul.lo.u32 r, r, m; }`;

  test('recursion gives each call its own frame', () => {
    expect(resultsOf('call (%r1), factorial, (%t);', { block: 6 }, factorial)).toEqual([
      1, 1, 2, 6, 24, 120,
    ]);
  });

  test('endless recursion is a stack overflow', () => {
    expect(faultOf(kernelOf('call (%r1), factorial, (-1);', factorial), [0]).kind).toBe(
      'stack-overflow',
    );
  });

  test('so is recursion with frames too large for the JavaScript stack', () => {
    const moves = Array.from({ length: 3000 }, (_, index) => `mov.u32 r${index}, 1;`).join('');
    const deep = `.func deep() { .reg .u32 r<3000>; ${moves} call deep; }`;
    expect(faultOf(kernelOf('call deep;', deep), [0]).kind).toBe('stack-overflow');
  });

  const indirect = (offset: number) => `ld.global.u64 %rd1, [table]; add.u64 %rd1, %rd1, ${offset};
    shape: .callprototype (.reg .u32 _) _ (.reg .u32 _); call (%r1), %rd1, (4), shape;`;
  const table = `${factorial} .global .u64 table[1] = {factorial};`;

  test('a call through a table reaches its function', () => {
    expect(resultsOf(indirect(0), {}, table)).toEqual([24]);
  });

  test('a call through a wild pointer faults', () => {
    expect(faultOf(kernelOf(indirect(4), table), [0]).kind).toBe('illegal-instruction');
  });

  test('exit inside a function ends the thread', () => {
    const body = 'setp.eq.u32 %p1, %t, 1; @%p1 call leave; bar.sync 0; mov.u32 %r1, 5;';
    expect(resultsOf(body, { block: 3 }, '.func leave() { exit; }')).toEqual([5, 0, 5]);
  });

  test('malloc and free use the heap that the host gives', () => {
    const declarations = `.extern .func (.param .b64 p) malloc(.param .b64 n); .extern .func free(.param .b64 p);`;
    const heap = { allocate: jest.fn(() => 2 ** 40 + 16), free: jest.fn(() => true) };
    run(kernelOf('call (%rd1), malloc, (48); call free, (%rd1);', declarations), [0], { heap });
    expect([heap.allocate.mock.calls, heap.free.mock.calls]).toEqual([[[48]], [[2 ** 40 + 16]]]);
  });
});
