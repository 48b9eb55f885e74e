import { useSandbox } from '../native/testing/prerequisites';
import { compile } from './compile';
import { compileFor } from '../api/module/compile-for';
import { describeWithNvrtc, storedBy, storing } from './testing/nvrtc-suite';

const sandbox = useSandbox();
beforeEach(() => void (process.env.WARPLINE_CACHE_DIR = sandbox.path('cache')));

const ELF = [0x7f, 0x45, 0x4c, 0x46];

describeWithNvrtc('compile', () => {
  it('makes PTX by default, from a source with a BOM and CRLF too', async () => {
    const result = await compile(`\uFEFF// größe\r\n${storing(41)}\r\n`, { arch: 'sm_80' });
    expect(result).toMatchObject({ kind: 'ptx', arch: 'sm_80', image: result.ptx, log: '' });
    expect(result.ptx).toMatch(/^\.target sm_80$/m);
    expect(storedBy(result)).toBe(41);
  });

  it('makes PTX that loads from `asm` with a comment in any script', async () => {
    const source = storing('[] { asm volatile("// größe"); return 40; }()');
    const result = await compile(source);
    expect(result.ptx).toMatch(/\/\/ gr\?+e/);
    expect(storedBy(result)).toBe(40);
  });

  it('makes a cubin, and gives its PTX too', async () => {
    const result = await compile(storing(42), { kind: 'cubin', arch: 'sm_90a' });
    expect([...result.image.slice(0, 4)]).toEqual(ELF);
    expect(result.image).toBeInstanceOf(Uint8Array);
    expect(storedBy(result)).toBe(42);
  });

  it('compiles for what a backend takes', async () => {
    const device = { computeCapability: { major: 9, minor: 0 }, driverVersion: 99000 };
    const [ptx, cubin] = await Promise.all([
      compileFor({ ...device, images: ['ptx'] }, storing('__CUDA_ARCH__')),
      compileFor({ ...device, images: ['ptx', 'cubin'] }, storing('__CUDA_ARCH__')),
    ]);
    expect([ptx.kind, cubin.kind, storedBy(ptx), storedBy(cubin)]).toEqual([
      'ptx',
      'cubin',
      900,
      900,
    ]);
  });

  it("takes headers and defines, even a T that NVRTC's own header uses", async () => {
    const result = await compile(`#include "lib/a.h"\n${storing('A + ADD(sizeof(T), ON)')}`, {
      headers: { 'lib/a.h': '#include <b.h>\n#define A (B * 100)', 'b.h': '#define B N' },
      defines: { N: 3, T: 'unsigned short', ON: true, 'ADD(x, y)': 'x * 10 + y' },
    });
    expect(storedBy(result)).toBe(321);
  });

  it("lets NDEBUG reach NVRTC's own assert", async () => {
    const source = storing('(assert(p), 1)');
    expect((await compile(source)).ptx).toContain('__assertfail');
    expect((await compile(source, { defines: { NDEBUG: 1 } })).ptx).not.toContain('__assertfail');
  });

  it('says what to use in place of a C++ header', async () => {
    await expect(compile('#include <utility>')).rejects.toThrow('<cuda/std/utility>');
  });

  it('refuses a controller in place of its signal', async () => {
    const options = { signal: new AbortController() as never };
    await expect(compile(storing(1), options)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  });

  it("finds the toolkit's headers", async () => {
    const source = `#include <cuda_fp16.h>\n${storing('sizeof(__half2)')}`;
    expect(storedBy(await compile(source))).toBe(4);
    expect(await compile(source)).toMatchObject({ cached: true });
  });

  it('instantiates name expressions', async () => {
    const source =
      '// @instance fill<float, 3>\ntemplate <class T, int N> __global__ void fill(T *p) { *p = N; }';
    const { names, ptx } = await compile(source, {
      nameExpressions: ['fill<int, 4>'],
    });
    expect([...names]).toEqual([
      ['fill<float, 3>', '_Z4fillIfLi3EEvPT_'],
      ['fill<int, 4>', '_Z4fillIiLi4EEvPT_'],
    ]);
    expect(ptx).toContain('.entry _Z4fillIiLi4EEvPT_');
  });

  it('caps registers in PTX, except under launch bounds', async () => {
    const bounded = 'extern "C" __global__ __launch_bounds__(64) void bounded() {}';
    const { ptx } = await compile(storing(1) + bounded, { maxRegisters: 32 });
    expect(ptx).toMatch(/\.entry store\([^)]*\)\s*\.maxnreg 32\s*\{/);
    expect(ptx.match(/\.maxnreg/g)).toHaveLength(1);
  });

  it('gives warnings in the log', async () => {
    const { log } = await compile('__global__ void k() { int unused; }');
    expect(log).toContain('"unused" was declared but never referenced');
  });

  it.each([
    ['the source', `\n\n${storing('nope')}`, { fileName: 'my (1).cu' }, 'my (1).cu', 3, 'nope'],
    [
      'a source with defines',
      `\n${storing('nope')}`,
      { defines: { A: 1, B: 2 } },
      'kernel.cu',
      2,
      'nope',
    ],
    ['a header', '#include "h.cuh"', { headers: { 'h.cuh': '\n#error nope' } }, 'h.cuh', 2, 'nope'],
    ['an include', '#include "nope.h"', {}, 'kernel.cu', 1, 'nope.h'],
    ['a flag', storing(1), { flags: ['--nope'] }, undefined, undefined, '--nope'],
    ['a name expression', storing(1), { nameExpressions: ['nope'] }, undefined, undefined, 'nope'],
  ])('reports an error in %s', async (_, source, options, file, line, cause) => {
    const error = await compile(source, options).catch((error) => error);
    expect(error).toMatchObject({ name: 'CompileError', code: 'COMPILE_FAILED', file, line });
    expect(error.message).toContain(cause);
    expect(error.message).not.toContain('\n');
    expect(error.log).toContain(cause);
  });

  it('has the stack for a deep template', async () => {
    const depth = `template <int N> struct Depth { static const int value = Depth<N - 1>::value + 1; };
      template <> struct Depth<0> { static const int value = 0; };\n`;
    expect(storedBy(await compile(depth + storing('Depth<190>::value')))).toBe(190);
  });

  it('outlives a source that crashes the compiler', async () => {
    const nested = `${'('.repeat(300_000)}1${')'.repeat(300_000)}`;
    await expect(compile(storing(nested))).rejects.toMatchObject({ name: 'CompileError' });
    expect(storedBy(await compile(storing(5)))).toBe(5);
  });

  it('keeps many compilations apart, and aborts only those asked, running or waiting', async () => {
    const controller = new AbortController();
    const results = Array.from({ length: 12 }, (_, i) =>
      compile(storing(100 + i), {
        cache: false,
        signal: i % 3 ? controller.signal : undefined,
      }).then(storedBy, (error) => error.code),
    );
    await new Promise(setImmediate);
    controller.abort();
    expect(await Promise.all(results)).toEqual(
      results.map((_, i) => (i % 3 ? 'ABORTED' : 100 + i)),
    );
  });

  it('works under fake timers', async () => {
    jest.useFakeTimers();
    try {
      expect(storedBy(await compile(storing(6)))).toBe(6);
    } finally {
      jest.useRealTimers();
    }
  });
});

it.each([
  ['The source', 'a\0b', {}],
  ['The source', 5, {}],
  ['arch', '', { arch: '9.0' }],
  ['kind', '', { kind: 'fatbin' }],
  ['maxRegisters', '', { maxRegisters: 256 }],
  ['flags', '', { flags: '-G' }],
  ['The architecture', '', { flags: ['-arch=sm_80'] }],
  ['headers', '', { headers: new Map() }],
  ["A macro's name", '', { defines: { 'A B': 1 } }],
  ['defines.A', '', { defines: { A: '1\n#error' } }],
  ['defines.A', '', { defines: { A: '1 \\' } }],
  ['defines.A', '', { defines: { A: NaN } }],
  ['cache', '', { cache: 1 }],
])('refuses a wrong value for %s', async (what, source: any, options: any) => {
  await expect(compile(source, options)).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringContaining(`${what} must be`),
  });
});
