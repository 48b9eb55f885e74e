import { pathToFileURL } from 'node:url';
import { compile, f32, i32, ptr } from '../..';
import { useSandbox } from '../../native/testing/prerequisites';
import { describeWithNvrtc } from '../../nvrtc/testing/nvrtc-suite';
import { one, useRig } from '../../testing/rig';

const rig = useRig();
const sandbox = useSandbox();

const common = `
  template <class T> __noinline__ __device__ T twice(T x) { return 2 * x; }
  static __device__ volatile int own[] = { OWN, 0 };`;
const unit = (OWN, source) =>
  compile(common + source, {
    relocatable: true,
    cache: false,
    defines: { OWN },
    flags: ['-lineinfo'],
  });
const main = () =>
  unit(
    1,
    `
    extern __device__ int scale;
    __device__ int helper(int);
    __global__ void run(int *out) { *out = scale * helper(twice(own[0])); }`,
  );
const library = () =>
  unit(30, '__device__ int scale = 7;\n__device__ int helper(int x) { return twice(own[0]) + x; }');

describeWithNvrtc('modules from several sources', () => {
  it('link, sharing what is extern and keeping apart what is static', async () => {
    const module = rig.ctx.link([await main(), await library()]);
    const out = rig.ctx.alloc(i32, 1);
    module.global('scale', i32).fill(100);
    module.kernel('run').launch(one, out);
    expect([...(await out.download())]).toEqual([6200]);
    expect(() => module.kernel('run', [ptr(f32)])).toThrow('is int *out');
  });

  it('give kernels that share a name by their symbols', async () => {
    const parts = ['a', 'b'].map((space) =>
      unit(0, `namespace ${space} { __global__ void k() {} }`),
    );
    const module = rig.ctx.link(await Promise.all(parts));
    expect(() => module.kernel('k')).toThrow('NOT_FOUND');
    expect(module.kernel('_ZN1a1kEv').name).toBe('_ZN1a1kEv');
  });

  it('name a symbol that is missing or defined twice', async () => {
    const [a, b] = [await main(), await library()];
    expect(() => rig.ctx.link([a])).toThrow(/Undefined reference to '(scale|_Z6helperi)'/);
    expect(() => rig.ctx.link([a, b, b])).toThrow(/Multiple definition of '(scale|_Z6helperi)'/);
    expect(() => rig.ctx.link([])).toThrow('at least one');
  });

  it('compile from a file, and are checked against their C++ types', async () => {
    sandbox.write('half.h', '#include <cuda_fp16.h>');
    const path = sandbox.write(
      'k.cu',
      '#include "half.h"\nextern "C" __global__ void k(const __half *x) {}',
    );
    const module = await rig.ctx.compileFile(pathToFileURL(path), { cache: false });
    expect(() => module.kernel('k', [ptr(f32)])).toThrow(
      'const __half *x, which calls for ptr(f16)',
    );
    await expect(rig.ctx.compileFile(`${path}x`)).rejects.toMatchObject({ code: 'ENOENT' });
  });
});
