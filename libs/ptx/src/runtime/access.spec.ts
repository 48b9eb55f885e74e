import { parseModule } from '..';
import { faultOf, kernelOf, run, start, TestMemory } from '../testing/machine';

const TILE = '.shared .align 16 .u32 tile[64];';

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
