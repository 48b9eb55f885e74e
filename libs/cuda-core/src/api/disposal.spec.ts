import { f32, ptr, u32, u64, u8 } from '..';
import { variablesModule } from '../testing/kernels/generated';
import {
  codeOf,
  expectNothingAlive,
  inProcess,
  one,
  rigOn,
  simulated,
  useRig,
} from '../testing/rig';

const rig = useRig();

describe('use after disposal', () => {
  it('throws for every use of an array and its slices', async () => {
    const array = rig.ctx.zeros(u32, 4);
    const slice = array.slice(1);
    rig.append.launch(one, array, 1);
    array.dispose();
    array.dispose();
    await array[Symbol.asyncDispose]();
    using other = rig.ctx.alloc(u32, 4);
    const uses = [
      () => array.address,
      () => slice.slice(1),
      () => slice.as(u8),
      () => array.borrow(),
      () => slice.fill(1),
      () => other.copyFrom(array),
      () => array.downloadSync(),
      () => rig.append.launch(one, array, 1),
      () => rig.append.launch({ ...one, uses: [slice] }, other, 1),
    ];
    expect(uses.map(codeOf)).toEqual(uses.map(() => 'DISPOSED'));
    await expect(slice.download()).rejects.toMatchObject({ code: 'DISPOSED' });
  });

  it('throws for all that a disposed context owned', () => {
    const { ctx, module, append } = rig;
    const [stream, event, array] = [ctx.createStream(), ctx.createEvent(), ctx.alloc(u32, 1)];
    const graph = stream.capture(() => array.fill(1, { stream }));
    ctx.dispose();
    const uses = [
      () => ctx.alloc(u8, 1),
      () => ctx.createStream(),
      () => ctx.memoryInfo(),
      () => ctx.stream.fence(),
      () => stream.synchronizeSync(),
      () => event.record(),
      () => graph.replay(),
      () => module.kernel('shape', [ptr(u32)]),
      () => append.launch(one, array, 1),
      () => append.attributes,
    ];
    expect(uses.map(codeOf)).toEqual(uses.map(() => 'DISPOSED'));
  });

  it('detaches every view of freed host memory', () => {
    const { ctx } = rig;
    const module = ctx.loadModule(variablesModule.ptx);
    const [pinned, managed] = [ctx.allocPinned(f32, 8), ctx.allocManaged(f32, 8)];
    const views = [
      pinned.view,
      pinned.as(u8).slice(3).view,
      managed.view.subarray(2),
      module.managed('shared', u32).view,
    ];
    expect(views.map((view) => view.length)).toEqual([8, 29, 6, 1]);
    for (const owner of [pinned, managed, module]) owner.dispose();
    expect(views.map((view) => view.length)).toEqual([0, 0, 0, 0]);
    expect(codeOf(() => pinned.view)).toBe('DISPOSED');
  });
});

describe('queued work', () => {
  it('keeps alive what it uses, directly or not', async () => {
    const { ctx, module } = rig;
    const indirect = module.kernel('indirect', [ptr(u64), u32]);
    const [result, target] = [ctx.zeros(u32, 1), ctx.zeros(u32, 1)];
    const table = await ctx.upload(BigUint64Array.of(target.address));
    const stream = ctx.createStream();
    const latch = rig.hold(stream);
    indirect.launch({ ...one, stream, uses: [target] }, table, 77);
    expect([target.inUse, result.inUse]).toEqual([true, false]);
    result.copyFrom(target, { stream });
    for (const resource of [table, target, module, stream]) resource.dispose();
    latch.release();
    expect([...(await result.download())]).toEqual([77]);
  });

  it('still finishes a download when the context is disposed under it', async () => {
    const array = rig.ctx.alloc(u8, 20e6);
    array.fill(5);
    const download = array.download();
    rig.ctx.dispose();
    expect(Buffer.alloc(20e6, 5).equals(await download)).toBe(true);
  });

  it('does not deadlock when anything is disposed behind a resident kernel', async () => {
    const { ctx, cuda } = rig;
    const library = cuda.loadLibrary(variablesModule.ptx);
    const [stream, own] = [ctx.createStream(), ctx.device.createContext()];
    const green = ctx.device.greenContext({ sms: 8 });
    const array = ctx.zeros(u32, 1 << 20);
    const resources = [
      ...[array, ctx.alloc(u8, 64, { stream }), ctx.allocPinned(u8, 64), ctx.allocManaged(u8, 64)],
      ...[
        ctx.register(new Uint8Array(8192)),
        ctx.loadModule(variablesModule.ptx),
        library.module(ctx),
      ],
      ...[library, stream.capture(() => array.fill(1, { stream })), ctx.createEvent(), stream],
      ...[own, green, ctx.device.primaryContext()],
    ];
    await ctx.synchronize();
    const latch = rig.hold();
    const freed = Promise.all(resources.map((resource) => resource[Symbol.asyncDispose]()));
    const limit = ctx.setLimit('printfBytes', ctx.getLimit('printfBytes')).catch(() => undefined);
    for (let i = 0; i < 20; i++) await new Promise((resolve) => setImmediate(resolve));
    expect(latch.holding).toBe(true);
    latch.release();
    await Promise.all([freed, limit]);
  });

  it('reuses disposed memory that a busy device keeps from being freed', () => {
    rig.hold();
    const addresses = Array.from({ length: 50 }, () => {
      using array = rig.ctx.alloc(u8, 1 << 20);
      return array.address;
    });
    expect(new Set(addresses).size).toBe(1);
  });
});

describe('borrowed parts', () => {
  it('end on their own, once their own work has', async () => {
    using arena = rig.ctx.zeros(u32, 2);
    await rig.ctx.synchronize();
    const [first, second] = [arena.borrow(0, 1), arena.borrow(1, 2)];
    const latch = rig.hold(undefined, first);
    const view = first.slice();
    const ended = first[Symbol.asyncDispose]();
    expect([first.inUse, second.inUse, view.disposed, arena.disposed]).toEqual([
      true,
      false,
      true,
      false,
    ]);
    await second[Symbol.asyncDispose]();
    latch.release(4);
    await ended;
    expect([first.inUse, ...(await arena.download())]).toEqual([false, 4, 0]);
  });

  it('end with the array', () => {
    const arena = rig.ctx.alloc(u32, 2);
    const part = arena.borrow();
    arena.dispose();
    expect(codeOf(() => part.fill(0))).toBe('DISPOSED');
  });
});

describe('garbage collection', () => {
  it('reclaims dropped resources with one warning, even behind a resident kernel', () => {
    const result = inProcess(`
      const warnings = [];
      process.on('warning', (warning) => warnings.push(warning.message));
      const { driver } = w.openCuda();
      const ctx = w.openCuda().device(0).primaryContext();
      const hold = ctx.loadModule(ptx).kernel('hold', [w.ptr(), w.ptr()]);
      const mailbox = ctx.allocPinned(w.u32, 2);
      let frees = 0;
      const free = driver.cuMemFreeAsync;
      driver.cuMemFreeAsync = (...args) => (frees++, free(...args));
      mailbox.view.fill(0);
      (() => { for (let i = 1; i <= 10; i++) ctx.alloc(w.u8, i << 20); })();
      hold.launch(one, mailbox, null);
      for (let i = 0; i < 10; i++) { gc(); await turn(); }
      ctx.memoryInfo();
      const whileHeld = frees;
      mailbox.view[0] = 1;
      await ctx.synchronize();
      return { warnings, whileHeld, frees, answer: mailbox.view[1], alive: hold.name };`);
    expect(result).toMatchObject({ whileHeld: 10, frees: 10, answer: 1 });
    expect(result.warnings).toEqual([expect.stringMatching(/undisposed device array/)]);
  });

  it('keeps memory and its context for as long as a view, a slice or a kernel lives', () => {
    const result = inProcess(`
      const open = () => w.openCuda().device(0).primaryContext();
      const view = open().allocPinned(w.u32, 1024).view.fill(7).subarray(5);
      const slice = open().zeros(w.u32, 8).slice(2, 3);
      const append = open().loadModule(ptx).kernel('append', [w.ptr(), w.u32]);
      await slice.context.synchronize();
      for (let i = 0; i < 10; i++) { gc(); await turn(); }
      append.launch(one, slice, 3);
      return [view[0], ...(await slice.download())];`);
    expect(result).toEqual([7, 3]);
  });
});

it('makes no call that blocks, and holds nothing, over many rounds without a wait', () => {
  const { driver, cuda } = simulated();
  const ctx = cuda.device(0).primaryContext();
  const { append } = rigOn(ctx);
  let peak = 0;
  for (let round = 0; round < 2000; round++) {
    using value = ctx.zeros(u32, 256);
    append.launch(one, value, round);
    if (round % 100 === 0) peak = Math.max(peak, driver.live().allocations);
  }
  expect(peak).toBeLessThan(10);
  expect(driver.blockedCalls).toEqual([]);
  ctx.synchronizeSync();
  ctx.dispose();
  expectNothingAlive(driver);
});
