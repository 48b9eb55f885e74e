import { parseModule } from '..';
import { faultOf, kernelOf, resultsOf, run, start, TestMemory } from '../testing/machine';

const TILE = '.shared .align 16 .u32 tile[64];';
const OWN_CELL = 'mov.u32 %r2, tile; mad.lo.u32 %r3, %t, 4, %r2;';

test('an overrun names the thread, both lines and the allocation', () => {
  const body = `.loc 1 20 1 .loc 2 7 1, function_name f, inlined_at 1 20 1 st.global.u32 [%mine], 1;`;
  const ptx = kernelOf(body, '.file 1 "main.cu" .file 2 "store.cuh"');
  const memory = new TestMemory();
  const fault = faultOf(ptx, [new Int32Array(7)], { grid: 2, block: 4, memory });
  const [allocation] = memory.allocations;
  expect(fault).toMatchObject({
    kind: 'out-of-bounds',
    kernel: 'k',
    block: [1, 0, 0],
    thread: [3, 0, 0],
    line: 5,
    source: { file: 'store.cuh', line: 7, inlinedAt: { file: 'main.cu', line: 20 } },
    address: BigInt(allocation.base + 28),
    allocation,
  });
  expect(fault.message).toMatch(
    /write of 4 bytes .* 0 bytes past the end of the allocation of 28 bytes/,
  );
});

test.each([
  ['ld.global.u32 %r1, [%out+-4];', 'out-of-bounds', 'global'],
  ['ld.global.v4.u32 {%r1,%r2,%r3,%r4}, [%out+16];', 'out-of-bounds', 'global'],
  ['ld.u8 %r1, [0];', 'out-of-bounds', 'global'],
  ['ld.global.u32 %r1, [%out+2];', 'misaligned', 'global'],
  ['atom.global.add.u64 %rd1, [%out+4], 1;', 'misaligned', 'global'],
  ['cvta.shared.u64 %rd1, tile; ld.global.u32 %r1, [%rd1];', 'out-of-bounds', 'global'],
  ['st.shared.u32 [tile+256], 1;', 'out-of-bounds', 'shared'],
  ['cvta.shared.u64 %rd1, tile; ld.u32 %r1, [%rd1+-4];', 'out-of-bounds', 'shared'],
  ['ld.shared.v2.u32 {%r1,%r2}, [tile+4];', 'misaligned', 'shared'],
  ['.local .u32 x[2]; st.local.u32 [x+8], 1;', 'out-of-bounds', 'local'],
  ['.local .u32 x[2]; ld.local.u16 %h1, [x+1];', 'misaligned', 'local'],
  ['ld.param.u32 %r1, [out+8];', 'out-of-bounds', 'param'],
])('%s is %s', (body, kind, space) => {
  expect(faultOf(kernelOf(body, TILE), [new Int32Array(6)])).toMatchObject({
    kind,
    space,
    line: 5,
  });
});

test.each([
  ['st.shared.u32 [a+16], 1;', '0 bytes past the end of the variable a of 16 bytes'],
  ['ld.shared.u32 %r1, [b+-4];', '4 bytes before the variable b of 8 bytes'],
  ['cvta.shared.u64 %rd1, b; st.u32 [%rd1+12], 1;', '4 bytes past the end of the variable b'],
  ['st.shared.u32 [rest+-4], 1;', '4 bytes before the dynamic shared memory of 32 bytes'],
  ['mov.u32 %r2, a; on: st.shared.u32 [%r2], 1; add.u32 %r2, %r2, 4; bra on;', 'of the variable a'],
])('%s does not land in a neighbouring variable', (body, place) => {
  const variables = '.shared .u32 a[4], b[2]; .extern .shared .u32 rest[];';
  const ptx = kernelOf(`st.shared.u32 [a+12], 1; st.shared.u32 [b], 1;\n${body}`, variables);
  const fault = faultOf(ptx, [0], { dynamicSharedBytes: 32 });
  expect(fault).toMatchObject({ kind: 'out-of-bounds', line: 6 });
  expect(fault.message).toContain(place);
  expect(parseModule(ptx).kernel('k')?.sharedBytes).toBe(24);
});

test('each launch is held to its own dynamic shared memory', () => {
  const module = parseModule(
    kernelOf('st.shared.u32 [rest+32], 1;', '.extern .shared .u32 rest[];'),
  );
  run(module, [0], { dynamicSharedBytes: 64 });
  expect(faultOf(module, [0], { dynamicSharedBytes: 32 }).kind).toBe('out-of-bounds');
  expect(faultOf(module, [0]).message).toContain('the block has no shared memory');
  expect(() => run(module, [0], { dynamicSharedBytes: 2 ** 40 })).toThrow('more than a block can');
});

test('memory freed between slices is noticed, and the fault is sticky', () => {
  const memory = new TestMemory();
  const execution = start(kernelOf('a: ld.global.u32 %r1, [%out]; bra a;'), [new Int32Array(1)], {
    memory,
  });
  expect(execution.run(1000)).toBe('yielded');
  memory.allocations[0].freed = true;
  expect(() => execution.run(1000)).toThrow(expect.objectContaining({ kind: 'use-after-free' }));
  memory.allocations[0].freed = false;
  expect(() => execution.run(1000)).toThrow(expect.objectContaining({ kind: 'use-after-free' }));
});

test('read-only memory can be read and not written', () => {
  const memory = new TestMemory();
  const address = memory.add(new Int32Array(1), { readOnly: true });
  const ptx = kernelOf('ld.u32 %r1, [%out];\nst.u32 [%out], 1;');
  expect(faultOf(ptx, [address], { memory })).toMatchObject({ kind: 'read-only', line: 6 });
});

test('a region may start at any byte', () => {
  const bytes = new Uint8Array(8);
  const memory = new TestMemory();
  memory.add(bytes.subarray(3), { base: 4099 });
  const ptx = kernelOf('st.u8 [%out], 1; st.u32 [%out+1], 0x05040302;\nst.u8 [%out+-1], 9;');
  expect(faultOf(ptx, [4099], { memory }).line).toBe(6);
  expect([...bytes]).toEqual([0, 0, 0, 1, 2, 3, 4, 5]);
});

describe('the check for uninitialised memory', () => {
  const checks = { uninitialised: true };

  test('finds the one global byte that was not written', () => {
    const memory = new TestMemory();
    const address = memory.add(new Int32Array(1), { initialised: new Uint8Array([0, 0, 1, 0]) });
    const ptx = kernelOf(
      'st.u16 [%out], 1; ld.u16 %h1, [%out]; ld.u8 %h1, [%out+2];\nld.u32 %r1, [%out];',
    );
    run(ptx, [address], { memory });
    expect(faultOf(ptx, [address], { memory, checks })).toMatchObject({
      kind: 'uninitialised',
      line: 6,
    });
  });

  test.each([
    ['shared', 'tile'],
    ['global', '%out'],
  ])('excuses only the unused element of a widened %s load', (space, at) => {
    const check = (used: string) => {
      const memory = new TestMemory();
      const address = memory.add(new Int32Array(2), { initialised: new Uint8Array(8) });
      const body = `st.${space}.u32 [${at}], 1; ld.${space}.v2.u32 {%r1, %r2}, [${at}]; add.u32 %r3, %r1, ${used};`;
      run(kernelOf(body, TILE), [address], { memory, checks });
    };
    check('1');
    expect(() => check('%r2')).toThrow('Uninitialised');
  });

  test("does not count an earlier block's writes to shared memory", () => {
    const body = 'setp.eq.u32 %p1, %b, 0; @%p1 st.shared.u32 [tile], 1; ld.shared.u32 %r1, [tile];';
    const fault = faultOf(kernelOf(body, TILE), [0], { grid: 2, checks });
    expect(fault).toMatchObject({ kind: 'uninitialised', block: [1, 0, 0] });
  });
});

describe('the check for races', () => {
  const launch = { grid: 2, block: 64, checks: { races: true } };
  const exchange = (distance: number, between: string, after = '') => `${OWN_CELL}
    st.shared.u32 [%r3], %t; ${between}
    xor.b32 %r4, %r3, ${distance * 4}; ld.shared.u32 %r1, [%r4]; ${after}`;

  test.each([
    ['no barrier', exchange(1, '')],
    ['a warp barrier between warps', exchange(32, 'bar.warp.sync -1;')],
    ['no barrier before reuse', exchange(1, 'bar.sync 0;', 'st.shared.u32 [%r3], 0;')],
    [
      'no barrier between clearing a counter and adding to it',
      'setp.eq.u32 %p1, %t, 0; @%p1 st.shared.u32 [tile], 0; red.shared.add.u32 [tile], 1;',
    ],
    [
      'a counted barrier that leaves out a warp which has exited',
      `setp.eq.u32 %p1, %t, 0; @%p1 st.shared.u32 [tile], 0; setp.lt.u32 %p1, %t, 32; @%p1 exit;
        bar.sync 1, 32; ld.shared.u32 %r1, [tile];`,
    ],
    ['two writers', 'st.shared.u32 [tile], %t;'],
    [
      'a plain read beside atomics',
      'atom.shared.add.u32 %r1, [tile], 1; ld.shared.u32 %r1, [tile];',
    ],
  ])('reports %s', (_, body) => {
    const fault = faultOf(kernelOf(body, TILE), [0], launch);
    expect(fault.kind).toBe('race');
    expect(fault.message).toMatch(/thread \(\d+,0,0\) (read|wrote) it on PTX line \d/);
  });

  test.each([
    ['a barrier', 32, 'bar.sync 0;'],
    ['a warp barrier within a warp', 1, 'bar.warp.sync -1;'],
    ['a barrier for each warp', 1, 'shr.u32 %r5, %t, 5; bar.sync %r5, 32;'],
  ])('accepts %s', (_, distance, between) => {
    expect(resultsOf(exchange(distance, between), launch, TILE)[0]).toBe(distance);
  });

  test('follows order through a third thread', () => {
    const body = `${OWN_CELL} st.shared.u32 [%r3], %t;
      and.b32 %r4, %t, 1; setp.eq.u32 %p1, %r4, 0; and.b32 %r4, %t, 31; setp.eq.u32 %p2, %r4, 0;
      @%p1 bar.warp.sync 0x55555555; @!%p1 bar.warp.sync 0xaaaaaaaa;
      @%p2 membar.cta; @%p2 red.shared.add.u32 [count], 1; @!%p2 bra met;
      wait: ld.volatile.shared.u32 %r5, [count]; setp.lt.u32 %p3, %r5, 2; @%p3 bra wait;
      met: bar.warp.sync -1; xor.b32 %r4, %t, 32; mad.lo.u32 %r4, %r4, 4, %r2;
      @GUARD ld.shared.u32 %r1, [%r4];`;
    const ptx = (guard: string) =>
      kernelOf(
        `st.volatile.shared.u32 [count], 0; bar.sync 0; ${body.replace('GUARD', guard)}`,
        `${TILE} .shared .u32 count;`,
      );
    // Only the even lanes met the lane that told the other warp.
    run(ptx('%p1'), [0], launch);
    expect(faultOf(ptx('!%p1'), [0], launch).kind).toBe('race');
  });

  test('accepts a counter guarded by a lock', () => {
    const body = `setp.eq.u32 %p1, %t, 0; @%p1 st.shared.v2.u32 [tile], {0, 0}; bar.sync 0;
      lock: atom.shared.cas.b32 %r2, [tile], 0, 1; setp.ne.u32 %p1, %r2, 0; @%p1 bra lock;
      ld.shared.u32 %r1, [tile+4]; add.u32 %r1, %r1, 1; nanosleep.u32 1; st.shared.u32 [tile+4], %r1;
      membar.cta; atom.shared.exch.b32 %r2, [tile], 0;`;
    expect(Math.max(...resultsOf(body, launch, TILE))).toBe(64);
  });
});

test('cp.async data arrives only when its group is waited for', () => {
  const body = `cp.async.ca.shared.global [tile], [%out], 4; cp.async.commit_group;
    cp.async.ca.shared.global [tile+4], [%out], 4, 1; cp.async.commit_group;
    cp.async.wait_group 1; ld.shared.v2.u32 {%r1, %r2}, [tile];
    cp.async.wait_all; ld.shared.u32 %r3, [tile+4];
    st.global.v4.u32 [%out], {%r1, %r2, %r3, 0};`;
  const out = Uint32Array.of(0x1234, 0, 0, 0);
  run(kernelOf(body, TILE), [out]);
  expect([...out]).toEqual([0x1234, 0xcdcdcdcd, 0x34, 0]);
});
