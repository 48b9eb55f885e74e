import { f16, f32, u8 } from '../..';
import { useRig } from '../../testing/rig';

const rig = useRig();

it('types a download over an ArrayBuffer, or as the array that it was given', async () => {
  const { ctx } = rig;
  const values: Float32Array<ArrayBuffer> = await ctx.zeros(f32, 1).download();
  const bits: Uint16Array<ArrayBuffer> = ctx.zeros(f16, 1).downloadSync();
  const into = new Uint8ClampedArray(1);
  const pixels: Uint8ClampedArray = await (await ctx.upload(into)).download({ into });
  // @ts-expect-error Only bytes can be clamped.
  await expect(ctx.zeros(f32, 1).upload(into)).rejects.toThrow('Float32Array');
  // @ts-expect-error The array must suit the elements.
  await expect(ctx.zeros(u8, 1).download({ into: values })).rejects.toThrow('Uint8Array');
  expect([values[0], bits[0], pixels]).toEqual([0, 0, into]);
});
