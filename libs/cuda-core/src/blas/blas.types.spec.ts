import { bf16, f16, f32, f64, i32, openCuda } from '..';
import { simulatedDriver } from '../sim';
import { getBlas } from '.';

it('refuses at compile time the element types that it refuses at run time', () => {
  using ctx = openCuda({ driver: simulatedDriver() }).device(0).primaryContext();
  const blas = getBlas(ctx);
  const shape = { m: 1, n: 1, k: 1 };
  const [half, single] = [ctx.zeros(f16, 1), ctx.zeros(f32, 1)];
  const [brain, double, integer] = [ctx.zeros(bf16, 1), ctx.zeros(f64, 1), ctx.zeros(i32, 1)];

  blas.gemm({ ...shape, a: half, b: half, c: single });
  // @ts-expect-error The factors differ in type.
  expect(() => blas.gemm({ ...shape, a: half, b: brain, c: single })).toThrow('type of b');
  // @ts-expect-error Only 16-bit factors may have a result of another type.
  expect(() => blas.gemm({ ...shape, a: double, b: double, c: single })).toThrow('type of c');
  // @ts-expect-error Integers cannot be multiplied.
  expect(() => blas.gemm({ ...shape, a: integer, b: integer, c: single })).toThrow('type of a');
});
