import * as w from '../..';
import { array, bool, f32, f64, i16, i32, i64, i8, ptr, struct, u32, u64 } from '../..';
import { clustersModule } from '../../testing/kernels/generated';
import { appended, codeOf, one, simulated, useRig } from '../../testing/rig';

const rig = useRig();

describe('arguments', () => {
  const scalars = [i8, w.u8, i16, w.u16, i32, u32, i64, u64, w.f16, f32, f64, bool];
  const extremes = [
    -128,
    255,
    -32768,
    65535,
    -(2 ** 31),
    2 ** 32 - 1,
    -(2 ** 53) + 1,
    2n ** 64n - 1n,
    -1.5,
    0.25,
    Math.PI,
    true,
  ];

  it('pass every scalar type at its extreme', async () => {
    const kernel = rig.module.kernel('scalars', [ptr(f64), ptr(i64), ...scalars]);
    const [out, wide] = [rig.ctx.alloc(f64, 10), rig.ctx.alloc(i64, 2)];
    kernel.launch(one, out, wide, ...extremes);
    expect([...(await out.download())]).toEqual([...extremes.slice(0, 6), -1.5, 0.25, Math.PI, 1]);
    expect([...(await wide.download())]).toEqual([-(2n ** 53n) + 1n, -1n]);
  });

  it('are refused one step beyond, naming the position', () => {
    const kernel = rig.module.kernel('scalars', [ptr(f64), ptr(i64), ...scalars]);
    const beyond = [-129, 256, 1.5, -1, 2 ** 31, 1n, 2 ** 53, 2n ** 64n, 65520, 1e39, '1', 1];
    beyond.forEach((value, i) => {
      const launch = () => kernel.launch(one, null, null, ...extremes.with(i, value));
      expect(launch).toThrow(`Argument ${i + 3} of kernel scalars must be`);
    });
  });

  it('are refused when memory is of another type or kind, or one is missing', () => {
    const floats = rig.ctx.alloc(f32, 1);
    for (const args of [
      [floats, 1],
      [new Uint32Array(1), 1],
      [floats.address, 1],
      [undefined, 1],
      [null],
    ]) {
      expect(codeOf(() => rig.append.launch(one, ...args))).toBe('INVALID_ARGUMENT');
    }
  });

  it('pass nested structs by value', async () => {
    const inner = struct({ flag: i8, scale: f64 });
    const job = struct({ tag: i8, out: ptr(f64), steps: array(i16, 3), inner });
    const kernel = rig.module.kernel('byValue', [i8, job, i32]);
    const out = rig.ctx.alloc(f64, 7);
    const value = { tag: 2, out, steps: [3, 0, -4], inner: { flag: 5, scale: 6.5 } };
    kernel.launch(one, 1, value, 7);
    expect([...(await out.download())]).toEqual([1, 2, 3, -4, 5, 6.5, 7]);
    expect(() => kernel.launch(one, 1, { ...value, steps: [1, 2, 1e6] }, 7)).toThrow(
      /steps.*element 2/,
    );
    expect(struct({ x: f32 }, { align: 16 })).toMatchObject({ bytes: 16, align: 16 });
    expect(struct({ tag: struct({}), x: i8 }).bytes).toBe(2);
  });
});

describe('signatures', () => {
  it.each([
    [[f32, ptr(f32), ptr(f32)], /has 4 parameters.*has 3/],
    [[i32, ptr(f32), ptr(f32), i32], /Parameter 1 .* is .f32.*i32/],
    [[f32, ptr(f32), f64, i32], /Parameter 3/],
    [[f32, ptr(f32), ptr(f32), i64], /Parameter 4/],
  ])('are checked against PTX (%#)', (signature, message) => {
    expect(() => rig.module.kernel('saxpy', signature)).toThrow(message);
  });

  it('are checked by size against a binary, where the driver can tell', () => {
    for (const [driverVersion, code] of [
      [13_000, 'SIGNATURE_MISMATCH'],
      [12_000, 'no error'],
    ]) {
      const { driver, cuda } = simulated({ driverVersion });
      using ctx = cuda.device(0).primaryContext();
      const module = ctx.loadModule(
        driver.scriptModule({ kernels: { k: { parameters: [8, 4] } } }),
      );
      module.kernel('k', [ptr(), f32]).launch(one, null, 1);
      expect(codeOf(() => module.kernel('k', [ptr()]).launch(one, null))).toBe(code);
      expect(codeOf(() => module.kernel('k', [u32, u32]))).toBe(code);
    }
  });
});

describe('shapes', () => {
  it('reach the kernel in three dimensions', async () => {
    const out = rig.ctx.alloc(u32, 6);
    rig.module.kernel('shape', [ptr(u32)]).launch({ grid: [2, 3], block: [4, 5, 6] }, out);
    expect([...(await out.download())]).toEqual([2, 3, 1, 4, 5, 6]);
  });

  it.each([
    [{ grid: -1 }, 'INVALID_ARGUMENT'],
    [{ block: 0 }, 'INVALID_ARGUMENT'],
    [{ grid: 1.5 }, 'INVALID_ARGUMENT'],
    [{ grid: undefined }, 'INVALID_ARGUMENT'],
    [{ grid: [1, 1, 1, 1] }, 'INVALID_ARGUMENT'],
    [{ sharedBytes: -1 }, 'INVALID_ARGUMENT'],
    [{ grid: 3, cluster: 2 }, 'INVALID_ARGUMENT'],
    [{ stream: {} }, 'INVALID_ARGUMENT'],
    [{ uses: {} }, 'INVALID_ARGUMENT'],
    [{ grid: 2 ** 32 + 1 }, 'LIMIT_EXCEEDED'],
    [{ grid: [1, 65536] }, 'LIMIT_EXCEEDED'],
    [{ block: [33, 32] }, 'LIMIT_EXCEEDED'],
    [{ sharedBytes: 2 ** 32 }, 'LIMIT_EXCEEDED'],
  ])('are refused: %j', (options, code) => {
    expect(codeOf(() => rig.append.launch({ ...one, ...options }, null, 1))).toBe(code);
  });

  it('opt in to large shared memory, and a second binding does not undo that', async () => {
    const bind = () => rig.module.kernel('lastSharedWord', [ptr(u32), u32]);
    const [first, second, out] = [bind(), bind(), rig.ctx.zeros(u32, 1)];
    for (const [kernel, words] of [
      [first, 24_000],
      [second, 16_000],
      [first, 24_000],
    ]) {
      kernel.launch({ grid: 1, block: 2, sharedBytes: words * 4 }, out, words);
      expect((await out.download())[0]).toBe(words);
    }
    expect(second.attributes.maxDynamicSharedBytes).toBe(96_000);
  });

  it('give occupancy and a suggested size that agree', () => {
    expect(codeOf(() => rig.saxpy.occupancy())).toBe('INVALID_ARGUMENT');
    const { block, minGrid } = rig.saxpy.suggestBlockSize();
    expect(rig.saxpy.occupancy({ block }) * rig.ctx.sms).toBe(minGrid);
    expect(rig.saxpy.occupancy({ block: 32, sharedBytes: 100_000 })).toBe(2);
  });

  it('may be cooperative', async () => {
    const [counter, seen] = [rig.ctx.zeros(u32, 1), rig.ctx.zeros(u32, 6)];
    const kernel = rig.module.kernel('countThenRead', [ptr(u32), ptr(u32)]);
    kernel.launch({ grid: 6, block: 32, cooperative: true }, counter, seen);
    expect([...(await seen.download())]).toEqual(Array(6).fill(6));
    expect(() => kernel.launch({ grid: 1e6, block: 32, cooperative: true }, counter, seen)).toThrow(
      /TOO_LARGE/,
    );
  });

  it('may have no blocks, and then launch nothing but still check the arguments', async () => {
    const out = rig.ctx.zeros(u32, 1);
    for (const grid of [0, [3, 0]]) rig.append.launch({ grid, block: 1 }, out, 5);
    expect([...(await out.download())]).toEqual([0]);
    expect(() => rig.append.launch({ grid: 0, block: 1 }, out, -1)).toThrow('Argument 2');
  });

  it('may be programmatic: at once, behind an upload, and in a graph', async () => {
    const ptx = `.version 8.0 .target sm_90 .address_size 64
      .visible .entry chained(.param .u64 out, .param .u32 digit) {
        .reg .b64 %p; .reg .b32 %v, %d;
        griddepcontrol.launch_dependents;
        ld.param.u64 %p, [out]; ld.param.u32 %d, [digit];
        griddepcontrol.wait;
        ld.u32 %v, [%p]; mad.lo.u32 %v, %v, 31, %d; st.u32 [%p], %v; ret;
      }`;
    const kernel = rig.ctx.loadModule(ptx).kernel('chained', [ptr(u32), u32]);
    const out = rig.ctx.alloc(u32, 2 ** 20);
    const append = (digit) => kernel.launch({ ...one, programmatic: true }, out, digit);
    const uploaded = out.upload(new Uint32Array(out.length));
    [1, 2].forEach(append);
    await uploaded;
    [3, 4].forEach(append);
    using graph = rig.ctx.stream.capture(() => [5, 6, 7].forEach(append));
    graph.replay();
    expect((await out.slice(0, 1).download())[0]).toBe(appended([1, 2, 3, 4, 5, 6, 7]));
  });

  it('may have clusters', async () => {
    const out = rig.ctx.alloc(u32, 8);
    const kernel = rig.ctx.loadModule(clustersModule.ptx).kernel('clusterRanks', [ptr(u32)]);
    kernel.launch({ grid: 8, block: 1, cluster: 4 }, out);
    expect([...(await out.download())]).toEqual([0, 1, 2, 3, 0, 1, 2, 3]);
  });
});

it('caps registers by whole groups of four warps', () => {
  expect([9, 12, 13, 17].map((warps) => w.registerCap(warps, 65_536))).toEqual([168, 168, 128, 96]);
});
