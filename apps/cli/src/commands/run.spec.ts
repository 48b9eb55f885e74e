import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as cli from '../testing/cli';

const { backend, folder, onBackend, read, refusal, report, warpline, write } = cli;
const floats = (name) => [...new Float32Array(new Uint8Array(read(name)).buffer)];

// Each thread does y[i] += a * x[i].
write(
  'axpy.ptx',
  `.version 8.0
  .target sm_70
  .address_size 64
  .visible .entry axpy(.param .f32 a, .param .u64 x, .param .u64 y) {
    .reg .b32 %r<3>; .reg .b64 %d<3>; .reg .f32 %f<3>;
    mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x;
    mad.lo.u32 %r0, %r0, %r1, %r2;
    mul.wide.u32 %d0, %r0, 4;
    ld.param.f32 %f0, [a]; ld.param.u64 %d1, [x]; ld.param.u64 %d2, [y];
    add.u64 %d1, %d1, %d0; add.u64 %d2, %d2, %d0;
    ld.f32 %f1, [%d1]; ld.f32 %f2, [%d2];
    fma.rn.f32 %f2, %f0, %f1, %f2;
    st.f32 [%d2], %f2;
    ret;
  }`,
);
write('x', Float32Array.of(1, 2, 3, 4));

const args = (...values) => values.flatMap((value) => ['--arg', value]);
const run = (file, kernel, ...flags) => ['run', file, '--kernel', kernel, ...onBackend, ...flags];
const axpy = (...flags) => run('axpy.ptx', 'axpy', '--grid', '2', '--block', '2,1,1', ...flags);

it('updates an inout file and leaves an in file alone', async () => {
  write('y', Float32Array.of(10, 20, 30, 40));
  const ran = await report(axpy(...args('f32:2.5', 'in:x', 'inout:y')));
  expect(ran).toMatchObject({ backend, outputs: [{ path: join(folder, 'y'), bytes: 16 }] });
  expect(ran.seconds).toBeGreaterThan(0);
  expect(floats('y')).toEqual([12.5, 25, 37.5, 50]);
  expect(floats('x')).toEqual([1, 2, 3, 4]);
});

it('zeroes an out file first, and reads an in file from a pipe', async () => {
  write('z', 'longer than the output, and not zero');
  const command = [
    process.execPath,
    cli.bin,
    ...axpy(...args('f32:-1', 'in:/dev/stdin', 'out:z:20')),
  ];
  const { ended } = cli.start('sh', ['-c', 'cat x | "$@"', 'sh', ...command]);
  expect(await ended).toMatchObject({ status: 0, stdout: expect.stringContaining('Wrote z') });
  expect(floats('z')).toEqual([-1, -2, -3, -4, 0]);
});

it.each([
  ['a missing kernel', run('axpy.ptx', 'absent'), /absent.*axpy/],
  ['a file that is not PTX', run('x', 'axpy'), /INVALID_(PTX|IMAGE)/],
  ['too few arguments', axpy(...args('f32:1', 'out:never:16')), /axpy/],
  ['an argument of the wrong type', axpy(...args('f64:1', 'in:x', 'out:never:16')), /f64/],
  ['a value out of range', axpy(...args('f32:1e99', 'in:x', 'out:never:16')), /fits in f32/],
  ['a missing input', axpy(...args('f32:1', 'in:absent', 'out:never:16')), /absent/],
  ['a folder as input', axpy(...args('f32:1', 'in:/', 'out:never:16')), /EISDIR.*'\/'/],
  ['a folder as output', axpy(...args('f32:1', 'out:never:16', 'out:/:16')), /is a folder/],
  ['an unwritable output', axpy(...args('f32:1', 'out:never:16', 'out:no/z:16')), /'no'/],
  ['too many threads', axpy('--block=1025', ...args('f32:1', 'in:x', 'out:never:16')), /1025/],
  ['a fault', axpy(...args('f32:1', 'u64:0', 'out:never:16')), /ILLEGAL_ADDRESS/],
])('writes nothing after %s', async (_, command, message) => {
  expect(await refusal(1, command)).toMatch(message);
  expect(existsSync(join(folder, 'never'))).toBe(false);
});

cli.describeWithNvrtc('from source', () => {
  write(
    'kernels.cu',
    `template <class T> __global__ void reverse(T *values) {
      extern __shared__ T staged[];
      staged[threadIdx.x] = values[threadIdx.x];
      __syncthreads();
      values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
    }
    extern "C" __global__ void greet(long long n) { printf("hello %lld\\n", n); }`,
  );

  it('runs a template with shared memory', async () => {
    write('r', Float32Array.of(1, 2, 3));
    await report(run('kernels.cu', 'reverse<float>', '--block=3', '--shared=12', '--arg=inout:r'));
    expect(floats('r')).toEqual([3, 2, 1]);
  });

  it('names the source line of a fault on the simulator', async () => {
    const command = ['run', 'kernels.cu', '--kernel=reverse<float>', '--backend=sim', '--block=3'];
    expect(await refusal(1, [...command, '--shared=8', '--arg=out:never:12'])).toMatch(
      /past the end of the dynamic shared memory.*kernels\.cu:3\)/,
    );
  });

  it("keeps a kernel's printf out of the JSON document", async () => {
    const greet = run('kernels.cu', 'greet', ...args('i64:-9007199254740993'));
    expect((await warpline(greet)).stdout).toContain('hello -9007199254740993\n');
    const { stdout, stderr } = await warpline([...greet, '--json']);
    expect(JSON.parse(stdout)).toMatchObject({ kernel: 'greet' });
    expect(stderr).toBe('hello -9007199254740993\n');
  });
});
