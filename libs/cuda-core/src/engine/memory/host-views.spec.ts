import { f32, u8 } from '../..';
import { codeOf, inProcess, useRig } from '../../testing/rig';

// The rig fails a test that leaves memory allocated.
const rig = useRig();

const streamOf = (chunk) =>
  new ReadableStream({ type: 'bytes', start: (controller) => controller.enqueue(chunk) });

const KINDS = [
  ['pinned', () => rig.ctx.allocPinned(u8, 4)],
  ['managed', () => rig.ctx.allocManaged(u8, 4)],
  ['registered', () => rig.ctx.register(new Uint8Array(new ArrayBuffer(4)))],
] as const;

it.each(KINDS)('gives a byte stream a copy of a view of %s memory', async (_, make) => {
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

it('leaves other buffers to be transferred', () => {
  rig.ctx.register(new Uint8Array(4));
  const [streamed, posted, moved] = [1, 2, 3].map(() => new Uint8Array(4));
  streamOf(streamed);
  structuredClone(posted, { transfer: [posted.buffer] });
  expect([streamed.length, posted.length]).toEqual([0, 0]);
  if (moved.buffer.transfer)
    expect([moved.buffer.transfer(8).byteLength, moved.length]).toEqual([8, 0]);
});

const TAKERS = {
  structuredClone: (buffer) => structuredClone(buffer, { transfer: [buffer] }),
  postMessage(buffer) {
    const { port1 } = new MessageChannel();
    port1.postMessage(buffer, [buffer]);
    port1.close();
  },
  transfer: (buffer) => Object.getPrototypeOf(buffer).transfer.call(buffer),
  transferToFixedLength: (buffer) => buffer.transferToFixedLength(2),
  Blob: (buffer) => new Blob([buffer]),
  enqueue: (buffer) => streamOf(new Uint8Array(buffer)),
  respondWithNewView: (buffer) =>
    new ReadableStream({
      type: 'bytes',
      pull: ({ byobRequest }) => byobRequest.respondWithNewView(new Uint8Array(buffer)),
    })
      .getReader({ mode: 'byob' })
      .read(new Uint8Array(4)),
};

/** The ways that took the buffer. The others copied it or threw. */
async function takersOf(buffer) {
  for (const [name, take] of Object.entries(TAKERS)) {
    await (async () => take(buffer))().catch(() => undefined);
    if (buffer.byteLength === 0) return [name];
  }
  return [];
}

it.each(KINDS)('lets nothing take the buffer of %s memory from a copy', async (_, make) => {
  const memory = make();
  const { view } = memory;
  const source = await rig.ctx.upload(Uint8Array.of(1, 2, 3, 4));
  const copy = source.download({ into: view });
  expect(await takersOf(view.buffer)).toEqual([]);
  await copy;
  expect([...view]).toEqual([1, 2, 3, 4]);
  const { value } = await TAKERS.respondWithNewView(view.buffer);
  expect([...value]).toEqual([1, 2, 3, 4]);
  if (view.buffer.transfer) expect(codeOf(() => view.buffer.transfer())).toBe('INVALID_STATE');
});

it('lets nothing take a disposed array that the driver has yet to unregister', async () => {
  const array = new Uint8Array(new ArrayBuffer(4));
  const registered = rig.ctx.register(array);
  const latch = rig.hold();
  registered.dispose();
  const takers = await takersOf(array.buffer);
  latch.release();
  expect(takers).toEqual([]);
});

it('lets a WebAssembly memory grow after it has been registered', () => {
  const pages = inProcess(`
    const ctx = w.openCuda().device(0).primaryContext();
    const memory = new WebAssembly.Memory({ initial: 1 });
    await ctx.register(new Uint8Array(memory.buffer))[Symbol.asyncDispose]();
    return memory.grow(1);`);
  expect(pages).toBe(1);
});

it('gives views that cannot be transferred where the prototype of buffers is frozen', () => {
  const lengths = inProcess(`
    Object.freeze(ArrayBuffer.prototype);
    const ctx = w.openCuda().device(0).primaryContext();
    return [ctx.allocPinned(w.u8, 4), ctx.register(new Uint8Array(4))].map(({ view }) => {
      try { view.buffer.transfer(); } catch {}
      return view.length;
    });`);
  expect(lengths).toEqual([4, 4]);
});
