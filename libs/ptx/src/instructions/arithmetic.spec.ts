// Checks against exact BigInt arithmetic. Agreement with hardware is tested from recorded outputs,
// in the conformance library.
import fc from 'fast-check';
import { parseModule } from '..';
import { kernelOf, resultsOf, run } from '../testing/machine';

/** Statements from `%rd1`, `%rd2` and `%rd3` (or their low halves, `%r1` to `%r3`) to `%rd0` or `%r0`. */
function operation(statements: string): (...operands: bigint[]) => bigint {
  const loads = [1, 2, 3].map(
    (i) => `ld.u64 %rd${i}, [%out+${i * 8}]; cvt.u32.u64 %r${i}, %rd${i};`,
  );
  const save = statements.includes('%rd0') ? 'st.u64 [%out], %rd0;' : 'st.u32 [%out], %r0;';
  const module = parseModule(kernelOf(`${loads.join('')} ${statements}; ${save}`));
  return (a = 0n, b = 0n, c = 0n) => {
    const memory = BigUint64Array.of(0n, a, b, c);
    run(module, [memory]);
    return memory[0];
  };
}

const s64 = (value: bigint) => BigInt.asIntN(64, value);
const s32 = (value: bigint) => BigInt.asIntN(32, value);
const u32 = (value: bigint) => BigInt.asUintN(32, value);
const count = (value: bigint) => (u32(value) > 64n ? 64n : u32(value));
const anyWidth = fc
  .tuple(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(0n, 63n))
  .map(([value, shift]) => BigInt.asUintN(64, value >> shift));

test.each<[string, (a: bigint, b: bigint, c: bigint) => bigint]>([
  ['sub.s64 %rd0, %rd1, %rd2', (a, b) => a - b],
  ['mad.lo.u64 %rd1, %rd1, %rd2, %rd3; mov.b64 %rd0, %rd1', (a, b, c) => a * b + c],
  ['mul.hi.u64 %rd0, %rd1, %rd2', (a, b) => (a * b) >> 64n],
  ['mul.hi.s64 %rd0, %rd1, %rd2', (a, b) => (s64(a) * s64(b)) >> 64n],
  ['mul.wide.u32 %rd0, %r1, %r2', (a, b) => u32(a) * u32(b)],
  ['mad.wide.s32 %rd0, %r1, %r2, %rd3', (a, b, c) => s32(a) * s32(b) + c],
  ['div.u64 %rd0, %rd1, %rd2', (a, b) => (b ? a / b : -1n)],
  ['rem.s64 %rd0, %rd1, %rd2', (a, b) => (b ? s64(a) % s64(b) : -1n)],
  ['shl.b64 %rd0, %rd1, %r2', (a, b) => a << count(b)],
  ['shr.s64 %rd0, %rd1, %r2', (a, b) => s64(a) >> count(b)],
  ['min.s64 %rd0, %rd1, %rd2', (a, b) => (s64(a) < s64(b) ? a : b)],
  ['add.cc.u64 %rd0, %rd1, %rd2; addc.u64 %rd0, %rd3, 0', (a, b, c) => c + ((a + b) >> 64n)],
  ['sub.cc.u64 %rd0, %rd1, %rd2; subc.u64 %rd0, %rd3, 0', (a, b, c) => c + ((a - b) >> 64n)],
  ['bfe.s64 %rd0, %rd1, 20, 30', (a) => BigInt.asIntN(30, a >> 20n)],
])('%s', (statements, exact) => {
  const simulated = operation(statements);
  const property = fc.property(anyWidth, anyWidth, anyWidth, (a, b, c) => {
    expect(simulated(a, b, c)).toBe(BigInt.asUintN(64, exact(a, b, c)));
  });
  fc.assert(property, { seed: 5, numRuns: 150 });
});

describe.each([
  { type: 'f32', r: '%r', bits: 32n, mantissa: 23n },
  { type: 'f64', r: '%rd', bits: 64n, mantissa: 52n },
])('fma.$type', ({ type, r, bits, mantissa }) => {
  const sign = 1n << (bits - 1n);
  const bias = (sign >> (mantissa + 1n)) - 1n;
  const unitBits = bias + mantissa - 1n;
  /** A value as a count of the smallest subnormal. */
  const units = (encoded: bigint): bigint => {
    if (encoded & sign) return -units(encoded ^ sign);
    const steps = encoded >> mantissa ? (encoded >> mantissa) - 1n : 0n;
    return (encoded - (steps << mantissa)) << steps;
  };
  const fraction = fc.oneof(
    fc.bigInt(0n, 2n ** mantissa - 1n),
    fc.bigInt(0n, mantissa - 1n).map((n) => 1n << n),
  );
  const exponent = fc.oneof(fc.bigInt(bias - 30n, bias + 30n), fc.bigInt(0n, 2n));
  const floats = fc
    .tuple(fc.boolean(), exponent, fraction)
    .map(([negative, field, rest]) => (negative ? sign : 0n) | (field << mantissa) | rest);
  const [nearest, down, up, toZero] = ['rn', 'rm', 'rp', 'rz'].map((mode) =>
    operation(`fma.${mode}.${type} ${r}0, ${r}1, ${r}2, ${r}3`),
  );

  test('rounds the exact result once, in every mode', () => {
    const property = fc.property(floats, floats, floats, (a, b, c) => {
      const exact = units(a) * units(b) + (units(c) << unitBits);
      const [low, high] = [down(a, b, c), up(a, b, c)];
      const [under, over] = [exact - (units(low) << unitBits), (units(high) << unitBits) - exact];
      expect(under === 0n ? over === 0n : under > 0n && over > 0n).toBe(true);
      if (under === 0n) return expect(units(nearest(a, b, c))).toBe(units(low));
      expect([1n, -1n]).toContain(high - low);
      expect(toZero(a, b, c)).toBe(exact < 0n ? high : low);
      expect(nearest(a, b, c)).toBe(under + (low & 1n) > over ? high : low);
    });
    fc.assert(property, { seed: 6, numRuns: 600 });
  });
});

test.each([
  ['fma.rn.f32 %r1, 0f3F800800, 0f3F800800, 0f0D800000', 0x3f801001],
  ['fma.rn.f32 %r1, 0f1A000001, 0f19FFFFFE, 0f007FFFFF', 0x007fffff],
  ['add.rm.f32 %r1, 1.0, -1.0', 0x80000000],
  ['mov.f32 %f1, 0f7F800001; mov.b32 %r1, %f1', 0x7f800001],
  ['mul.f32 %r1, 0f7F800000, 0.0', 0x7fffffff],
  ['mul.ftz.f32 %r1, 0f3F7FFFFF, 0f00800000', 0],
  ['cvt.rn.f16.f64 %h1, 0dFFFC000000000000; cvt.u32.u16 %r1, %h1', 0xff00],
  ['cvt.rni.s32.f32 %r1, 2.5', 2],
  ['cvt.rzi.u32.f32 %r1, 5e9', 0xffffffff],
  ['cvt.rn.f32.u64 %r1, 0x8000008000000001', 0x5f000001],
  ['cvt.rn.f16x2.f32 %r1, 65520.0, 5.96e-8', 0x7c000001],
  ['cvt.rn.satfinite.e4m3x2.f32 %h1, 1000.0, -0.001953125; cvt.u32.u16 %r1, %h1', 0x7e81],
  ['prmt.b32 %r1, 0x33221180, 0x77665544, 0x7418', 0x774411ff],
  ['dp4a.s32.u32 %r1, 0xFF010203, 0xFF010101, 1000', 751],
  ['vadd4.u32.u32.u32.sat %r1, 0xFF010203, 0x02010101, 0', 0xff020304],
  ['mov.b32 %r2, 0x00050009; vsub2.s32.s32.s32 %r1.h0, %r2.h01, 7, 0x12345678', 0x1234fffe],
])('%s', (statements, expected) => {
  expect(resultsOf(`${statements};`)[0] >>> 0).toBe(expected);
});
