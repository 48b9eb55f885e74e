import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { u32, u8 } from '../..';
import { appended, codeOf, inProcess, one, useRig } from '../../testing/rig';

const rig = useRig();
const turn = () => new Promise((resolve) => setImmediate(resolve));

describe('order', () => {
  it('is what was written, whether or not anything is awaited', async () => {
    const { ctx, append } = rig;
    const words = 700_000;
    const streams = [ctx.stream, ctx.createStream(), ctx.createStream()];
    const array = ctx.alloc(u32, words);
    const last = array.slice(words - 1);
    const step = fc.constantFrom(
      'launch',
      'launch',
      'upload',
      'small',
      'fill',
      'read',
      'switch',
      'block',
      'turn',
    );
    const property = fc.asyncProperty(fc.array(step, { maxLength: 14 }), async (steps) => {
      let [stream] = streams;
      let expected = 0;
      const checks: Promise<unknown>[] = [];
      last.fill(0);
      for (const [i, kind] of steps.entries()) {
        if (kind === 'launch') append.launch({ ...one, stream }, last, i);
        if (kind === 'upload')
          checks.push(array.upload(new Uint32Array(words).fill(i), { stream }));
        if (kind === 'small') checks.push(last.upload(Uint32Array.of(i), { stream }));
        if (kind === 'fill') last.fill(i, { stream });
        if (kind === 'launch') expected = (Math.imul(expected, 31) + i) >>> 0;
        if (['upload', 'small', 'fill'].includes(kind)) expected = i;
        const now = expected;
        if (kind === 'read')
          checks.push(array.download({ stream }).then((got) => expect(got.at(-1)).toBe(now)));
        if (kind === 'block') expect(last.downloadSync({ stream })[0]).toBe(now);
        if (kind === 'turn') await turn();
        if (kind === 'switch') {
          const next = streams[i % 3];
          next.wait(stream);
          stream = next;
        }
      }
      expect((await last.download())[0]).toBe(expected);
      await Promise.all(checks);
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });

  it('holds for more launches than the driver will queue, without blocking', async () => {
    using value = rig.ctx.zeros(u32, 1);
    const latch = rig.hold();
    const digits = Array.from({ length: 3000 }, (_, i) => i);
    const waits = digits.map((digit) => {
      rig.append.launch(one, value, digit);
      return digit % 3 === 0 && rig.ctx.stream.synchronize();
    });
    await turn();
    expect(latch.holding).toBe(true);
    latch.release();
    await Promise.all(waits);
    expect((await value.download())[0]).toBe(appended(digits));
  });

  it('makes a download that names no stream wait for every stream that uses the memory', async () => {
    using stream = rig.ctx.createStream();
    using value = rig.ctx.zeros(u32, 1);
    const latch = rig.hold(stream, value.borrow());
    const download = value.download();
    await turn();
    latch.release(9);
    expect([...(await download)]).toEqual([9]);
  });

  it('lets one stream transfer while others are stuck with transfers of their own', async () => {
    const { ctx } = rig;
    const data = randomBytes(9e6);
    const [array, free] = [ctx.alloc(u8, 9e6), ctx.createStream()];
    const streams = [ctx.createStream(), ctx.createStream()];
    const scratch = ctx.alloc(u8, 80e6);
    const latches = streams.map((stream) => rig.hold(stream));
    const stuck = streams.map((stream) => scratch.download({ stream }));
    await array.upload(data, { stream: free });
    expect(data.equals(await array.download({ stream: free }))).toBe(true);
    expect(latches.map((latch) => latch.holding)).toEqual([true, true]);
    rig.releaseAll();
    await Promise.all(stuck);
  });
});

describe('waiting', () => {
  it('ends with the work before it, although a resident kernel follows', async () => {
    const { ctx, append } = rig;
    const [value, event, other] = [ctx.zeros(u32, 1), ctx.createEvent(), ctx.createStream()];
    const first = rig.hold();
    append.launch(one, value, 1);
    const [fence, synchronized] = [ctx.stream.fence(), ctx.stream.synchronize()];
    event.record();
    const second = rig.hold();
    other.wait(fence);
    append.launch({ ...one, stream: other }, value, 2);
    expect([fence.done, event.done, other.done]).toEqual([false, false, false]);
    first.release();
    await Promise.all([fence, synchronized, event.synchronize()]);
    expect((await value.download({ stream: other }))[0]).toBe(33);
    expect([fence.done, event.done, ctx.stream.done, second.holding]).toEqual([
      true,
      true,
      false,
      true,
    ]);
  });

  it('follows an event as it was recorded when the wait was asked for', async () => {
    const { ctx } = rig;
    const [event, other, value] = [ctx.createEvent(), ctx.createStream(), ctx.zeros(u32, 1)];
    const first = rig.hold(undefined, value);
    event.record();
    other.wait(event);
    rig.hold();
    event.record();
    const download = value.download({ stream: other });
    first.release(6);
    expect([...(await download), event.done]).toEqual([6, false]);
  });

  it('times the work between two events', async () => {
    const [start, end] = [rig.ctx.createEvent(), rig.ctx.createEvent()];
    await expect(end.millisecondsSince(start)).rejects.toMatchObject({ code: 'INVALID_STATE' });
    start.record();
    rig.ctx.alloc(u8, 1e6).fill(1);
    end.record();
    end.synchronizeSync();
    expect(await end.millisecondsSince(start)).toBeGreaterThan(0);
  });

  it('gives the event loop turns during a tight loop of short waits', async () => {
    using value = rig.ctx.zeros(u32, 1);
    let fired = false;
    setTimeout(() => (fired = true), 1);
    for (let i = 0; i < 1e5 && !fired; i++) {
      rig.append.launch(one, value, 0);
      await rig.ctx.stream.synchronize();
    }
    expect(fired).toBe(true);
  });

  it('works under fake timers', async () => {
    jest.useFakeTimers();
    try {
      const data = randomBytes(9e6);
      using array = await rig.ctx.upload(data);
      expect(data.equals(await array.download())).toBe(true);
    } finally {
      jest.useRealTimers();
    }
  });

  it('lets a script exit with resources undisposed, and works in workers', () => {
    const result = inProcess(`
      const job = async (w, ptx, digit) => {
        const ctx = w.openCuda().device(0).primaryContext();
        const array = await ctx.upload(new Uint32Array(1e6).fill(1));
        ctx.loadModule(ptx).kernel('append', [w.ptr(), w.u32]).launch({ grid: 1, block: 1 }, array, digit);
        return (await array.download())[0];
      };
      const { Worker } = require('node:worker_threads');
      const library = Object.values(require.cache).find((entry) => entry.exports === w).filename;
      const code = 'const { workerData: d, parentPort } = require("node:worker_threads");' +
        '(' + job + ')(require(d.library), d.ptx, d.digit).then((v) => parentPort.postMessage(v))';
      const inWorker = (digit) => new Promise((resolve, reject) =>
        new Worker(code, { eval: true, workerData: { library, ptx, digit } }).on('message', resolve).on('error', reject));
      return Promise.all([inWorker(1), inWorker(2), job(w, ptx, 3)]);`);
    expect(result).toEqual([32, 33, 34]);
  });
});

describe('streams', () => {
  it('take a priority within the context’s range', () => {
    const { highest, lowest } = rig.ctx.streamPriorities;
    expect(highest).toBeLessThan(lowest);
    expect(rig.ctx.createStream({ priority: highest }).priority).toBe(highest);
    expect(codeOf(() => rig.ctx.createStream({ priority: highest - 1 }))).toBe('INVALID_ARGUMENT');
  });

  it('are known to be idle only while no work can be under way', async () => {
    using stream = rig.ctx.createStream();
    const seen = [stream.knownIdle];
    const latch = rig.hold(stream);
    seen.push(stream.knownIdle);
    latch.release();
    await stream.synchronize();
    seen.push(stream.knownIdle);
    stream.capture(() => void seen.push(stream.knownIdle)).dispose();
    void stream.handle;
    expect([...seen, stream.knownIdle]).toEqual([true, false, true, false, false]);
  });

  it('can be wrapped, see their owner’s work, and outlive the wrapper', async () => {
    using owner = rig.ctx.createStream();
    const wrapped = rig.ctx.wrapStream(owner.handle);
    const latch = rig.hold(owner);
    expect(wrapped.done).toBe(false);
    latch.release();
    await wrapped.synchronize();
    expect(latch.holding).toBe(false);
    await wrapped[Symbol.asyncDispose]();
    await owner.synchronize();
    expect(codeOf(() => rig.ctx.wrapStream(0))).toBe('INVALID_ARGUMENT');
  });
});
