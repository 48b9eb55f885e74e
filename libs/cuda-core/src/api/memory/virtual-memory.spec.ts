import { spawnSync } from 'node:child_process';
import { closeSync } from 'node:fs';
import { join } from 'node:path';
import { f32, u32, u8 } from '../..';
import { CUmem_advise, CUmemLocation, CUmemLocationType } from '../../driver';
import {
  codeOf,
  expectNothingAlive,
  inProcess,
  one,
  onGpu,
  rigOn,
  simulated,
  useRig,
} from '../../testing/rig';

const rig = useRig();
const library = join(__dirname, '../../../dist');

describe('a virtual array', () => {
  it('grows in place, and kernels and copies span its mappings', async () => {
    const { ctx, saxpy } = rig;
    const page = ctx.device.pageBytes / 4;
    const array = ctx.reserve(f32, 2 ** 35);
    const { address } = array;
    expect(array.grow(1)?.bytes).toBe(4 * page);
    expect(array.grow(page)).toBeUndefined();
    array.slice(0, page).fill(1);
    expect(array.grow(page + 1)?.bytes).toBe(4 * page);
    array.slice(page, page + 2).fill(2);
    const across = array.slice(page - 2, page + 2);
    saxpy.launch({ grid: 1, block: 4 }, 10, across, across, 4);
    expect([...(await across.download())]).toEqual([11, 11, 22, 22]);
    expect(array.address).toBe(address);
  });

  it('refuses copies and fills of what is unmapped or read-only', async () => {
    const { ctx } = rig;
    const page = ctx.device.pageBytes;
    const array = ctx.reserve(u8, 3 * page);
    using memory = ctx.allocPhysical(1);
    array.map(memory);
    array.map(memory, page, { readOnly: true });
    array.slice(0, 4).fill(9);
    const alias = array.slice(page, page + 4);
    expect([...(await alias.download())]).toEqual([9, 9, 9, 9]);
    expect(codeOf(() => alias.fill(1))).toBe('UNREACHABLE_MEMORY');
    expect(codeOf(() => alias.copyFrom(array.slice(0, 4)))).toBe('UNREACHABLE_MEMORY');
    await expect(alias.upload(new Uint8Array(4))).rejects.toThrow('read-only');
    await expect(array.download()).rejects.toThrow(`Byte ${2 * page} of the virtual array is not`);
    expect(codeOf(() => array.map(memory, page))).toBe('INVALID_STATE');
    expect(codeOf(() => array.map(memory, 2 * page + 1))).toBe('INVALID_ARGUMENT');
    expect(codeOf(() => array.map(memory, 3 * page))).toBe('OUT_OF_BOUNDS');
    expect(codeOf(() => ctx.allocPhysical(2 ** 45))).toBe('OUT_OF_MEMORY');
  });

  it('unmaps after the work on that part, whatever runs on the others', async () => {
    const { ctx } = rig;
    const page = ctx.device.pageBytes / 4;
    const array = ctx.reserve(u32, 2 * page);
    const [first, second] = [array.grow(page)!, array.grow(2 * page)!];
    const held = rig.hold(undefined, array.borrow(0, 1));
    const waiting = first[Symbol.asyncDispose]();
    await second[Symbol.asyncDispose]();
    using memory = ctx.allocPhysical(1);
    array.map(memory, page);
    expect(() => array.map(memory, 0)).toThrow('still in use');
    expect(held.holding).toBe(true);
    held.release();
    await waiting;
    array.map(memory, 0);
    await ctx.synchronize();
  });

  it('stays mapped for a graph after its disposal', async () => {
    const { ctx } = rig;
    const [array, out] = [ctx.reserve(u32, 4), ctx.alloc(u32, 4)];
    array.grow(4);
    const graph = ctx.stream.capture(() => (array.fill(5), out.copyFrom(array)));
    array.dispose();
    graph.replay();
    expect([...(await out.download())]).toEqual([5, 5, 5, 5]);
  });

  it('is reached by a peer that gets access before or after the mapping', async () => {
    const { driver, cuda } = simulated({ devices: 2 });
    const [home, peer] = cuda.devices.map((device) => device.primaryContext());
    const page = home.device.pageBytes / 4;
    const array = home.reserve(u32, 2 * page);
    array.grow(page);
    peer.enablePeerAccess(home);
    array.grow(2 * page);
    array.fill(1);
    await home.synchronize();
    const { append } = rigOn(peer);
    for (const at of [page - 1, page]) append.launch(one, array.slice(at), 2);
    expect([...(await array.slice(page - 1, page + 1).download())]).toEqual([33, 33]);
    await Promise.all([home, peer].map((context) => context[Symbol.asyncDispose]()));
    expectNothingAlive(driver);
  });

  it.each(['unmapped', 'read-only'])(
    'faults a simulated kernel that writes where it is %s',
    async (state) => {
      await using ctx = simulated().cuda.device(0).primaryContext();
      const array = ctx.reserve(u32, 4);
      if (state === 'read-only') array.map(ctx.allocPhysical(1), 0, { readOnly: true });
      rigOn(ctx).append.launch(one, array, 1);
      await expect(ctx.synchronize()).rejects.toMatchObject({ code: 'DEVICE_FAULT' });
    },
  );
});

it('exports memory to another process, after its maker has let go', async () => {
  const { ctx } = rig;
  const [array, memory] = [ctx.reserve(u32, 2), ctx.allocPhysical(8)];
  array.map(memory);
  await array.upload(Uint32Array.of(4, 2));
  const fd = memory.export();
  await Promise.all([array, memory].map((resource) => resource[Symbol.asyncDispose]()));
  const script = `
    const w = require(${JSON.stringify(library)});
    const ctx = w.openCuda({ backend: '${ctx.device.backend}' }).device(0).primaryContext();
    const array = ctx.reserve(w.u32, 2);
    array.map(ctx.importPhysical(3, 8), 0, { readOnly: true });
    console.log(array.downloadSync().join());`;
  const child = spawnSync(process.execPath, ['-e', script], {
    stdio: ['ignore', 'pipe', 'pipe', fd],
  });
  closeSync(fd);
  expect(`${child.stdout}${child.stderr}`).toBe('4,2\n');
  expect(codeOf(() => ctx.importPhysical(0, 8))).toBe('DRIVER_ERROR');
});

describe('shared memory', () => {
  const lendTo = (job: string, then: string) =>
    inProcess(`
      const { Worker } = require('node:worker_threads');
      const { once } = require('node:events');
      const ctx = w.openCuda().device(0).primaryContext();
      const array = ctx.alloc(w.u32, 4);
      array.fill(1);
      const loan = await array.slice(1, 3).share();
      const worker = new Worker(\`
        const { workerData, parentPort } = require('node:worker_threads');
        const w = require(${JSON.stringify(library)});
        const ctx = w.openCuda().device(0).primaryContext();
        const array = ctx.openShared(w.u32, workerData.handle);
        ${job}\`, { eval: true, workerData: { handle: loan.handle, ptx } });
      ${then}`);

  it("takes a worker's kernels and copies", () => {
    const job = `ctx.loadModule(workerData.ptx).kernel('append', [w.ptr(w.u32), w.u32]).launch({ grid: 1, block: 1 }, array, 2);
      array.slice(1).fill(7);
      ctx.synchronizeSync();`;
    expect(lendTo(job, `await once(worker, 'exit'); return [...await array.download()];`)).toEqual([
      1, 33, 7, 1,
    ]);
  });

  it.each([`worker.postMessage('dispose')`, 'worker.terminate()'])(
    'is disposed with no wait, but stays allocated until %s',
    (end) => {
      const job = `parentPort.on('message', (what) => what === 'dispose' ? array.dispose() : parentPort.postMessage([...array.downloadSync()]));
      parentPort.postMessage('open');`;
      const then = `
      await once(worker, 'message');
      for (const lent of [loan, array]) await lent[Symbol.asyncDispose]();
      let freed = false;
      const freeing = array.unused().then(() => (freed = true));
      ctx.zeros(w.u32, 4);
      await ctx.synchronize();
      worker.postMessage('read');
      const seen = [...await once(worker, 'message'), freed];
      ${end};
      await freeing;
      await worker.terminate();
      return seen;`;
      expect(lendTo(job, then)).toEqual([[1, 1], false]);
    },
  );

  (onGpu ? it : it.skip)("stays allocated under a terminated worker's kernel (needs a GPU)", () => {
    const job = `const hold = ctx.loadModule(workerData.ptx).kernel('hold', [w.u64, w.ptr()]);
      parentPort.on('message', (mailbox) => {
        hold.launch({ grid: 1, block: 1 }, mailbox, array);
        parentPort.postMessage('running');
      });`;
    const then = `
      const mailbox = ctx.allocPinned(w.u32, 2);
      mailbox.view.fill(0);
      worker.postMessage(mailbox.address);
      await once(worker, 'message');
      await worker.terminate();
      let freed = false;
      const freeing = array.unused().then(() => (freed = true));
      await new Promise((resolve) => setTimeout(resolve, 300));
      const early = freed;
      mailbox.view[0] = 1;
      await freeing;
      return [early, mailbox.view[1]];`;
    expect(lendTo(job, then)).toEqual([false, 1]);
  });

  it('can be read by its lender after only a borrower has written it', () => {
    const then = `
      const fresh = ctx.alloc(w.u32, 1);
      const other = await fresh.share();
      worker.postMessage(other.handle);
      await once(worker, 'exit');
      ctx.loadModule(ptx).kernel('append', [w.ptr(w.u32), w.u32]).launch(one, fresh, 2);
      return [...await fresh.download()];`;
    const job = `parentPort.once('message', (handle) => ctx.openShared(w.u32, handle).uploadSync(Uint32Array.of(1)));`;
    expect(lendTo(job, then)).toEqual([33]);
  });

  it('does not keep the process alive for a worker that would not', () => {
    const job = `parentPort.once('message', () => undefined).postMessage('open');`;
    const then = `await once(worker, 'message'); worker.unref(); void array.unused(); return 'ended';`;
    expect(lendTo(job, then)).toBe('ended');
  });

  it("waits for a disposed borrower's work, but refuses to call a part free that one has open", async () => {
    const array = rig.ctx.zeros(u32, 4);
    const lend = async (part) => [part, rig.ctx.openShared(u32, (await part.share()).handle)];
    const [[first, open], [second, closed]] = [
      await lend(array.borrow(0, 2)),
      await lend(array.borrow(2)),
    ];
    await expect(first[Symbol.asyncDispose]()).rejects.toThrow('a thread that it was shared with');
    const latch = rig.hold();
    closed.fill(7);
    for (const borrower of [open, closed]) borrower.dispose();
    const disposal = second[Symbol.asyncDispose]();
    latch.release();
    await disposal;
    expect([...(await array.download())]).toEqual([0, 0, 7, 7]);
  });

  it('stays mapped until its borrowers are done', async () => {
    const { ctx } = rig;
    const array = ctx.reserve(u32, 2);
    const mapping = array.grow(2);
    array.fill(5);
    await expect(array.share({ readonly: true })).rejects.toThrow('one of readOnly');
    const { handle } = await array.share({ readOnly: true });
    const opened = ctx.openShared(u32, handle);
    const unmapped = mapping[Symbol.asyncDispose]();
    expect(codeOf(() => ctx.openShared(u32, handle))).toBe('DISPOSED');
    expect([...(await opened.download())]).toEqual([5, 5]);
    opened.dispose();
    await unmapped;
  });

  it('refuses the wrong type, a write to a read-only loan, and a loan that has ended', async () => {
    const { ctx } = rig;
    const loan = await ctx.zeros(u32, 4).share({ readOnly: true });
    const handle = structuredClone(loan.handle);
    const opened = ctx.openShared(u32, handle);
    expect(codeOf(() => ctx.openShared(f32, handle))).toBe('INVALID_ARGUMENT');
    expect(codeOf(() => ctx.openShared(u32, JSON.parse(JSON.stringify(handle))))).toBe(
      'INVALID_ARGUMENT',
    );
    expect(codeOf(() => opened.fill(1))).toBe('UNREACHABLE_MEMORY');
    loan.dispose();
    expect(codeOf(() => ctx.openShared(u32, handle))).toBe('DISPOSED');
    expect([...(await opened.download())]).toEqual([0, 0, 0, 0]);
  });
});

(onGpu ? it : it.skip)('passes a struct by value to the driver (needs a GPU)', () => {
  const { ctx, cuda } = rig;
  const { address } = ctx.allocManaged(u8, 4096);
  const advise = (id: number) => {
    const location = Buffer.alloc(CUmemLocation.size);
    location.writeInt32LE(CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE);
    location.writeInt32LE(id, CUmemLocation.fields.id.offset);
    const advice = CUmem_advise.CU_MEM_ADVISE_SET_PREFERRED_LOCATION;
    return ctx.whileCurrent(() => cuda.driver.cuMemAdvise_v2(address, 4096, advice, location));
  };
  expect([advise(0) === 0, advise(99) === 0]).toEqual([true, false]);
});
