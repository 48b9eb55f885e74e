import '../testing/small-slots';
import { openSync } from 'node:fs';
import { f32, ptr, u32, u8, WarplineError } from '..';
import { getBlas } from '../blas';
import { basicsModule, variablesModule } from '../testing/kernels/generated';
import { expectNothingAlive, inProcess, one, rigOn, simulated } from '../testing/rig';
import { tuning } from '../transfer/tuning';

const { ptx } = basicsModule;
const TWO_SLOTS = tuning.slotBytes + 1e5;
const fd = openSync(process.execPath, 'r');

// Each runs with a fresh context, and gives what it made.
const creations = {
  'a primary context': (ctx) => ctx.device.primaryContext(),
  'an own context': (ctx) => ctx.device.createContext(),
  partitions: (ctx) => ctx.device.partition([8, 16]),
  'an array': (ctx) => ctx.alloc(f32, 8),
  zeros: (ctx) => ctx.zeros(f32, 8),
  'stream-ordered zeros': (ctx) => ctx.zeros(f32, 8, { stream: ctx.stream }),
  'a small upload': (ctx) => ctx.upload(new Uint8Array(8)),
  'a large upload': (ctx) => ctx.upload(new Uint8Array(TWO_SLOTS)),
  'pinned memory': (ctx) => ctx.allocPinned(f32, 8),
  'registered memory': (ctx) => ctx.register(new Uint8Array(4096)),
  'managed memory': (ctx) => ctx.allocManaged(f32, 8),
  'a stream': (ctx) => ctx.createStream({ priority: -1 }),
  'an event': (ctx) => ctx.createEvent(),
  'a module': (ctx) => ctx.loadModule(ptx, { entries: ['saxpy'] }),
  'a library': (_, cuda) => cuda.loadLibrary(variablesModule.ptx),
};

// These leave what they make to the context.
const operations = {
  'a kernel and scratch': (ctx) => {
    const module = ctx.loadModule(ptx);
    module.kernel('append', [ptr(), u32]).launch(one, module.allocScratch(4), 1);
  },
  'a library’s module': (ctx, cuda) => {
    using library = cuda.loadLibrary(variablesModule.ptx);
    library.module(ctx).managed('shared', u32);
  },
  'a graph': (ctx) => {
    const array = ctx.alloc(u8, 8);
    const graph = ctx.stream.capture(() => array.fill(1));
    graph.replay();
    graph.update(() => [array.fill(1), array.fill(2)]);
  },
  'a cuBLAS handle': (ctx) => getBlas(ctx),
  'a download': (ctx) => ctx.alloc(u8, TWO_SLOTS).download(),
  'a file read': (ctx) => ctx.readFile([{ fd, fileOffset: 0, into: ctx.alloc(u8, TWO_SLOTS) }]),
  'a staged peer copy': async (ctx, cuda) => {
    await using other = cuda.device(1).primaryContext();
    await other.alloc(u8, TWO_SLOTS).copyFromPeer(ctx.alloc(u8, TWO_SLOTS), { route: 'staged' });
  },
};

describe('when each driver call fails in turn', () => {
  it.each(Object.entries({ ...creations, ...operations }))(
    '%s leaks nothing',
    async (name, make) => {
      let refusals = 0;
      for (let n = 1; ; n++) {
        const { driver, cuda } = simulated({ devices: 2 });
        const ctx = cuda.device(0).primaryContext();
        const before = driver.live();
        const injection = driver.failCall(n);
        let error;
        try {
          const made = await make(ctx, cuda);
          injection.cancel();
          if (name in creations) for (const resource of [made].flat()) resource.dispose();
        } catch (thrown) {
          error = thrown;
          refusals++;
        }
        injection.cancel();
        await ctx.synchronize().catch(() => undefined);
        const kept = driver.live();
        await ctx[Symbol.asyncDispose]();
        if (!injection.failed) break;
        if (error) expect(error).toBeInstanceOf(WarplineError);
        // The context keeps its spare events, staging buffers and pool until it is disposed.
        const { events, allocations, pinnedBytes, registeredBytes, pools, deviceBytes } = kept;
        const cached = /upload|zeros|an array/.test(name) && {
          streams: before.streams + pools,
          events,
          allocations,
          pinnedBytes,
          registeredBytes,
          pools,
        };
        const pooled = pools > 0 && { deviceBytes };
        if (name in creations)
          expect([n, injection.failed, kept]).toEqual([
            n,
            injection.failed,
            { ...before, ...cached, ...pooled },
          ]);
        expectNothingAlive(driver);
      }
      expect(refusals).toBeGreaterThan(0);
    },
  );
});

it('after a sticky fault, rejects pending waits, reports that fault later, and disposes quietly', () => {
  const result = inProcess(`
    const device = w.openCuda().device(0);
    const [ctx, sibling] = [device.primaryContext(), device.primaryContext()];
    const append = ctx.loadModule(ptx).kernel('append', [w.ptr(), w.u32]);
    const array = ctx.zeros(w.u32, 3e6);
    ctx.alloc(w.u8, 64, { stream: ctx.stream });
    append.launch(one, null, 1);
    const pending = [array.download(), array.upload(new Uint32Array(3e6)), ctx.synchronize()];
    const errors = (await Promise.allSettled(pending)).map((outcome) => outcome.reason);
    for (const call of [() => append.launch(one, array, 1), () => sibling.alloc(w.u8, 1), () => device.createContext()]) {
      try { call(); errors.push(undefined); } catch (error) { errors.push(error); }
    }
    await ctx[Symbol.asyncDispose]();
    sibling.dispose();
    return { same: errors.map((error) => error === errors[0]), error: { ...errors[0], report: undefined } };`);
  expect(result.same).toEqual(Array(6).fill(true));
  expect(result.error).toMatchObject({
    code: 'DEVICE_FAULT',
    fatal: true,
    resultName: 'CUDA_ERROR_ILLEGAL_ADDRESS',
  });
});

it.each(['cuStreamQuery', 'cuEventQuery'])(
  'does not take a failed %s for the end of the work',
  async (call) => {
    const { driver, cuda } = simulated();
    using ctx = cuda.device(0).primaryContext();
    // Zeroing leaves an event pending. Without one, the stream itself is queried.
    const value = call === 'cuStreamQuery' ? ctx.alloc(u32, 1) : ctx.zeros(u32, 1);
    const latch = rigOn(ctx).hold(undefined, value);
    driver.failNext(call, 'CUDA_ERROR_UNKNOWN');
    const wait = ctx.stream.synchronize();
    expect(value.inUse).toBe(true);
    latch.release();
    await expect(wait).rejects.toMatchObject({ call, fatal: false });
    expect(latch.holding).toBe(false);
  },
);
