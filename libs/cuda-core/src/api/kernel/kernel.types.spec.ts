import { bf16, type DeviceArray, type DeviceSlice, f32, i32, i64, ptr, struct, u8 } from '../..';
import { one, useRig } from '../../testing/rig';

const rig = useRig();

it('infers element types, and refuses at run time what the types refuse', async () => {
  const { ctx, module } = rig;
  const saxpy = module.kernel('saxpy', [f32, ptr(f32), ptr(), i32]);
  const floats: DeviceArray<'f32'> = await ctx.upload(new Float32Array(1));
  const bytes: DeviceArray<'u8'> = await ctx.upload(Buffer.alloc(1));
  const halves: DeviceArray<'bf16'> = await ctx.upload(new Uint16Array(1), { type: bf16 });
  const any: DeviceSlice[] = [floats, bytes, halves, ctx.allocPinned(i32, 1)];
  saxpy.launch(one, 2, floats, bytes, 0);
  saxpy.launch(one, 2, null, any[0], 0);
  ctx.alloc(i64, 1).fill(1n);
  ctx.alloc(i64, 1).fill(1);

  // @ts-expect-error memory of another type
  expect(() => saxpy.launch(one, 2, bytes, floats, 0)).toThrow(/Argument 2 .* of f32/);
  // @ts-expect-error a missing argument
  expect(() => saxpy.launch(one, 2, floats, floats)).toThrow(/4 arguments, not 3/);
  // @ts-expect-error a bigint for a float
  expect(() => saxpy.launch(one, 2n, floats, floats, 0)).toThrow(/Argument 1 .* a number/);
  // @ts-expect-error a host array for a pointer
  expect(() => saxpy.launch(one, 2, new Float32Array(1), floats, 0)).toThrow(/Argument 2/);
  const job = struct({ a: i64, b: i64, c: i64, d: i64, e: i64 });
  const byValue = module.kernel('byValue', [u8, job, i32]);
  // @ts-expect-error a missing field
  expect(() => byValue.launch(one, 0, { a: 1 }, 0)).toThrow(/whose b is/);
  // @ts-expect-error a host array of another type
  await expect(floats.upload(new Int32Array(1))).rejects.toThrow(/a Float32Array/);
  // @ts-expect-error a copy between types
  expect(() => floats.copyFrom(bytes)).toThrow(/memory of f32/);
  // @ts-expect-error a stream is an option
  expect(() => ctx.createEvent().record(ctx.stream)).toThrow(/options/);
  // @ts-expect-error a slice owns nothing
  expect(floats.slice(0, 1).dispose).toBeUndefined();

  const result: Float32Array = await floats.download();
  expect([...result]).toEqual([0]);
});
