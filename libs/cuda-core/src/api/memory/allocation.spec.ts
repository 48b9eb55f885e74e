import { setTimeout as sleep } from 'node:timers/promises';
import { type DeviceArray, f32, openCuda, type Stream, TensorMap, u32, u8 } from '../..';
import { simulatedDriver } from '../../sim';
import {
  appended,
  codeOf,
  expectNothingAlive,
  one,
  onGpu,
  rigOn,
  simulated,
  useRig,
} from '../../testing/rig';

const MIB = 2 ** 20;
const rig = useRig();

function seeded(seed: number) {
  return (below: number) =>
    Math.floor(((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32) * below);
}

/** A device of 256 MiB whose default stream and `side` are both stuck behind a kernel. */
function crowded(options = {}) {
  // The launches only keep memory in use, and it is never written first.
  const { driver, cuda } = simulated({ memory: 256 * MIB, checks: ['races'], ...options });
  const scene = rigOn(cuda.device(0).primaryContext());
  const side = scene.ctx.createStream();
  const latch = driver.latch();
  const image = driver.scriptModule({
    kernels: {
      wait: {
        parameters: [],
        run: function* () {
          yield latch;
        },
      },
    },
  });
  const wait = scene.ctx.loadModule(image).kernel('wait', []);
  for (const stream of [undefined, side]) wait.launch({ ...one, stream });
  return {
    ...scene,
    driver,
    side,
    latch,
    async [Symbol.asyncDispose]() {
      expect(driver.blockedCalls).toEqual([]);
      latch.release();
      await scene.ctx.synchronize();
      await scene.ctx[Symbol.asyncDispose]();
      expectNothingAlive(driver);
    },
  };
}

describe('a loop of allocate, launch and dispose that never waits', () => {
  const random = seeded(1);
  const sizes = {
    'one size': () => 4 * MIB,
    'random sizes': () => 1 + random(4 * MIB),
    'growing sizes': (round: number) => 1 + round * 4096,
  };

  describe.each(Object.entries(sizes))('with %s', (_, lengthAt) => {
    it.each(['default', 'named at launch', 'named throughout'])(
      'holds little, on a stream that is %s',
      async (way) => {
        await using scene = crowded({ memory: 2 ** 36 });
        const stream = way === 'default' ? undefined : scene.side;
        // More rounds than the driver's queue takes, so that the later ones wait on the host.
        for (let round = 0; round < 800; round++) {
          using array = scene.ctx.alloc(
            u32,
            lengthAt(round),
            way === 'named throughout' ? { stream } : {},
          );
          scene.append.launch({ ...one, stream }, array.slice(0, 1), 1);
        }
        expect(scene.driver.live().deviceBytes).toBeLessThan(160 * MIB);
      },
    );
  });

  it('fits when each array crosses two streams', async () => {
    await using scene = crowded();
    const { ctx, side, append } = scene;
    const last = ctx.alloc(u32, 1);
    for (let round = 0; round < 60; round++) {
      using array = ctx.alloc(u32, 10 * MIB);
      array.slice(0, 1).fill(round);
      side.wait(ctx.stream);
      append.launch({ ...one, stream: side }, array, 1);
      last.copyFrom(array.slice(0, 1), { stream: side });
    }
    scene.latch.release();
    expect((await last.download())[0]).toBe(59 * 31 + 1);
  });

  it('fits when each array has a tensor map', async () => {
    await using scene = crowded();
    for (let round = 0; round < 20; round++) {
      using array = scene.ctx.alloc(u32, 10 * MIB);
      const { memory } = new TensorMap(array, { shape: [array.length], box: [8] });
      scene.append.launch(one, memory, 1);
    }
  });

  it("fits when each array's address is read, by waiting for the device", async () => {
    await using scene = crowded();
    const addressOfNew = () => {
      using array = scene.ctx.alloc(u32, 40 * MIB);
      const { address } = array;
      scene.append.launch(one, array, 1);
      return address;
    };
    const first = addressOfNew();
    // The work ends only once the thread has begun to wait for it.
    const wait = jest
      .spyOn(Atomics, 'wait')
      .mockImplementation(() => (scene.latch.release(), 'ok'));
    try {
      expect(addressOfNew()).toBe(first);
    } finally {
      wait.mockRestore();
    }
  });

  it('fits on a device that has no pools', async () => {
    await using scene = crowded({ attributes: { MEMORY_POOLS_SUPPORTED: 0 } });
    for (let round = 0; round < 100; round++) {
      using array = scene.ctx.alloc(u32, 10 * MIB - round);
      scene.append.launch(one, array, 1);
    }
  });

  it.each([4, 16 * MIB])('makes one driver call a round for %i elements', async (length) => {
    await using scene = crowded();
    const round = () => {
      using array = scene.ctx.alloc(u32, length);
      scene.append.launch(one, array, 1);
    };
    round();
    const calls: string[] = [];
    const stop = scene.driver.onCall(({ name }) => calls.push(name));
    for (let i = 0; i < 20; i++) round();
    stop();
    expect(calls).toEqual(Array(20).fill('cuLaunchKernelEx'));
  });

  it('reuses pinned memory of any size', async () => {
    await using scene = crowded();
    for (let round = 0; round < 2000; round++) scene.ctx.allocPinned(u8, 1 + random(MIB)).dispose();
    expect(scene.driver.live().pinnedBytes).toBeLessThan(16 * MIB);
  });
});

it('never makes new memory wait for unrelated work that used the same block', async () => {
  const { ctx } = rig;
  const [stream, old] = [ctx.createStream(), ctx.alloc(u32, 1)];
  const { address } = old;
  await ctx.upload(Uint32Array.of(0));
  const held = rig.hold(undefined, old);
  old.dispose();
  const [used, named] = [ctx.alloc(u32, 1), ctx.alloc(u32, 1)];
  const part = used.slice();
  await used.upload(Uint32Array.of(7), { stream });
  expect([used.address, named.address, ctx.alloc(u32, 1).address]).not.toContain(address);
  expect([old.inUse, held.holding]).toEqual([true, true]);
  held.release(9);
  await ctx.synchronize();
  expect([...(await part.download())]).toEqual([7]);
});

it('gives idle memory back by itself, while the device is busy', async () => {
  const { ctx } = rig;
  const free = () => {
    const [bytes, total] = [new BigUint64Array(1), new BigUint64Array(1)];
    ctx.whileCurrent(() => rig.cuda.driver.cuMemGetInfo(bytes, total));
    return Number(bytes[0]);
  };
  const array = ctx.alloc(u8, 2 ** 32);
  array.slice(0, 1).fill(1);
  array.dispose();
  const held = rig.hold();
  const before = free();
  while (free() < before + 2 ** 31 && held.holding) await sleep(50);
  expect(held.holding).toBe(true);
});

it("takes another context's idle memory rather than fail", async () => {
  await using scene = crowded();
  const other = scene.ctx.device.primaryContext();
  other.alloc(u8, 200 * MIB).dispose();
  scene.ctx.alloc(u8, 200 * MIB).dispose();
  other.allocPhysical(200 * MIB).dispose();
  other.dispose();
});

it.each([
  ['after its disposal', 0, 'use-after-free'],
  ['beyond the end of a smaller array', 1, 'out-of-bounds'],
])('lets the simulator catch a use of a reused block %s', async (_, length, kind) => {
  const { cuda } = simulated({ memory: 8 });
  await using ctx = cuda.device(0).primaryContext();
  const { append } = rigOn(ctx);
  const array = ctx.alloc(u32, 2);
  const stray = ctx.wrap(u32, array.address + 4n, 1);
  ctx.stream.submit([], () => Promise.resolve());
  array.fill(0);
  array.dispose();
  ctx.alloc(u32, length).fill(1);
  append.launch(one, stray, 1);
  await expect(ctx.synchronize()).rejects.toMatchObject({ report: { details: { kind } } });
});

describe('a graph', () => {
  it('keeps what was allocated during its capture', async () => {
    const { ctx, append } = rig;
    const result = ctx.alloc(u32, 1);
    const graph = ctx.stream.capture(() => {
      using temporary = ctx.zeros(u32, 1);
      using pinned = ctx.allocPinned(u32, 1);
      using grown = ctx.reserve(u32, 1);
      grown.grow(1);
      append.launch(one, temporary, 5);
      grown.copyFrom(temporary);
      pinned.copyFrom(grown);
      result.copyFrom(pinned);
    });
    const other = ctx.zeros(u32, 1);
    graph.replay();
    graph.replay();
    expect([...(await result.download()), ...(await other.download())]).toEqual([5, 0]);
  });

  it('reuses the temporaries that were allocated in its order, and only those', async () => {
    const { ctx, append } = rig;
    const { stream } = ctx;
    const addresses = new Set<bigint>();
    let [value, input] = [ctx.zeros(u32, 1), ctx.zeros(u32, 1)];
    const graph = stream.capture(() => {
      for (let i = 0; i < 10; i++) {
        using previous = value;
        value = ctx.alloc(u32, 1, { stream });
        addresses.add(value.address);
        value.copyFrom(previous);
        append.launch(one, value, 1);
      }
      input = ctx.alloc(u32, 1);
    });
    input.fill(9);
    graph.replay();
    graph.dispose();
    ctx.zeros(u32, 1);
    const results = [...(await value.download()), ...(await input.download())];
    expect([addresses.size, ...results]).toEqual([2, appended(Array(10).fill(1)), 9]);
  });

  it('does not hold up await using, of memory or a module', async () => {
    const { ctx, append, module } = rig;
    const [value, result] = [ctx.zeros(u32, 1), ctx.alloc(u32, 1)];
    const graph = ctx.stream.capture(() => (append.launch(one, value, 1), result.copyFrom(value)));
    graph.replay();
    await Promise.all([value, module].map((resource) => resource[Symbol.asyncDispose]()));
    graph.replay();
    expect([...(await result.download())]).toEqual([32]);
  });

  it('makes await using of a borrowed part reject, and unused() wait', async () => {
    const { ctx } = rig;
    const part = ctx.alloc(u32, 2).borrow(1);
    const graph = ctx.stream.capture(() => part.fill(1));
    await expect(part[Symbol.asyncDispose]()).rejects.toMatchObject({ code: 'INVALID_STATE' });
    const unused = part.unused().then(() => graph.disposed);
    await ctx.synchronize();
    graph.dispose();
    expect([await unused, codeOf(() => part.fill(1))]).toEqual([true, 'DISPOSED']);
  });
});

it.each([1, 2, 3])(
  'keeps every value through random use on several streams (seed %d)',
  async (seed) => {
    const random = seeded(seed);
    const driver = onGpu ? undefined : simulatedDriver({ memory: 160 * MIB });
    const { ctx, append } = rigOn(openCuda({ driver }).device(0).primaryContext());
    const streams = [ctx.stream, ctx.createStream(), ctx.createStream()];
    const live: { array: DeviceArray<'u32'>; stream: Stream; digits: number[] }[] = [];
    const checks: Promise<void>[] = [];
    for (let step = 0; step < 600; step++) {
      const stream = streams[random(3)];
      if (live.length < 1 + random(6)) {
        const length = [1, 100, MIB, 3 * MIB, 1 + random(3 * MIB)][random(5)];
        const array = ctx.alloc(u32, length, random(2) ? { stream } : {});
        const first = array.slice(0, 1);
        if (random(3)) first.fill(0, { stream });
        else checks.push(first.upload(Uint32Array.of(0), { stream }));
        live.push({ array, stream, digits: [] });
        continue;
      }
      const at = random(live.length);
      const item = live[at];
      stream.wait(item.stream);
      item.stream = stream;
      item.digits.push(step);
      append.launch({ ...one, stream }, item.array, step);
      if (random(2)) {
        const download = item.array.slice(0, 1).download({ stream });
        checks.push(download.then(([value]) => expect(value).toBe(appended(item.digits))));
        live.splice(at, 1)[0].array.dispose();
      }
      if (random(20) === 0) await stream.synchronize();
      if (random(50) === 0) {
        for (const item of live)
          if (item.stream === streams[2]) (item.stream = ctx.stream).wait(streams[2]);
        streams.splice(2, 1, ctx.createStream())[0].dispose();
      }
    }
    await Promise.all(checks);
    await ctx[Symbol.asyncDispose]();
    if (driver) expectNothingAlive(driver);
  },
);

it.each(['launch', 'copy', 'submit'])(
  'keeps the first memory of a %s for as long as the operation, though the second moves',
  async (kind) => {
    await using scene = crowded();
    const { ctx, side, append, saxpy } = scene;
    const first = ctx.alloc(u32, 256);
    const spares = [ctx.stream, side].map((stream) => {
      const spare = ctx.alloc(u32, 256, { stream });
      append.launch({ ...one, stream }, spare, 1);
      return spare;
    });
    for (const spare of spares) spare.dispose();
    const second = ctx.alloc(u32, 256);
    const stream = second.allocation.vacant?.timeline === side.timeline ? ctx.stream : side;
    const before = stream.timeline.issued;
    if (kind === 'launch') saxpy.launch({ ...one, stream }, 1, first.as(f32), second.as(f32), 0);
    if (kind === 'copy') first.copyFrom(second, { stream });
    if (kind === 'submit') stream.submit([first, second], () => undefined);
    expect(stream.timeline.issued).toBeGreaterThan(before + 1);
    expect(first.pendingWork().map(({ sequence }) => sequence)).toEqual([stream.timeline.issued]);
  },
);
