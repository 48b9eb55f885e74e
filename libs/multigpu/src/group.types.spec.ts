import { f32, i32, ptr } from '@warpline/cuda-core';
import { openGroup } from '.';
import { plainModule } from './testing/kernels/generated';
import { simulated } from './testing/machines';
import { oneThread } from './testing/rig';

test('a mismatch of element types fails both to compile and to run', async () => {
  await using group = await openGroup(simulated({ devices: 2 }).cuda);
  const floats = group.contexts[0].alloc(f32, 4);
  const integers = group.contexts[1].alloc(i32, 4);
  const [store] = group.loadModule(plainModule.ptx).kernel('store', [ptr(i32), i32]);

  // @ts-expect-error The types differ.
  await expect(group.copy(floats, integers)).rejects.toThrow(/f32/);
  // @ts-expect-error The types differ.
  await expect(group.broadcast(floats, [integers])).rejects.toThrow(/f32/);
  // @ts-expect-error The types differ.
  await expect(group.scatter(floats, [integers])).rejects.toThrow(/f32/);
  // @ts-expect-error The types differ.
  await expect(group.gather([floats], integers)).rejects.toThrow(/f32/);
  // @ts-expect-error The kernel takes integers.
  expect(() => store.launch(oneThread, floats, 1)).toThrow(/i32/);
});
