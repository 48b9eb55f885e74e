import { compile } from './compile';
import { describeWithNvrtc } from './testing/nvrtc-suite';

const kernelsOf = async (source, options = {}) =>
  (await compile(source, { cache: false, ...options })).kernels;
const bytes = (length) => ({ array: 'u8', length });

describeWithNvrtc("kernels' C++ types", () => {
  it('are told for every kind of parameter', async () => {
    const cases = [
      ['const __half *a', { pointer: 'f16', const: true }],
      ['__nv_bfloat162 *b', { pointer: 'bf16' }],
      ['__nv_bfloat16 c', 'bf16'],
      ['float4 *d', { pointer: 'f32' }],
      ['uint4 *e', { pointer: 'void' }],
      ['char *f', { pointer: 'void' }],
      ['uint8_t *g', { pointer: 'u8' }],
      ['float **h', { pointer: 'void' }],
      ['double (*i)[4]', { pointer: 'f64' }],
      ['Opaque *j', { pointer: 'void' }],
      ['Node *k', { pointer: 'void' }],
      ['size_t l', 'u64'],
      ['bool m', 'bool'],
      ['Sign n', 'i32'],
      ['Label label', 'u8'],
      ['Label *labels', { pointer: 'void' }],
      ['Either o', bytes(8)],
      ['Bits p', bytes(4)],
      ['const CUtensorMap q', 'tensorMap'],
      [
        'Packed r',
        {
          bytes: 5,
          fields: [
            { name: 'c', offset: 0, type: 'i8' },
            { name: 'x', offset: 1, type: 'f32' },
          ],
        },
      ],
    ];
    const { k } = await kernelsOf(`
      #include <cuda.h>
      #include <cuda_bf16.h>
      #include <cuda_fp16.h>
      struct Opaque;
      struct Node { Node *next; float value; };
      enum Sign { Minus = -1, Plus = 1 };
      enum class Label : unsigned char { None };
      union Either { int i; double d; };
      struct Bits { int low : 3, high : 5; };
      struct __attribute__((packed)) Packed { char c; float x; };
      extern "C" __global__ void k(${cases.map(([cpp]) => cpp)}) {}`);
    expect(k.parameters.map(({ cpp, type }) => [cpp, type])).toEqual(cases);
  });

  it('go by name expression, then by a unique name, then by symbol', async () => {
    const source = `
      template <int N> __global__ void chosen() {}
      template <int N> __global__ void __launch_bounds__(sizeof(int) * 16) forgotten(int) {}
      // template <int N> __global__ void commented() {}
      __global__ void plain() {}
      __global__ void twice(int) {}
      __global__ void twice(float) {}`;
    const { kernels, log } = await compile(source, {
      nameExpressions: ['chosen<1 + 1>'],
      cache: false,
    });
    expect(Object.keys(kernels).sort()).toEqual([
      '_Z5twicef',
      '_Z5twicei',
      'chosen<1 + 1>',
      'plain',
    ]);
    expect(log).toMatch(/^kernel.cu: warning: kernel template forgotten is left out.*$/);
  });

  it('are told for kernels that macros write, which NVRTC 12.0 leaves with no debug information', async () => {
    const many = Array.from({ length: 150 }, (_, i) => `KERNEL(k${i}, float)`).join(' ');
    const kernels = await kernelsOf(
      `#include <cuda_fp16.h>
      namespace shapes { struct Pair { char a; double b; }; }
      template <class T> __device__ void clear(T *p) { *p = T(); }
      template <class T> __global__ void chosen(T *p) { clear(p); }
      __global__ void plain() {}
      #define KERNEL(name, T) extern "C" __global__ void __launch_bounds__(64) \\
        name(const T *__restrict__ x, T *y, const __grid_constant__ shapes::Pair pair) { clear(y); }
      KERNEL(halves, __half) ${many}`,
      { nameExpressions: ['chosen<int>'] },
    );
    const typesOf = (name) => kernels[name].parameters.map(({ type }) => type);
    expect(Object.keys(kernels)).toHaveLength(153);
    expect(['plain', 'chosen<int>'].map(typesOf)).toEqual([[], [{ pointer: 'i32' }]]);
    expect(typesOf('halves')).toMatchObject([
      { pointer: 'f16', const: true },
      { pointer: 'f16' },
      { bytes: 16, fields: [{ name: 'a' }, { name: 'b', offset: 8, type: 'f64' }] },
    ]);
  });

  it('are unknown, and no error, where the source refuses -G', async () => {
    const source = '#ifdef __CUDACC_DEBUG__\n#error\n#endif\n__global__ void k(int) {}';
    const { kernels, ptx } = await compile(source, { cache: false });
    expect([kernels, ptx]).toEqual([{}, expect.stringContaining('.entry _Z1ki')]);
  });
});
