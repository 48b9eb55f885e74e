import { type DeviceSlice, f16, f32, i32, type Module, ptr, struct, u32, u64, u8 } from '../..';
import { clustersModule, typedModule } from '../../testing/kernels/generated';
import { codeOf, one, simulated, useRig } from '../../testing/rig';

const rig = useRig();

const jobOn = (input: DeviceSlice<'f16'>) => ({
  bias: -1,
  input,
  weights: { x: 0, y: 0, z: 0, w: 100 },
  table: [
    [0, 0, 0],
    [0, 0, 20],
  ],
  mode: 200,
  negate: true,
});

it("passes each argument at C++'s offset, and refuses at run time what the types refuse", async () => {
  const { ctx } = rig;
  const module = ctx.loadModule(typedModule);
  const evaluate = module.kernel('evaluate');
  const [input, out] = [ctx.alloc(f16, 1), ctx.alloc(f32, 1)];
  input.fill(1.5);
  const job = jobOn(input);
  evaluate.launch(one, {}, job, out, 3n);
  expect([...(await out.download())]).toEqual([-2 * (150 + 20 - 1 + 3)]);

  // @ts-expect-error floats for a const __half *
  expect(() => evaluate.launch(one, {}, { ...job, input: out }, out, 3)).toThrow(/input .* f16/);
  // @ts-expect-error a number for a bool
  expect(() => evaluate.launch(one, {}, { ...job, negate: 1 }, out, 3)).toThrow(/negate/);
  // @ts-expect-error a missing argument
  expect(() => evaluate.launch(one, {}, job, out)).toThrow(/4 arguments, not 3/);
  // @ts-expect-error another instance's memory
  expect(() => module.kernel('fill<int, 4>').launch(one, out)).toThrow(/of i32/);
  // @ts-expect-error no such kernel
  expect(() => module.kernel('fill')).toThrow('fill<float, 3>');
  module.kernel('fill<float, 3>').launch(one, out);
  expect([...(await out.download())]).toEqual([3]);
});

it('gives read-only memory only to a pointer to const', async () => {
  const { ctx } = rig;
  const evaluate = ctx.loadModule(typedModule).kernel('evaluate');
  const { pageBytes } = ctx.device;
  const [page, both] = [ctx.allocPhysical(pageBytes), ctx.reserve(u8, 2 * pageBytes)];
  both.map(page, 0);
  both.map(page, pageBytes, { readOnly: true });
  const [writable, readOnly] = [0, pageBytes].map((start) => both.slice(start, start + 8));
  writable.fill(0);
  const job = jobOn(readOnly.as(f16));
  expect(() => evaluate.launch(one, {}, job, readOnly.as(f32), 0)).toThrow('not read-only');
  evaluate.launch(one, {}, job, writable.as(f32).slice(1), 0);
  expect([...(await writable.as(f32).download())]).toEqual([0, -38]);
});

it('checks a given signature against the C++ types', () => {
  const module: Module = rig.ctx.loadModule(typedModule);
  expect(() => module.kernel('fill<float, 3>', [ptr(f16)])).toThrow(
    'Parameter 1 of kernel fill<float, 3> is float *out, which calls for ptr(f32), but the signature says ptr(f16)',
  );
  const outcomes = [ptr(i32), ptr(u32), ptr(u8), ptr(), u64, ptr(f32)].map((type) =>
    codeOf(() => module.kernel('fill<int, 4>', [type])),
  );
  expect(outcomes).toEqual([...Array(5).fill('no error'), 'SIGNATURE_MISMATCH']);
  const job = struct(
    { bias: i32, input: ptr(f32), rest: struct({}, { align: 16 }) },
    { align: 16 },
  );
  const padded = struct({ job, a: job, b: struct({}, { align: 16 }) });
  expect(() => module.kernel('evaluate', [struct({}), padded, ptr(f32), u64])).toThrow(
    /Parameter 2 .* is Job job, which calls for/,
  );
});

it.each([
  [8, 700],
  [9, 900],
  [12, 900],
])('loads the newest target that compute capability %i runs', async (major, architecture) => {
  const { cuda } = simulated({ attributes: { COMPUTE_CAPABILITY_MAJOR: major } });
  using ctx = cuda.device(0).primaryContext();
  using library = cuda.loadLibrary(typedModule);
  const out = ctx.zeros(i32, 2);
  ctx.loadModule(typedModule).kernel('architecture').launch(one, out);
  library.module(ctx).kernel('architecture').launch(one, out.slice(1));
  expect([...(await out.download())]).toEqual([architecture, architecture]);
  expect(codeOf(() => ctx.loadModule(clustersModule))).toBe(major < 9 ? 'UNSUPPORTED' : 'no error');
});
