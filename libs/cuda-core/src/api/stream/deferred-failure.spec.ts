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
  return { ctx, stream, array, upload };
}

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
  'the wait after an aborted download': async ({ array, stream }) => {
    const abort = new AbortController();
    const download = array.download({ stream, signal: abort.signal });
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
  it.each(Object.entries(waits))('is reported once, to %s', async (_, wait) => {
    const scene = failLater();
    await using ctx = scene.ctx;
    if (state === 'has ended') {
      await scene.upload;
      while (scene.array.inUse) await new Promise((resolve) => setImmediate(resolve));
    }
    await expect(async () => wait(scene)).rejects.toMatchObject({ call: 'cuLaunchKernelEx' });
    await scene.upload;
    await ctx.synchronize();
    await scene.array.download();
  });
});

it('tells all the waits that are pending for the failed work, and no later one', async () => {
  const { stream, upload, ...scene } = failLater();
  await using ctx = scene.ctx;
  const failed = { status: 'rejected', reason: { call: 'cuLaunchKernelEx' } };
  const fence = stream.fence();
  const pending = [stream.synchronize(), fence, stream.synchronize()];
  expect(await Promise.allSettled(pending)).toMatchObject([failed, failed, failed]);
  await Promise.all([upload, fence, ctx.synchronize()]);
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
