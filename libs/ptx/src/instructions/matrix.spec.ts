// Layouts and rounding are compared with a GPU's in tools/differential.
import { encode, FORMATS } from '../numeric/formats';
import { faultOf, kernelOf, run } from '../testing/machine';

const halves = (values: number[]) =>
  Uint16Array.from(values, (value) => encode(value, FORMATS.get('f16')!, 0));
const A = Array.from({ length: 256 }, (_, index) => ((index * 7) % 11) - 5);
const B = Array.from({ length: 256 }, (_, index) => ((index * 5) % 13) - 6);

/** A is by rows and B by columns. */
const product = (columns: number) =>
  Array.from({ length: 16 * columns }, (_, index) => {
    const [row, column] = [Math.floor(index / columns), index % columns];
    return A.slice(16 * row, 16 * row + 16).reduce((sum, a, k) => sum + a * B[16 * column + k], 0);
  });

/** Runs a warp with A and then B in `tile` and at `%out`. It leaves its result after them. */
function resultOf(body: string, columns: number): number[] {
  const memory = new Float32Array(512);
  new Uint16Array(memory.buffer).set(halves([...A, ...B]));
  const stage = `mov.u32 %r14, tile; mad.lo.u32 %r15, %t, 16, %r14; mad.wide.u32 %rd0, %t, 16, %out;
    cp.async.cg.shared.global [%r15], [%rd0], 16; cp.async.cg.shared.global [%r15+512], [%rd0+512], 16;
    cp.async.wait_all; bar.sync 0;`;
  run(kernelOf(stage + body, '.shared .align 128 .b8 tile[1024];'), [memory], { block: 32 });
  return [...memory.subarray(256, 256 + 16 * columns)];
}

test('ldmatrix and mma multiply matrices', () => {
  const body = `and.b32 %r0, %t, 15; shr.u32 %r1, %t, 4; mad.lo.u32 %r0, %r0, 2, %r1; mad.lo.u32 %r0, %r0, 16, %r14;
    ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r4, %r5, %r6, %r7}, [%r0];
    and.b32 %r0, %t, 7; bfe.u32 %r1, %t, 3, 1; mad.lo.u32 %r0, %r0, 2, %r1; mad.lo.u32 %r0, %r0, 16, %r14;
    ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r8, %r9}, [%r0+512];
    mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3}, {%r4, %r5, %r6, %r7},
      {%r8, %r9}, {0.0, 0.0, 0.0, 0.0};
    mad.wide.u32 %rd0, %t, 8, %out;
    st.global.v2.f32 [%rd0+1024], {%f0, %f1}; st.global.v2.f32 [%rd0+1280], {%f2, %f3};`;
  expect(resultOf(body, 8)).toEqual(product(8));
});

test('wmma multiplies matrices', () => {
  const eight = (name: string, first = 0) =>
    `{${Array.from({ length: 8 }, (_, index) => name + (first + index))}}`;
  const body = `wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 ${eight('%r')}, [tile], 16;
    wmma.load.b.sync.aligned.col.m16n16k16.global.f16 ${eight('%r', 8)}, [%out+512];
    wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 ${eight('%f')}, ${eight('%r')}, ${eight('%r', 8)}, ${eight('%f')};
    wmma.store.d.sync.aligned.row.m16n16k16.f32 [%out+1024], ${eight('%f')}, 16;`;
  expect(resultOf(body, 16)).toEqual(product(16));
});

test.each([
  ['is not whole', '', 20],
  ['has lost a lane', 'setp.eq.u32 %p0, %t, 0; @%p0 exit;', 32],
  ['loses a lane later', 'setp.eq.u32 %p0, %t, 31; @%p0 exit;', 32],
])('a matrix instruction faults in a warp that %s', (_, before, block) => {
  const ptx = kernelOf(`${before} movmatrix.sync.aligned.m8n8.trans.b16 %r1, %t;`);
  expect(faultOf(ptx, [0], { block })).toMatchObject({ kind: 'illegal-instruction', line: 5 });
});

test('a row of ldmatrix is checked, in the thread that named it', () => {
  const body = `mov.u32 %r0, tile; mad.lo.u32 %r0, %t, 16, %r0;
    ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r1, %r2}, [%r0];`;
  const ptx = kernelOf(body, '.shared .align 16 .b8 tile[240];');
  expect(faultOf(ptx, [0], { block: 32, checks: { uninitialised: false } })).toMatchObject({
    kind: 'out-of-bounds',
    thread: [15, 0, 0],
  });
});
