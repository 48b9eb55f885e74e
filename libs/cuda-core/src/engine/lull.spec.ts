import { setTimeout } from 'node:timers/promises';
import { ptr, u32, u8 } from '..';
import { variablesModule } from '../testing/kernels/generated';
import { appended, one, rigOn, simulated, useRig } from '../testing/rig';

const rig = useRig();
const turn = () => new Promise((resolve) => setImmediate(resolve));

/** Runs `work` while a stream always has a kernel queued, and checks what those kernels did. */
async function neverIdle(work: () => Promise<unknown>, on: ReturnType<typeof rigOn> = rig) {
  const { ctx, append, module } = on;
  const stream = ctx.createStream();
  const [value, flags] = [ctx.zeros(u32, 1), ctx.allocPinned(u32, 4)];
  const hold = module.kernel('hold', [ptr(u32), ptr(u32)]);
  const digits: number[] = [];
  // Two latches take turns, and one is released only once the other is queued behind it.
  const queue = (latch: number) => {
    flags.view.fill(0, 2 * latch, 2 * latch + 2);
    hold.launch({ ...one, stream }, flags.slice(2 * latch, 2 * latch + 2), null);
    append.launch({ ...one, stream }, value, digits.push(digits.length + 1));
  };
  queue(0);
  let ended = false;
  const working = work().finally(() => (ended = true));
  for (let latch = 0; !ended; latch = 1 - latch) {
    queue(1 - latch);
    flags.view[2 * latch] = 1;
    while (flags.view[2 * latch + 1] === 0) await turn();
  }
  flags.view.fill(1);
  await working;
  expect((await value.download())[0]).toBe(appended(digits));
}

it('ends an awaited disposal of anything on a device that is never idle', async () => {
  const { ctx, cuda } = rig;
  const resources = [
    ...[ctx.allocPinned(u8, 64), ctx.allocManaged(u8, 64), ctx.register(new Uint8Array(8192))],
    ...[ctx.loadModule(variablesModule.ptx), cuda.loadLibrary(variablesModule.ptx)],
    ctx.device.primaryContext(),
  ];
  await neverIdle(async () => {
    for (const resource of resources) await resource[Symbol.asyncDispose]();
  });
  expect(resources.map((it) => (it.lifetime ?? it.allocation).released)).not.toContain(false);
});

it('frees what nobody awaits there too', async () => {
  const registered = rig.ctx.register(new Uint8Array(8192));
  await neverIdle(async () => {
    registered.dispose();
    expect(registered.allocation.released).toBe(false);
    await new Promise<void>((resolve) => registered.allocation.whenReleased(resolve));
  });
});

it('frees idle memory there on a device that has no pools', async () => {
  const { cuda, driver } = simulated({ attributes: { MEMORY_POOLS_SUPPORTED: 0 } });
  await using ctx = cuda.device(0).primaryContext();
  await neverIdle(async () => {
    ctx.alloc(u8, 2 ** 26).dispose();
    expect(driver.live().deviceBytes).toBeGreaterThan(2 ** 26);
    while (driver.live().deviceBytes > 2 ** 26) await setTimeout(20);
  }, rigOn(ctx));
});

it('holds no work back while a resident kernel runs', async () => {
  const { ctx, append } = rig;
  const [pinned, value] = [ctx.allocPinned(u8, 64), ctx.zeros(u32, 1)];
  const latch = rig.hold(ctx.createStream());
  const freed = pinned[Symbol.asyncDispose]();
  for (let i = 0; i < 20; i++) {
    append.launch(one, value, 1);
    expect(ctx.state.timeline.submitted).toBe(ctx.state.timeline.issued);
    await ctx.stream.synchronize();
    await turn();
  }
  expect([latch.holding, pinned.allocation.released]).toEqual([true, false]);
  latch.release();
  await freed;
});
