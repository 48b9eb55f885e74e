import { EXECUTION_DEFECTS, type ExecutionDefect } from '..';
import { kernelOf, resultsOf, run, type TestLaunch, TestMemory } from '../testing/machine';

const CELL = '.shared .u32 cell; .global .u32 total;';

/** A kernel that shows each defect, and the last thread's result without and with it. */
const SYMPTOMS: Partial<Record<ExecutionDefect, [string, TestLaunch, number, number]>> = {
  'lost-atomic-update': ['atom.global.add.u32 %r1, [total], 1;', { block: 100 }, 99, 98],
  'barrier-does-not-wait': [
    'atom.global.add.u32 %r1, [total], 1; bar.sync 0; atom.global.add.u32 %r1, [total], 1; setp.eq.u32 %p1, %t, 0; @%p1 st.shared.u32 [cell], %r1; ld.shared.u32 %r1, [cell];',
    { block: 4 },
    4,
    1,
  ],
  'wrong-shuffle-lane': ['shfl.sync.idx.b32 %r1, %t, 5, 31, -1;', { block: 32 }, 5, 6],
  'ballot-drops-last-lane': ['vote.sync.ballot.b32 %r1, 1, -1;', { block: 32 }, -1, 0x7fffffff],
  'unfused-fma': ['fma.rn.f32 %r1, 0f3F800001, 0f3F800001, 0fBF800002;', {}, 0x28800000, 0],
  'flushed-subnormals': ['add.f32 %r1, 0f00000001, 0f00000001;', {}, 2, 0],
  'wrong-rounding': ['div.rn.f32 %r1, 1.0, 3.0;', {}, 0x3eaaaaab, 0x3eaaaaaa],
  'dropped-last-block': ['mov.u32 %r1, 1;', { grid: 3 }, 1, 0],
  'swapped-block-index': [
    'mov.u32 %r2, %ctaid.y; atom.global.add.u32 %r1, [total], %r2; st.u32 [%out+8], %r1;',
    { grid: [1, 3, 1] },
    1,
    0,
  ],
  'shared-memory-leaks-between-blocks': [
    'st.shared.u32 [cell], %b; bar.sync 0; ld.shared.u32 %r2, [cell]; atom.global.add.u32 %r1, [total], %r2;',
    { grid: 2 },
    0,
    1,
  ],
  'local-memory-shared-between-threads': [
    '.local .u32 x; st.local.u32 [x], %t; ld.local.u32 %r2, [x]; atom.global.add.u32 %r1, [total], %r2;',
    { block: 2 },
    0,
    1,
  ],
  'wrong-mul-hi': ['mul.hi.u32 %r1, -1, 2;', {}, 1, -1],
  'byte-loads-not-sign-extended': [
    'st.shared.u32 [cell], 255; ld.shared.s8 %r1, [cell];',
    {},
    -1,
    255,
  ],
};

test.each(EXECUTION_DEFECTS.filter((name) => name !== 'addresses-cut-to-32-bits'))(
  '%s shows only when asked for',
  (defect) => {
    const [body, launch, sound, faulty] = SYMPTOMS[defect] ?? [''];
    expect(resultsOf(body, { ...launch, defects: [defect] }, CELL).at(-1)).toBe(faulty);
    expect(resultsOf(body, launch, CELL).at(-1)).toBe(sound);
  },
);

test('addresses-cut-to-32-bits sends a write beyond 4 GiB to the start of the allocation', () => {
  const [near, far] = [new Int32Array(1), new Int32Array(1)];
  const memory = new TestMemory();
  const base = memory.add(near);
  memory.add(far, { base: base + 2 ** 32 });
  memory.nearest = () => ({ ...memory.allocations[0], length: 2 ** 33 });
  const ptx = kernelOf('add.u64 %rd1, %out, 0x100000000; red.global.add.u32 [%rd1], 1;');
  run(ptx, [base], { memory });
  expect([near[0], far[0]]).toEqual([0, 1]);
  run(ptx, [base], { memory, defects: ['addresses-cut-to-32-bits'] });
  expect([near[0], far[0]]).toEqual([1, 1]);
});
