import { u8 } from '../..';
import { codeOf, useRig } from '../../testing/rig';

const rig = useRig();
const BYTES = 2 ** 21;
const ones = new Uint8Array(BYTES).fill(1);
const setTo =
  (value: number) =>
  (stream, [address]: readonly bigint[]) =>
    expect(rig.cuda.driver.cuMemsetD8Async(address, value, BYTES, stream)).toBe(0);

it('runs a native call after an upload that is still on the host, on disposed memory too', async () => {
  const { ctx } = rig;
  const [array, doomed] = [ctx.alloc(u8, BYTES), ctx.alloc(u8, BYTES)];
  const upload = array.upload(ones);
  ctx.stream.submit([array], setTo(7));
  ctx.stream.submit([doomed], setTo(8));
  doomed.dispose();
  expect(doomed.inUse).toBe(true);
  expect(new Set(await array.download())).toEqual(new Set([7]));
  await upload;
  expect(codeOf(() => ctx.stream.submit([doomed], setTo(1)))).toBe('DISPOSED');
});

it('keeps the order for a raw call in whileCurrent', async () => {
  const { ctx } = rig;
  const array = ctx.alloc(u8, BYTES);
  const upload = array.upload(ones);
  ctx.whileCurrent(() => setTo(7)(ctx.stream.handle, [array.address]));
  await upload;
  expect(new Set(await array.download())).toEqual(new Set([7]));
});

it('waits for a raw call that came after its last marker', async () => {
  const { ctx } = rig;
  const [stream, side, gate] = [1, 2, 3].map(() => ctx.createStream());
  const event = ctx.createEvent();
  const [early, late] = [rig.hold(stream), rig.hold(gate)];
  event.record({ stream: gate });
  side.wait(stream);
  ctx.whileCurrent(() => rig.cuda.driver.cuStreamWaitEvent(stream.handle, event.handle, 0));
  const fence = stream.fence();
  early.release();
  await side.synchronize();
  expect(fence.done).toBe(false);
  late.release();
  await fence;
});

it('records a native call in a graph', async () => {
  const { ctx } = rig;
  const array = ctx.zeros(u8, BYTES);
  const graph = ctx.stream.capture(() => ctx.stream.submit([array], setTo(3)));
  expect((await array.download())[0]).toBe(0);
  graph.replay();
  expect((await array.download())[0]).toBe(3);
});

it('holds later work behind a promise, and refuses to block on it', async () => {
  const { ctx } = rig;
  const array = ctx.alloc(u8, BYTES);
  let proceed;
  ctx.stream.submit([array], async (...given) => {
    await new Promise((resolve) => (proceed = resolve));
    ctx.whileCurrent(() => setTo(1)(...given));
  });
  array.fill(2);
  expect(codeOf(() => ctx.stream.synchronizeSync())).toBe('INVALID_STATE');
  proceed();
  expect((await array.download())[0]).toBe(2);
});

it('reports a throw, a rejection and a failure that is declared later', async () => {
  const { stream } = rig.ctx;
  const error = new Error('no');
  expect(() =>
    stream.submit([], () => {
      throw error;
    }),
  ).toThrow(error);
  stream.submit([], () => Promise.reject(error));
  await expect(stream.synchronize()).rejects.toBe(error);
  const held = rig.hold();
  const later = new Error('later');
  stream.fail(later);
  held.release();
  await expect(stream.synchronize()).rejects.toBe(later);
  await stream.synchronize();
});

it('releases wrapped memory once, after its work and its graphs', async () => {
  const { ctx } = rig;
  const release = jest.fn();
  const wrapped = ctx.wrap(u8, ctx.alloc(u8, 4).address, 4, { release });
  const graph = ctx.stream.capture(() => wrapped.fill(1));
  wrapped.dispose();
  const held = rig.hold();
  graph.replay();
  graph.dispose();
  expect(release).not.toHaveBeenCalled();
  held.release();
  await wrapped[Symbol.asyncDispose]();
  expect(release).toHaveBeenCalledTimes(1);
});

it('passes a failure that is declared later to the streams that already wait for the work', async () => {
  const { ctx } = rig;
  const [side, array, copy] = [ctx.createStream(), ctx.alloc(u8, 4), ctx.alloc(u8, 4)];
  const held = rig.hold(side);
  array.fill(1, { stream: side });
  ctx.stream.wait(side);
  copy.copyFrom(array);
  const download = copy.download();
  const error = new Error('a peer died');
  side.fail(error);
  held.release();
  await expect(download).rejects.toBe(error);
});
