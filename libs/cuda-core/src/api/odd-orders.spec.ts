import { i64, u32, u8 } from '..';
import {
  codeOf,
  expectNothingAlive,
  inProcess,
  one,
  rigOn,
  simulated,
  useRig,
} from '../testing/rig';

/** A simulator that lists every call that it refuses. */
function watched() {
  const { driver, cuda } = simulated();
  const refused: string[] = [];
  const calls: string[] = [];
  driver.onCall(({ name, result }) => {
    calls.push(name);
    if (result !== 0 && !name.endsWith('Query')) refused.push(name);
  });
  return { driver, device: cuda.device(0), refused, calls };
}

describe('a destroyed stream is never given to the driver', () => {
  it('to free memory that was allocated in its order by another owner', async () => {
    const { driver, device, refused } = watched();
    const [ctx, sibling] = [device.primaryContext(), device.primaryContext()];
    const array = ctx.alloc(u8, 8, { stream: sibling.stream });
    await sibling[Symbol.asyncDispose]();
    array.dispose();
    await ctx[Symbol.asyncDispose]();
    expect(refused).toEqual([]);
    expectNothingAlive(driver);
  });

  it('to wait on behalf of a launch that was refused', async () => {
    const { device, refused } = watched();
    await using ctx = device.primaryContext();
    const { append } = rigOn(ctx);
    const stream = ctx.createStream();
    const upload = ctx.upload(new Uint8Array(5e6));
    const zeros = ctx.zeros(u32, 1);
    expect(() => append.launch({ ...one, stream }, zeros, -1)).toThrow(/Argument 2/);
    stream.dispose();
    await upload;
    await ctx.synchronize();
    expect(refused).toEqual([]);
  });
});

it('disposes memory quietly when its free is the first to meet a fault', async () => {
  const { driver, device } = watched();
  const ctx = device.primaryContext();
  const array = ctx.zeros(u8, 8);
  driver.failNext('cuMemFreeAsync', 'CUDA_ERROR_ILLEGAL_ADDRESS');
  await array[Symbol.asyncDispose]();
  await ctx[Symbol.asyncDispose]();
  expectNothingAlive(driver);
});

it('does not block on 64-bit fills behind a resident kernel', async () => {
  const { driver, device } = watched();
  await using ctx = device.primaryContext();
  const array = ctx.alloc(i64, 1000);
  const rig = rigOn(ctx);
  const latch = rig.hold();
  for (let i = 1; i <= 200; i++) array.fill(i);
  rig.append.launch(one, ctx.zeros(u32, 1), 1);
  latch.release();
  expect(new Set(await array.download())).toEqual(new Set([200n]));
  expect(driver.blockedCalls).toEqual([]);
});

it('disposes many busy streams with a number of queries in proportion', async () => {
  const { device, calls } = watched();
  await using ctx = device.primaryContext();
  const latch = rigOn(ctx).hold();
  const held = ctx.stream.fence();
  const count = 150;
  for (let i = 0; i < count; i++) {
    using stream = ctx.createStream();
    stream.wait(held);
  }
  latch.release();
  expect(calls.filter((name) => name.endsWith('Query')).length).toBeLessThan(30 * count);
});

it('does not remember every stream that long-lived memory was used on', () => {
  const kept = inProcess(`
    const ctx = w.openCuda().device(0).primaryContext();
    const array = ctx.alloc(w.u8, 2);
    const timelines = [];
    for (let i = 0; i < 200; i++) {
      const streams = [ctx.createStream(), ctx.createStream()];
      streams.forEach((stream, at) => array.slice(at, at + 1).fill(1, { stream }));
      timelines.push(new WeakRef(streams[0].timeline));
      await Promise.all(streams.map((stream) => stream[Symbol.asyncDispose]()));
    }
    await new Promise((resolve) => setTimeout(resolve, 20));
    gc();
    const kept = timelines.filter((timeline) => timeline.deref()).length;
    array.dispose();
    return kept;`);
  expect(kept).toBeLessThan(40);
});

it('says so when the memory that it lacks is disposed but not yet freed', async () => {
  await using ctx = simulated().cuda.device(0).primaryContext();
  const most = Math.floor(ctx.memoryInfo().free * 0.6);
  const array = ctx.alloc(u8, most);
  const graph = ctx.stream.capture(() => array.fill(0));
  array.dispose();
  expect(() => ctx.alloc(u8, most + 1)).toThrow(`${most} disposed bytes`);
  graph.dispose();
  ctx.alloc(u8, most + 1).dispose();
});

describe('on either backend', () => {
  const rig = useRig();

  it('registers an array again while a busy device delays its unregistration', async () => {
    const { ctx } = rig;
    const host = new Uint32Array(4096);
    const array = ctx.alloc(u32, host.length);
    ctx.register(host).dispose();
    const first = ctx.register(host);
    const latch = rig.hold(ctx.createStream());
    first.dispose();
    for (const value of [1, 2, 3]) {
      using registered = ctx.register(host.fill(value));
      array.copyFrom(registered);
      await ctx.stream.synchronize();
    }
    latch.release();
    expect((await array.download())[4095]).toBe(3);
  });

  it('has the work before an event done once a blocking wait for it returns', async () => {
    const { ctx } = rig;
    const event = ctx.createEvent();
    const array = ctx.alloc(u32, 1);
    array.fill(1);
    const download = array.download();
    event.record();
    const latch = rig.hold();
    event.synchronizeSync();
    expect([event.done, array.inUse, latch.holding]).toEqual([true, false, true]);
    expect([...(await download)]).toEqual([1]);
  });

  it('refuses to wait for an event that only a capture recorded, which no replay does', async () => {
    const { ctx } = rig;
    const [event, array] = [ctx.createEvent(), ctx.alloc(u8, 1)];
    ctx.stream.capture(() => [array.fill(1), event.record()]).replay();
    expect(codeOf(() => ctx.createStream().wait(event))).toBe('INVALID_STATE');
    await expect(event.synchronize()).rejects.toMatchObject({ code: 'INVALID_STATE' });
    event.record();
    await event.synchronize();
  });

  it('times the latest recording of an event, though an earlier one is still on the host', async () => {
    const { ctx } = rig;
    const [start, end, stream] = [ctx.createEvent(), ctx.createEvent(), ctx.createStream()];
    const array = ctx.alloc(u8, 5e6);
    const upload = array.upload(new Uint8Array(array.length), { stream });
    start.record({ stream });
    start.record();
    end.record();
    await upload;
    await ctx.synchronize();
    expect(await end.millisecondsSince(start)).toBeGreaterThanOrEqual(0);
  });
});
