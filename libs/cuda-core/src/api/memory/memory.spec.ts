import { randomBytes } from 'node:crypto';
import { f16, f32, f64, i16, i64, scalarTypes, u32, u64, u8 } from '../..';
import { codeOf, expectNothingAlive, one, rigOn, simulated, useRig } from '../../testing/rig';

const rig = useRig();

describe('device arrays', () => {
  it.each(Object.values(scalarTypes))('round-trips $name', async (type) => {
    const source = new type.HostArray(new Uint8Array(randomBytes(type.bytes * 33)).buffer, 0, 33);
    using array = await rig.ctx.upload(source, { type });
    expect([array.type, array.length, array.bytes]).toEqual([type, 33, 33 * type.bytes]);
    expect(Buffer.from((await array.download()).buffer)).toEqual(Buffer.from(source.buffer));
  });

  it.each([
    [u8, 200, 200],
    [i16, -2, -2],
    [f16, 1.5, 0x3e00],
    [f32, 0.25, 0.25],
    [f64, Math.PI, Math.PI],
    [i64, -1, -1n],
    [u64, 0xdeadbeefcafebaben, 0xdeadbeefcafebaben],
  ])('fills exactly a slice (%#)', async (type, value, stored) => {
    using array = rig.ctx.zeros(type, 40);
    array.slice(1, 38).fill(value);
    const zero = typeof stored === 'bigint' ? 0n : 0;
    expect([...(await array.download())]).toEqual([zero, ...Array(37).fill(stored), zero, zero]);
  });

  it('slices and reinterprets without copying', async () => {
    using array = await rig.ctx.upload(Float32Array.of(1, 2, 3, 4));
    const middle = array.slice(1n, 3);
    expect(middle.address - array.address).toBe(4n);
    expect([...(await middle.as(u32).download())]).toEqual([0x40000000, 0x40400000]);
    expect(codeOf(() => middle.as(f64))).toBe('INVALID_ARGUMENT');
    expect(codeOf(() => array.as(u8).slice(0, 3).as(i16))).toBe('INVALID_ARGUMENT');
  });

  it('refuses a slice out of bounds, with the value and the limit', () => {
    using array = rig.ctx.alloc(f32, 8);
    const refusal = { code: 'OUT_OF_BOUNDS', value: 2n ** 64n - 1n, limit: 8 };
    expect(() => array.slice(0, 2n ** 64n - 1n)).toThrow(expect.objectContaining(refusal));
    expect(codeOf(() => array.slice(5, 4))).toBe('OUT_OF_BOUNDS');
    expect(codeOf(() => array.slice(2, 6).slice(0, 5))).toBe('OUT_OF_BOUNDS');
    for (const bad of [-1, 0.5, NaN, '1'])
      expect(codeOf(() => array.slice(bad))).toBe('INVALID_ARGUMENT');
  });

  it('refuses host arrays of another type or length, and overlapping copies', async () => {
    using array = rig.ctx.alloc(f32, 8);
    await expect(array.upload(new Int32Array(8))).rejects.toThrow(/Float32Array/);
    await expect(array.upload(new Float32Array(9))).rejects.toMatchObject({ value: 9, limit: 8 });
    await expect(array.download({ into: new Float32Array(7) })).rejects.toMatchObject({ value: 7 });
    await expect(rig.ctx.upload([1, 2])).rejects.toThrow(/typed array/);
    expect(() => array.slice(0, 4).copyFrom(array.slice(3, 7))).toThrow(/overlap/);
  });

  it('allows empty arrays of every kind', async () => {
    const { ctx } = rig;
    for (const array of [ctx.zeros(f32, 0), ctx.allocPinned(f32, 0), ctx.allocManaged(f32, 0)]) {
      await array.upload(new Float32Array(0));
      expect(await array.download()).toHaveLength(0);
    }
  });

  it('reports lack of memory with the call and the size', () => {
    expect(() => rig.ctx.alloc(u8, 2 ** 45)).toThrow(
      expect.objectContaining({
        code: 'OUT_OF_MEMORY',
        call: 'cuMemAllocFromPoolAsync',
        fatal: false,
      }),
    );
    expect(codeOf(() => rig.ctx.alloc(f64, 2 ** 52))).toBe('OUT_OF_BOUNDS');
  });

  it('addresses bytes beyond 4 GiB', async () => {
    using big = rig.ctx.alloc(u8, 2 ** 32 + 4096);
    big.slice(0, 16).fill(1);
    await big.slice(2 ** 32 - 2, 2 ** 32 + 2).upload(Uint8Array.of(5, 6, 7, 8));
    big.slice(2 ** 32 + 2, 2 ** 32 + 4).copyFrom(big.slice(0, 2));
    expect([...(await big.slice(2 ** 32 - 2, 2 ** 32 + 4).download())]).toEqual([5, 6, 7, 8, 1, 1]);
    expect([...(await big.slice(0, 2).download())]).toEqual([1, 1]);
  });

  it('copies between every two kinds of memory', async () => {
    const { ctx } = rig;
    const make = () => [
      ctx.alloc(u32, 5),
      ctx.alloc(u32, 5, { stream: ctx.stream }),
      ctx.allocPinned(u32, 5),
      ctx.register(new Uint32Array(new ArrayBuffer(1 << 20), 1 << 19, 5)),
      ctx.allocManaged(u32, 5),
    ];
    const targets = make();
    let value = 0;
    for (const from of make()) {
      for (const to of targets) {
        void from.upload(new Uint32Array(5).fill(++value));
        to.copyFrom(from);
        expect([from.kind, to.kind, ...(await to.download())]).toEqual([
          from.kind,
          to.kind,
          ...Array(5).fill(value),
        ]);
      }
    }
  });

  it('zeroes before another stream uses the memory', async () => {
    using other = rig.ctx.createStream();
    const latch = rig.hold();
    using value = rig.ctx.zeros(u32, 1);
    rig.append.launch({ ...one, stream: other }, value, 7);
    latch.release();
    expect([...(await value.download())]).toEqual([7]);
  });

  it('wraps memory made elsewhere, and never frees it', async () => {
    using owner = rig.ctx.zeros(u32, 2);
    const wrapped = rig.ctx.wrap(u32, owner.address + 4n, 1);
    wrapped.fill(9);
    await wrapped[Symbol.asyncDispose]();
    expect([...(await owner.download())]).toEqual([0, 9]);
    expect(codeOf(() => rig.ctx.wrap(u32, owner.address + 1n, 1))).toBe('INVALID_ARGUMENT');
  });
});

describe('host memory', () => {
  it('shows a kernel the host’s writes, and the host a kernel’s', async () => {
    const own = new Uint32Array(1024);
    for (const memory of [
      rig.ctx.allocPinned(u32, 2),
      rig.ctx.allocManaged(u32, 2),
      rig.ctx.register(own),
    ]) {
      memory.view[1] = 2;
      rig.append.launch(one, memory.slice(1), 3);
      await rig.ctx.synchronize();
      expect(memory.slice(1).view[0]).toBe(65);
    }
    expect(own[1]).toBe(65);
  });

  it('leaves a registered array to its owner after disposal', async () => {
    const own = new Uint8Array(4096).fill(3);
    await rig.ctx.register(own)[Symbol.asyncDispose]();
    expect(own[4095]).toBe(3);
    using pinned = rig.ctx.allocPinned(u8, 16);
    expect(codeOf(() => rig.ctx.register(pinned.view))).toBe('INVALID_ARGUMENT');
  });

  it('prefetches and advises managed memory without changing it', async () => {
    using managed = rig.ctx.allocManaged(u32, 4096);
    managed.view.fill(4);
    managed.advise('preferredLocation', rig.ctx.device);
    managed.slice(1024).advise('accessedBy', 'host');
    managed.prefetch();
    rig.append.launch(one, managed, 1);
    managed.prefetch('host');
    await rig.ctx.synchronize();
    expect([...managed.view.subarray(0, 2)]).toEqual([125, 4]);
    expect(() => managed.advise('often')).toThrow(/readMostly/);
  });
});

describe('on the simulator', () => {
  it('refuses managed memory beyond what is free, unless asked', () => {
    using ctx = simulated({ memory: 2 ** 24 })
      .cuda.device(0)
      .primaryContext();
    expect(() => ctx.allocManaged(u8, 2 ** 25)).toThrow(
      expect.objectContaining({ value: 2 ** 25, limit: 2 ** 24 }),
    );
    expect(ctx.allocManaged(u8, 2 ** 25, { oversubscribe: true }).bytes).toBe(2 ** 25);
  });

  it('keeps the host off managed memory while kernels run, where access is not concurrent', async () => {
    using ctx = simulated({ concurrentManagedAccess: false }).cuda.device(0).primaryContext();
    const { hold } = rigOn(ctx);
    const managed = ctx.allocManaged(u32, 1);
    const before = managed.view;
    const latch = hold(undefined, managed);
    expect([before.length, codeOf(() => managed.view)]).toEqual([0, 'INVALID_STATE']);
    expect(codeOf(() => managed.prefetch())).toBe('UNSUPPORTED');
    expect(codeOf(() => managed.advise('readMostly'))).toBe('UNSUPPORTED');
    latch.release(8);
    await ctx.synchronize();
    expect(managed.view[0]).toBe(8);
  });

  it('views pinned memory beyond 4 GiB through slices', () => {
    using ctx = simulated().cuda.device(0).primaryContext();
    const big = ctx.allocPinned(u8, 2 ** 32 + 8);
    expect(codeOf(() => big.view)).toBe('LIMIT_EXCEEDED');
    big.slice(2 ** 32).view.fill(6);
    expect([...big.slice(2 ** 32 + 6).downloadSync()]).toEqual([6, 6]);
  });

  it('frees stream-ordered memory while the device is busy, and trims the pool when memory is short', async () => {
    const { driver, cuda } = simulated({ memory: 2 ** 27 });
    const ctx = cuda.device(0).primaryContext();
    const latch = rigOn(ctx).hold();
    const stream = ctx.createStream();
    for (let i = 0; i < 8; i++) {
      ctx.zeros(u8, 2 ** 25, { stream }).dispose();
      await stream.synchronize();
    }
    expect(ctx.alloc(u8, 2 ** 27 - 2 ** 22).bytes).toBe(2 ** 27 - 2 ** 22);
    latch.release();
    await ctx[Symbol.asyncDispose]();
    expectNothingAlive(driver);
  });
});
