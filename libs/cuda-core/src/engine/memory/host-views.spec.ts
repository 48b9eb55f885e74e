import { f32, u8 } from '../..';
import { codeOf, useRig } from '../../testing/rig';

// The rig fails a test that leaves memory allocated.
const rig = useRig();

const streamOf = (chunk) =>
  new ReadableStream({ type: 'bytes', start: (controller) => controller.enqueue(chunk) });

it.each([
  ['pinned', () => rig.ctx.allocPinned(u8, 4)],
  ['managed', () => rig.ctx.allocManaged(u8, 4)],
  ['registered', () => rig.ctx.register(new Uint8Array(new ArrayBuffer(4)))],
])('gives a byte stream a copy of a view of %s memory', async (_, make) => {
  const memory = make();
  memory.view.set([1, 2, 3, 4]);
  const stream = streamOf(memory.view.subarray(1));
  expect([...memory.view]).toEqual([1, 2, 3, 4]);
  memory.view.fill(0);
  await memory[Symbol.asyncDispose]();
  expect([...(await stream.getReader().read()).value]).toEqual([2, 3, 4]);
});

it('reads a byte stream into a view, and detaches the result with its memory', async () => {
  const pinned = rig.ctx.allocPinned(f32, 4);
  const { view } = pinned;
  const reader = streamOf(Float32Array.of(1.5, 2.5)).getReader({ mode: 'byob' });
  const { value } = await reader.read(view.fill(0).subarray(1));
  expect([[...value], [...view]]).toEqual([
    [1.5, 2.5],
    [0, 1.5, 2.5, 0],
  ]);
  pinned.dispose();
  expect(value.length).toBe(0);
});

it('leaves other buffers for byte streams to take, and refuses to transfer a view', () => {
  const ordinary = new Uint8Array(4);
  streamOf(ordinary);
  expect(ordinary.length).toBe(0);
  expect(codeOf(() => rig.ctx.allocPinned(u8, 4).view.buffer.transfer())).toBe('INVALID_STATE');
});
