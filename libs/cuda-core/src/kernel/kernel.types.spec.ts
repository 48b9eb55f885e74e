import {
  bf16,
  type Context,
  type DeviceArray,
  type DeviceSlice,
  f32,
  i32,
  i64,
  type Module,
  ptr,
  struct,
} from '..';

/** Never run: the compiler checks it. */
async function misuse(ctx: Context, module: Module) {
  const shape = { grid: 1, block: 1 };
  const saxpy = module.kernel('saxpy', [f32, ptr(f32), ptr(), i64]);
  const floats: DeviceArray<'f32'> = await ctx.upload(new Float32Array(1));
  const bytes: DeviceArray<'u8'> = await ctx.upload(Buffer.alloc(1));
  const halves: DeviceArray<'bf16'> = await ctx.upload(new Uint16Array(1), { type: bf16 });
  const any: DeviceSlice[] = [floats, bytes, halves, ctx.allocPinned(i32, 1)];
  saxpy.launch(shape, 2, floats, bytes, 1n);
  saxpy.launch(shape, 2, null, any[0], 1);
  // @ts-expect-error memory of another type
  saxpy.launch(shape, 2, bytes, floats, 1);
  // @ts-expect-error a missing argument
  saxpy.launch(shape, 2, floats, floats);
  // @ts-expect-error a bigint for a float
  saxpy.launch(shape, 2n, floats, floats, 1);
  // @ts-expect-error a host array for a pointer
  saxpy.launch(shape, 2, new Float32Array(1), floats, 1);
  // @ts-expect-error a missing field
  module.kernel('k', [struct({ a: i32, b: f32 })]).launch(shape, { a: 1 });
  // @ts-expect-error a host array of another type
  await floats.upload(new Int32Array(1));
  // @ts-expect-error a copy between types
  floats.copyFrom(bytes);
  // @ts-expect-error a slice owns nothing
  floats.slice(0, 1).dispose();
  const result: Float32Array = await floats.download();
  return result;
}

it('refuses at run time what the types refuse', async () => {
  await expect(misuse(undefined as never, undefined as never)).rejects.toThrow();
});
