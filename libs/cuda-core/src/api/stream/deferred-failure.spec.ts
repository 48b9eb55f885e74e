import { closeSync, openSync } from 'node:fs';
import { u32 } from '../..';
import { one, rigOn, simulated } from '../../testing/rig';

/** A launch that fails after its caller has returned, on a stream that nobody waits for. */
function failLater() {
  const { driver, cuda } = simulated();
  const ctx = cuda.device(0).primaryContext();
  const { append } = rigOn(ctx);
  const stream = ctx.createStream();
  const array = ctx.alloc(u32, 2e6);
  const upload = array.upload(new Uint32Array(array.length), { stream });
  append.launch({ ...one, stream }, array, 1);
  driver.failNext('cuLaunchKernel', 'CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES');
  return { ctx, stream, array, upload, append };
}

const launchFailure = { call: 'cuLaunchKernelEx' };

const waits = {
  'a download that names no stream': ({ array }) => array.download(),
  'a blocking download': ({ array }) => array.downloadSync(),
  'a wait for the context': ({ ctx }) => ctx.synchronize(),
  'a blocking wait for the context': ({ ctx }) => ctx.synchronizeSync(),
  'a stream that waits for it': ({ ctx, stream }) => {
    ctx.stream.wait(stream);
    return ctx.stream.synchronize();
  },
  'a blocking wait for an event': ({ ctx, stream }) => {
    const event = ctx.createEvent();
    event.record({ stream });
    event.synchronizeSync();
  },
  'the wait after an aborted download': async ({ ctx, array, stream }) => {
    const abort = new AbortController();
    const download = ctx.alloc(u32, 1).download({ stream, signal: abort.signal });
    abort.abort();
    await expect(download).rejects.toMatchObject({ code: 'ABORTED' });
    while (array.inUse) await new Promise((resolve) => setImmediate(resolve));
    return stream.synchronize();
  },
  'a wait after a change of limit': async ({ ctx, stream }) => {
    await ctx.setLimit('stackBytes', 2048).catch(() => undefined);
    return stream.synchronize();
  },
};

describe.each(['is still queued', 'has ended'])('a failure in work that %s', (state) => {
  it.each(Object.entries(waits))(
    'is reported to %s, and to every read of its result',
    async (_, wait) => {
      const scene = failLater();
      await using ctx = scene.ctx;
      if (state === 'has ended') {
        await scene.upload;
        while (scene.array.inUse) await new Promise((resolve) => setImmediate(resolve));
      }
      await expect(async () => wait(scene)).rejects.toMatchObject({ call: 'cuLaunchKernelEx' });
      await scene.upload;
      await ctx.synchronize().catch(() => undefined);
      await ctx.synchronize();
      for (const stream of [undefined, scene.stream, ctx.createStream()]) {
        await expect(scene.array.download({ stream })).rejects.toMatchObject(launchFailure);
      }
      scene.array.fill(3);
      expect((await scene.array.download())[0]).toBe(3);
    },
  );
});

it('tells every wait for the failed work, and no wait for later work', async () => {
  const { stream, upload, ...scene } = failLater();
  await using ctx = scene.ctx;
  const failed = { status: 'rejected', reason: { call: 'cuLaunchKernelEx' } };
  const fence = stream.fence();
  const pending = [stream.synchronize(), fence, stream.synchronize()];
  expect(await Promise.allSettled(pending)).toMatchObject([failed, failed, failed]);
  expect(await Promise.allSettled([fence])).toMatchObject([failed]);
  await Promise.all([upload, stream.synchronize(), ctx.synchronize()]);
});

it('gives each wait the failure of the work since the wait before it', async () => {
  const { driver, cuda } = simulated();
  await using ctx = cuda.device(0).primaryContext();
  const stream = ctx.createStream();
  const array = ctx.alloc(u32, 2e6);
  const upload = array.upload(new Uint32Array(array.length), { stream });
  const fences = ['CUDA_ERROR_INVALID_VALUE', 'CUDA_ERROR_NOT_PERMITTED'].map((result) => {
    array.slice(0, 1).copyFrom(array.slice(1, 2), { stream });
    driver.failNext('cuMemcpyAsync', result);
    return stream.fence();
  });
  await upload;
  while (array.inUse) await new Promise((resolve) => setImmediate(resolve));
  await expect(fences[0]).rejects.toMatchObject({ resultName: 'CUDA_ERROR_INVALID_VALUE' });
  await expect(fences[1]).rejects.toMatchObject({ resultName: 'CUDA_ERROR_NOT_PERMITTED' });
  await stream.synchronize();
});

it('tells a stream that waited for the work, though another wait heard first', async () => {
  const { stream, upload, ...scene } = failLater();
  await using ctx = scene.ctx;
  const fence = stream.fence();
  await expect(fence).rejects.toMatchObject(launchFailure);
  ctx.stream.wait(fence);
  await expect(ctx.stream.synchronize()).rejects.toMatchObject(launchFailure);
  await upload;
});

it('spoils what is computed behind it, but not what is only copied from, nor a second try', async () => {
  const { stream, array, upload, append, ...scene } = failLater();
  await using ctx = scene.ctx;
  const [input, output, copy] = [1, 2, 3].map(() => ctx.alloc(u32, 1));
  input.fill(5);
  stream.wait(ctx.stream);
  output.copyFrom(array.slice(0, 1), { stream });
  copy.copyFrom(input, { stream });
  await expect(stream.synchronize()).rejects.toMatchObject(launchFailure);
  await expect(output.download()).rejects.toMatchObject(launchFailure);
  expect([...(await input.download())]).toEqual([5]);
  append.launch({ ...one, stream }, array, 4);
  expect((await array.download())[0]).toBe(4);
  await upload;
});

it('fails kernels and copies on any stream that read memory whose zeroing failed', async () => {
  const { driver, cuda } = simulated({ checks: [] });
  await using ctx = cuda.device(0).primaryContext();
  const { append } = rigOn(ctx);
  const upload = ctx.upload(new Uint32Array(2e6));
  driver.failNext('cuMemsetD32Async', 'CUDA_ERROR_OUT_OF_MEMORY');
  const failure = { call: 'cuMemsetD32Async' };
  const zeros = ctx.zeros(u32, 2);
  await expect(ctx.synchronize()).rejects.toMatchObject(failure);
  const [stream, pinned] = [ctx.createStream(), ctx.allocPinned(u32, 2)];
  pinned.copyFrom(zeros, { stream });
  await expect(stream.synchronize()).rejects.toMatchObject(failure);
  append.launch({ ...one, stream }, zeros, 1);
  await expect(stream.synchronize()).rejects.toMatchObject(failure);
  zeros.slice(0, 1).fill(8);
  expect([...(await zeros.slice(0, 1).download())]).toEqual([8]);
  expect(() => zeros.downloadSync()).toThrow('cuMemsetD32Async');
  (await upload).dispose();
});

describe.each(['an upload', 'a file read'])('%s that fails', (kind) => {
  it('fails what was queued to read its bytes, on any stream, and nothing else', async () => {
    const { driver, cuda } = simulated({ checks: [] });
    await using ctx = cuda.device(0).primaryContext();
    const { append } = rigOn(ctx);
    const [stream, side, third] = [1, 2, 3].map(() => ctx.createStream());
    const whole = ctx.zeros(u32, 100_001);
    const [into, part] = [whole.slice(1), whole.borrow(1, 2)];
    const [unrelated, copy, computed] = [1, 2, 3].map(() => ctx.alloc(u32, 1));
    await ctx.synchronize();
    const fd = openSync(process.execPath, 'r');
    const transfer =
      kind === 'an upload'
        ? into.upload(new Uint32Array(into.length), { stream })
        : ctx.readFile([{ fd, fileOffset: 0, into }], { stream });
    driver.failNext('cuMemcpyHtoDAsync', 'CUDA_ERROR_INVALID_VALUE');
    for (const other of [side, third]) other.wait(stream);
    unrelated.copyFrom(whole.slice(0, 1), { stream });
    copy.copyFrom(into.slice(0, 1), { stream: side });
    append.launch({ ...one, stream: third }, part, 1);
    computed.fill(1, { stream: third });
    const reads = [into, copy, computed, unrelated].map((memory) => memory.download());
    const failed = { status: 'rejected', reason: { call: 'cuMemcpyHtoDAsync' } };
    expect(await Promise.allSettled([transfer, ...reads])).toMatchObject([
      ...Array(4).fill(failed),
      { value: Uint32Array.of(0) },
    ]);
    closeSync(fd);
  });
});

it("keeps one request's failure from another's download, and forgets it once heard", async () => {
  await using ctx = simulated().cuda.device(0).primaryContext();
  const request = async (work: () => Promise<void>) => {
    using stream = ctx.createStream();
    using value = ctx.zeros(u32, 1, { stream });
    stream.submit([value], work);
    return (await value.download())[0];
  };
  const reason = new Error('on purpose');
  const requests = [request(() => Promise.reject(reason)), request(() => Promise.resolve())];
  expect(await Promise.allSettled(requests)).toMatchObject([{ reason }, { value: 0 }]);
  await ctx.synchronize();
  expect(ctx.state.failed.size).toBe(0);
});

it('takes no refused or empty operation for a second try', async () => {
  const { array, upload, append, ...scene } = failLater();
  await using ctx = scene.ctx;
  await expect(ctx.synchronize()).rejects.toMatchObject(launchFailure);
  const gone = ctx.alloc(u32, array.length);
  gone.dispose();
  expect(() => array.copyFrom(gone)).toThrow('disposed');
  expect(() => array.copyFrom(array)).toThrow('overlap');
  expect(() => append.launch(one, array, -1)).toThrow('Argument 2');
  expect(() => ctx.stream.submit([array, gone], () => undefined)).toThrow('disposed');
  append.launch({ grid: 0, block: 1 }, array, 1);
  await expect(array.download()).rejects.toMatchObject(launchFailure);
  await upload;
});
