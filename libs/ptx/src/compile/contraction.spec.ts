import { kernelOf, run } from '../testing/machine';

// (1 + 2^-23)^2 is 2^-46 above its rounded value, which only a fused operation can see.
const PRODUCT = 'mov.f32 %f1, 0f3F800001; mov.f32 %f2, 0f3F800002; mul.f32 %f3, %f1, %f1;';
const REST = 2 ** -46;

function result(statements: string, edit = (ptx: string) => ptx): number {
  const out = new Float32Array(2);
  run(edit(kernelOf(`${PRODUCT} ${statements}; st.f32 [%out], %f0;`)), [out]);
  return out[0];
}

test.each([
  ['sub.f32 %f0, %f3, %f2', REST],
  ['sub.f32 %f0, %f2, %f3', -REST],
  ['add.sat.f32 %f0, 0fBF800002, %f3', REST],
  ['neg.f32 %f4, %f3; mov.b32 %f5, %f4; add.f32 %f0, %f5, %f2', -REST],
  ['mov.f32 %f1, 0.0; bar.sync 0; sub.f32 %f0, %f3, %f2; add.f32 %f4, %f3, %f2', REST],
  ['mul.f32 %f4, %f2, 1.0; sub.f32 %f0, %f3, %f4', REST],
])('a product is fused into %s', (statements, expected) => {
  expect(result(statements)).toBe(expected);
});

test.each([
  'sub.rn.f32 %f0, %f3, %f2',
  'sub.ftz.f32 %f0, %f3, %f2',
  'sub.f32 %f0, %f3, %f3',
  'sub.f32 %f0, %f3, %f2; st.f32 [%out+4], %f3',
  'sub.f32 %f0, %f3, %f2; @%p1 bra end; st.f32 [%out+4], %f3; end:',
  'again: sub.f32 %f0, %f3, %f2; @%p1 bra again',
  '@!%p1 mov.f32 %f3, %f2; sub.f32 %f0, %f3, %f2',
  'mul.f32 %f4, %f2, 1.0; sub.f32 %f0, %f4, %f3',
])('a product is rounded before %s', (statements) => {
  expect(result(statements)).toBe(0);
});

test('nothing is fused in code built for debugging', () => {
  expect(result('sub.f32 %f0, %f3, %f2', (ptx) => ptx.replace('sm_90', 'sm_90, debug'))).toBe(0);
});

test.each([
  ['a fused product keeps its sign', 'mul.f64 %rd3, %rd1, 1.0; sub.f64 %rd0, 1.0, %rd3', 1n],
  ['the newer of two wins', 'add.f64 %rd0, %rd2, %rd1', 2n],
])('an f64 NaN: %s', (_, statements, payload) => {
  const quiet = 0x7ff8n << 48n;
  const out = BigUint64Array.of(quiet | 1n, quiet | 2n);
  const loads = 'ld.f64 %rd1, [%out]; ld.f64 %rd2, [%out+8];';
  run(kernelOf(`${loads} ${statements}; st.f64 [%out], %rd0;`), [out]);
  expect(out[0]).toBe(quiet | payload);
});
