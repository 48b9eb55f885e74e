import fc from 'fast-check';
import { DOUBLE, exact, HALF, MODES, over, plus, round, SINGLE, times } from './exact';

const moderate = fc
  .double({ min: -1e50, max: 1e50, noNaN: true })
  .filter((x) => Math.abs(x) > 1e-50);

test("rounding to nearest agrees with the CPU's own arithmetic", () => {
  const agrees = fc.property(moderate, moderate, (a, b) => {
    const results = [plus, times, over].map((f) =>
      round(f(exact(a), exact(b)), DOUBLE, 'to nearest'),
    );
    expect(results).toEqual([a + b, a * b, a / b]);
    expect(round(exact(a), SINGLE, 'to nearest')).toBe(Math.fround(a));
  });
  fc.assert(agrees, { seed: 1, numRuns: 300 });
});

test.each([
  [2049, [2048, 2048, 2050, 2048]],
  [-2051, [-2052, -2050, -2050, -2052]],
  [65_520, [Infinity, 65_504, Infinity, 65_504]],
  [-(2 ** -25), [-0, -0, -0, -(2 ** -24)]],
])('%p rounds to f16 in each mode', (value, expected) => {
  expect(MODES.map((mode) => round(exact(value), HALF, mode))).toEqual(expected);
});
