import '../testing/small-slots';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import {
  closeSync,
  constants as flags,
  mkdtempSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { bf16, f16, openCuda, u32, u8 } from '..';
import { HostThread } from '../native/host-thread';
import { hasGlibc } from '../native/libc';
import { simulatedDriver } from '../sim';
import { expectNothingAlive, rigOn, sameBytes, simulated, useRig } from '../testing/rig';
import { facilitiesOf } from './facilities';
import { ThreadPool } from './thread-pool';
import { tuning } from './tuning';

const rig = useRig();
const { shareBytes, slotBytes, smallSlotBytes, slots } = tuning;
afterEach(() => jest.restoreAllMocks());

describe('typed arrays', () => {
  it.each([1, smallSlotBytes + 1, slotBytes, slotBytes + 1, (slots + 3) * slotBytes - 5])(
    'round-trip %d bytes from an odd offset',
    async (bytes) => {
      const data = randomBytes(bytes + 3).subarray(3);
      using array = await rig.ctx.upload(data);
      const into = new Uint8Array(new SharedArrayBuffer(bytes + 2));
      await array.download({ into: into.subarray(1, -1) });
      expect([into[0], sameBytes(into.subarray(1, -1), data), into.at(-1)]).toEqual([0, true, 0]);
    },
  );

  it('go into pinned memory in their turn, with no staging', async () => {
    const { driver, cuda } = simulated();
    using ctx = cuda.device(0).primaryContext();
    const data = randomBytes(shareBytes + 5);
    const pinned = ctx.allocPinned(u8, data.length + 1);
    pinned.fill(1);
    const upload = pinned.slice(1).upload(data);
    ctx.synchronizeSync();
    expect([pinned.view[0], sameBytes(pinned.view.subarray(1), data)]).toEqual([1, true]);
    await upload;
    expect(driver.live().registeredBytes).toBe(0);
  });

  it('that view pinned memory are copied with no staging', async () => {
    const { driver, cuda } = simulated();
    using ctx = cuda.device(0).primaryContext();
    const pinned = ctx.allocPinned(u8, 1e6);
    const array = await ctx.upload(pinned.view.fill(3).subarray(5e5));
    await array.download({ into: pinned.view.fill(0).subarray(1, 5e5 + 1) });
    expect([...pinned.view.subarray(0, 2), driver.live().pinnedBytes]).toEqual([0, 3, 1e6]);
  });

  it.each([1, smallSlotBytes + 1])(
    'of %d bytes on any number of streams pin only the ring',
    async (bytes) => {
      const { driver, cuda } = simulated();
      const ctx = cuda.device(0).primaryContext();
      const roundTrip = async () => {
        const [data, stream] = [randomBytes(bytes), ctx.createStream()];
        const array = await ctx.upload(data, { stream });
        expect(sameBytes(await array.download({ stream }), data)).toBe(true);
      };
      await Promise.all(Array.from({ length: 200 }, roundTrip));
      const { pinnedBytes, registeredBytes } = driver.live();
      const ring = bytes === 1 ? tuning.smallSlots * smallSlotBytes : slots * slotBytes;
      expect(pinnedBytes + registeredBytes).toBeLessThanOrEqual(ring);
      await ctx[Symbol.asyncDispose]();
      expectNothingAlive(driver);
    },
  );

  it("on one stream pin only that stream's part of the ring", async () => {
    jest.replaceProperty(tuning, 'streamSlots', 3);
    const { driver, cuda } = simulated();
    await using ctx = cuda.device(0).primaryContext();
    await ctx.zeros(u8, 2 * slots * slotBytes).download();
    expect(driver.live().registeredBytes).toBeLessThanOrEqual(3 * slotBytes);
  });

  it('take a slot only when the threads have all of the last', async () => {
    jest.replaceProperty(tuning, 'streamSlots', slots);
    await using ctx = simulated().cuda.device(0).primaryContext();
    const data = randomBytes(slots * slotBytes);
    using array = ctx.alloc(u8, data.length);
    await ctx.synchronize();
    const run = jest.spyOn(ThreadPool.prototype, 'run');
    const upload = array.upload(data);
    const taken = run.mock.calls.length;
    await upload;
    expect(taken).toBe(Math.floor((2 * tuning.threads * shareBytes) / slotBytes) + 1);
    expect(sameBytes(await array.download(), data)).toBe(true);
  });

  it('get through while more streams than there are slots wait behind a kernel', async () => {
    await using ctx = simulated().cuda.device(0).primaryContext();
    const data = randomBytes(smallSlotBytes + 1);
    const streams = Array.from({ length: 2 * slots }, () => ctx.createStream());
    const all = () => Promise.all(streams.map((stream) => ctx.upload(data, { stream })));
    await all();
    const latch = rigOn(ctx).hold(streams[0]);
    streams.forEach((stream) => stream.wait(streams[0]));
    const stalled = all();
    expect(sameBytes(await (await ctx.upload(data)).download(), data)).toBe(true);
    expect(latch.holding).toBe(true);
    latch.release();
    await stalled;
  });

  it('get through while a large upload waits for its zeroing behind a kernel', async () => {
    const { ctx } = rig;
    const [first, second] = [ctx.createStream(), ctx.createStream()];
    const data = Buffer.alloc((slots + 1) * slotBytes, 1);
    await ctx.upload(data);
    const latch = rig.hold();
    const stalled = ctx.zeros(u8, data.length).upload(data, { stream: first });
    await ctx.upload(data, { stream: second });
    expect(latch.holding).toBe(true);
    latch.release();
    await stalled;
  });

  it.each([
    [1, 'fulfilled'],
    [2, 'rejected'],
  ])('race on the simulator only if they differ: 1 and %d', async (second, status) => {
    using ctx = simulated().cuda.device(0).primaryContext();
    // Threads would decide by their timing whether the two overlap.
    const array = ctx.alloc(u8, tuning.inlineCopyBytes);
    const upload = (value) =>
      array.upload(Buffer.alloc(array.length, value), { stream: ctx.createStream() });
    const [outcome] = await Promise.allSettled([Promise.all([upload(1), upload(second)])]);
    expect(outcome.status).toBe(status);
  });

  it('go on unpinned where pinning fails, and never block behind a kernel', async () => {
    const driver = simulatedDriver();
    const cuda = openCuda({ driver: { ...driver, cuMemHostRegister: () => 2 } });
    await using ctx = cuda.device(0).primaryContext();
    const data = randomBytes(2 * slotBytes + 1);
    const array = await ctx.upload(data);
    const latch = rigOn(ctx).hold();
    const download = array.download();
    await new Promise((resolve) => setImmediate(resolve));
    expect(latch.holding).toBe(true);
    latch.release();
    expect([sameBytes(await download, data), driver.live().registeredBytes]).toEqual([true, 0]);
  });

  it('that are registered in part are copied, blocking too', async () => {
    const data = new Uint8Array(randomBytes(3 * 4096));
    const expected = data.slice();
    rig.ctx.register(data.subarray(0, 4096));
    const array = rig.ctx.alloc(u8, data.length);
    array.uploadSync(data);
    expect(array.downloadSync({ into: data.fill(0) })).toEqual(expected);
    const queued = array.download({ into: data.fill(0) });
    rig.ctx.synchronizeSync();
    expect(await queued).toEqual(expected);
  });

  it('may be clamped, and of float16 where Node has that', async () => {
    const pixels = await rig.ctx.upload(Uint8ClampedArray.of(1, 300));
    expect([pixels.type, ...(await pixels.download({ into: new Uint8ClampedArray(2) }))]).toEqual([
      u8,
      1,
      255,
    ]);
    const halves = Uint16Array.of(f16.encode(1.5));
    const array =
      'Float16Array' in globalThis
        ? new globalThis.Float16Array(halves.buffer)
        : Object.defineProperty(halves, Symbol.toStringTag, { value: 'Float16Array' });
    const uploaded = await rig.ctx.upload(array);
    expect([uploaded.type, f16.decode((await uploaded.download())[0])]).toEqual([f16, 1.5]);
    await expect(uploaded.as(bf16).upload(array)).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
    });
  });

  it('that view managed memory are refused, not copied as empty, without concurrent access', async () => {
    await using ctx = simulated({ concurrentManagedAccess: false }).cuda.device(0).primaryContext();
    const [managed, array] = [ctx.allocManaged(u8, 4), ctx.alloc(u8, 4)];
    const refusal = { code: 'INVALID_STATE' };
    await expect(array.download({ into: managed.view })).rejects.toMatchObject(refusal);
    const { view } = managed;
    array.fill(1);
    await expect(ctx.upload(view)).rejects.toMatchObject(refusal);
  });

  it('stop at once when aborted behind a running kernel, and the stream goes on', async () => {
    const array = rig.ctx.zeros(u8, 30e6);
    const latch = rig.hold();
    const abort = new AbortController();
    const { signal } = abort;
    const transfers = [array.upload(new Uint8Array(30e6), { signal }), array.download({ signal })];
    array.fill(2);
    abort.abort('enough');
    const aborted = { status: 'rejected', reason: { code: 'ABORTED', cause: 'enough' } };
    expect(await Promise.allSettled(transfers)).toMatchObject([aborted, aborted]);
    await expect(array.download({ signal })).rejects.toMatchObject({ code: 'ABORTED' });
    expect(latch.holding).toBe(true);
    latch.release();
    expect(sameBytes(await array.download(), Buffer.alloc(30e6, 2))).toBe(true);
  });

  it('fail cleanly when the source is detached before its turn', async () => {
    const array = rig.ctx.alloc(u8, 9e6);
    const first = array.upload(new Uint8Array(9e6));
    const source = Buffer.alloc(9e6);
    const second = array.upload(source);
    structuredClone(source, { transfer: [source.buffer] });
    await expect(second).rejects.toThrow(/detached/);
    await first;
  });
});

describe.each(['direct', 'staged'])('a %s peer copy', (route) => {
  it.each([false, true])('keeps its place on both streams (blocking: %s)', async (blocking) => {
    await using other = rig.ctx.device.createContext();
    const data = new Uint32Array(randomBytes(24e6).buffer);
    const [source, target] = [await rig.ctx.upload(data), other.alloc(u32, data.length)];
    const latch = rig.hold(undefined, source);
    const copy = target.copyFromPeer(source, { route });
    source.fill(0);
    latch.release((data[0] = 42));
    expect(sameBytes(blocking ? target.downloadSync() : await target.download(), data)).toBe(true);
    await copy;
  });
});

describe.each([
  ['device', 'threads'],
  ['pinned', 'threads'],
  ['device', 'one thread'],
  ['device', 'no thread'],
])('files, into %s memory with %s', (kind, threads) => {
  const alloc = (bytes) =>
    kind === 'pinned' ? rig.ctx.allocPinned(u8, bytes) : rig.ctx.alloc(u8, bytes);
  const content = randomBytes(3 * slotBytes);
  let folder, fd;
  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), 'warpline-'));
    writeFileSync(join(folder, 'data'), content);
    fd = openSync(join(folder, 'data'), 'r');
  });
  afterAll(() => {
    closeSync(fd);
    rmSync(folder, { recursive: true });
  });
  beforeEach(() => {
    if (threads === 'threads') return;
    const { runtime } = rig.ctx.state;
    facilitiesOf(runtime).fileThreads = new ThreadPool(runtime.poller);
    const { start } = HostThread;
    const spy = jest.spyOn(HostThread, 'start').mockReturnValue(undefined);
    if (threads === 'one thread') spy.mockImplementationOnce(start);
  });

  it('put any ranges in place and touch nothing else', async () => {
    const size = fc.oneof(fc.nat(300), fc.nat(2 * shareBytes), fc.nat(slotBytes + shareBytes));
    const range = fc.record({
      bytes: size,
      skip: fc.integer({ min: -300, max: 6000 }),
      pad: fc.nat(1),
    });
    const device = alloc(content.length + 1e4);
    const property = fc.asyncProperty(
      fc.array(range, { maxLength: 8 }),
      fc.boolean(),
      async (shapes, blocking) => {
        const expected = Buffer.alloc(device.bytes);
        const ranges = [];
        let [fileOffset, at] = [3000, 0];
        for (const { bytes, skip, pad } of shapes) {
          fileOffset += skip;
          if (fileOffset + bytes > content.length) break;
          at += pad;
          content.copy(expected, at, fileOffset, fileOffset + bytes);
          ranges.push({ fd, fileOffset, into: device.slice(at, (at += bytes)) });
          fileOffset += bytes;
        }
        device.fill(0);
        const read = rig.ctx.readFile(ranges);
        expect(
          sameBytes(blocking ? device.downloadSync() : await device.download(), expected),
        ).toBe(true);
        await read;
      },
    );
    await fc.assert(property, { seed: 2, numRuns: 15 });
  });

  if (kind === 'device' && threads !== 'no thread' && hasGlibc())
    it('give every thread a small read, and another to do next', async () => {
      const into = alloc(content.length);
      await rig.ctx.synchronize();
      const spy = jest.spyOn(HostThread.prototype, 'read');
      const read = rig.ctx.readFile([{ fd, fileOffset: 0, into }]);
      const sizes = spy.mock.calls.map(([, , bytes]) => bytes);
      await read;
      const count = threads === 'threads' ? tuning.threads : 1;
      expect(sizes).toEqual(Array(2 * count).fill(tuning.stagedReadBytes));
      expect(spy).toHaveBeenCalledTimes(content.length / tuning.stagedReadBytes);
      expect(sameBytes(await into.download(), content)).toBe(true);
    });

  it('put more small ranges in place than a slot or a thread takes at once', async () => {
    const [count, bytes, stride] = [300, slotBytes >> 8, Math.floor(slotBytes / 101)];
    const device = alloc(count * bytes);
    const offsets = Array.from({ length: count }, (_, i) => i * stride);
    const into = (i) => device.slice(i * bytes, (i + 1) * bytes);
    await rig.ctx.readFile(offsets.map((fileOffset, i) => ({ fd, fileOffset, into: into(i) })));
    const expected = Buffer.concat(offsets.map((at) => content.subarray(at, at + bytes)));
    expect(sameBytes(await device.download(), expected)).toBe(true);
  });

  it('are read at any offset through a descriptor that was opened with O_DIRECT', async () => {
    const direct = openSync(process.execPath, flags.O_RDONLY | flags.O_DIRECT);
    const into = alloc(3);
    await rig.ctx.readFile([{ fd: direct, fileOffset: 1, into }]);
    closeSync(direct);
    expect(Buffer.from(await into.download()).toString()).toBe('ELF');
  });

  it('are refused when they are pipes, and lose no bytes', async () => {
    execFileSync('mkfifo', [join(folder, 'pipe')]);
    const pipe = openSync(join(folder, 'pipe'), 'r+');
    writeFileSync(pipe, 'abc');
    const read = rig.ctx.readFile([{ fd: pipe, fileOffset: 0, into: alloc(3) }]);
    await expect(read).rejects.toMatchObject({ code: 'READ_FAILED', fd: pipe });
    expect(readSync(pipe, Buffer.alloc(4))).toBe(3);
    closeSync(pipe);
  });

  it('count merged gaps as read, and report progress without them', async () => {
    const device = alloc(2000);
    const ranges = Array.from({ length: 50 }, (_, i) => ({
      fd,
      fileOffset: i * 30,
      into: device.slice(i * 10, i * 10 + 10),
    }));
    const progress = [];
    const merged = await rig.ctx.readFile(ranges, { onProgress: (bytes) => progress.push(bytes) });
    expect([merged.bytesRead, progress.at(-1)]).toEqual([
      kind === 'pinned' ? 500 : 49 * 30 + 10,
      500,
    ]);
    expect(await rig.ctx.readFile(ranges, { mergeGap: 19 })).toEqual({ bytesRead: 500 });
  });

  it('wait for the work before them, and stop when aborted', async () => {
    const into = alloc(content.length);
    const latch = rig.hold();
    into.fill(1);
    const abort = new AbortController();
    const stopped = rig.ctx.readFile([{ fd, fileOffset: 1, into: into.slice(1) }], {
      signal: abort.signal,
    });
    const read = rig.ctx.readFile([{ fd, fileOffset: 0, into }]);
    abort.abort();
    await expect(stopped).rejects.toMatchObject({ code: 'ABORTED' });
    latch.release();
    await read;
    expect(sameBytes(await into.download(), content)).toBe(true);
  });

  it('fail by name, and leave no descriptor open', async () => {
    const into = alloc(content.length - 1e6);
    await rig.ctx.readFile([{ fd, fileOffset: 0, into }]);
    const directory = openSync(folder, 'r');
    const descriptors = readdirSync('/dev/fd').length;
    const read = (range, options) =>
      rig.ctx.readFile([{ fd, fileOffset: 0, into, ...range }], options);
    await expect(read({ fileOffset: 1e6 + 1 })).rejects.toMatchObject({
      code: 'SHORT_READ',
      fd,
      fileOffset: content.length,
    });
    await expect(read({ fd: directory })).rejects.toThrow(/EISDIR/);
    await expect(rig.ctx.readFile([null])).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    await expect(read({ fd: 99_999 })).rejects.toThrow(/EBADF/);
    await expect(read({}, { onProgress: () => JSON.parse('{') })).rejects.toThrow(/JSON/);
    expect(readdirSync('/dev/fd').length).toBe(descriptors);
    closeSync(directory);
  });
});

(hasGlibc() ? it : it.skip)('tops up a thread that has one large share (needs glibc)', async () => {
  const pool = new ThreadPool(rig.ctx.state.runtime.poller);
  const share = (bytes) => ({ bytes, start: (thread) => thread.advise(0, 0, 0) });
  const small = Array.from({ length: 2 * tuning.threads }, () => share(tuning.laneBytes / 2));
  let waiting;
  const error = await new Promise((done) => {
    ({ waiting } = pool.run([share(4 * tuning.laneBytes), ...small], done));
  });
  expect([waiting, error]).toEqual([1, undefined]);
});

it('pins memory in the background, which kernels and the host share, and frees it', async () => {
  const { driver, cuda } = simulated();
  const ctx = cuda.device(0).primaryContext();
  const pinned = await ctx.allocPinnedAsync(u32, 1e6 + 1);
  pinned.fill(7);
  await ctx.synchronize();
  expect([pinned.kind, pinned.view[0], pinned.view.at(-1)]).toEqual(['pinned', 7, 7]);
  await expect(ctx.allocPinnedAsync(u8, 2 ** 45)).rejects.toMatchObject({ name: 'LimitError' });
  const late = expect(ctx.allocPinnedAsync(u8, 1e6)).rejects.toMatchObject({ code: 'DISPOSED' });
  await Promise.all([ctx[Symbol.asyncDispose](), late]);
  expectNothingAlive(driver);
});
