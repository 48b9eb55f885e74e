import { once } from 'node:events';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { openCuda } from '@warpline/cuda-core';
import * as cli from '../testing/cli';

const { folder, noDriver, read, refusal, report, warpline, write } = cli;
const source = 'extern "C" __global__ void store(int *p) { *p = 7; }\n';
write('store.cu', source);

it('exits 3 without NVRTC, saying where it looked', async () => {
  const WARPLINE_LIBNVRTC = '/nowhere/libnvrtc.so.12';
  const message = await refusal(3, ['compile', 'store.cu'], { WARPLINE_LIBNVRTC });
  expect(message).toContain(WARPLINE_LIBNVRTC);
  expect(message).not.toContain('--backend');
});

it.each([
  [['absent.cu'], 1, /absent.cu/],
  [['.', '-o', 'a.ts'], 1, /must be a file, not '.'/],
  [['store.cu', '--output', './store.cu'], 2, /the source itself/],
  [['store.cu', '--output', 'store.cubin'], 2, /needs --arch/],
  [['store.cu', '-o', 'store.cjs'], 2, /not .cjs/],
  [['store.cu', '--arch', 'sm_80,sm_90'], 2, /several targets/],
])('refuses %j', async (args, status, message) => {
  expect(await refusal(status, ['compile', ...args])).toMatch(message);
  expect(read('store.cu').toString()).toBe(source);
});

cli.describeWithNvrtc('compiling', () => {
  it('writes PTX beside the source, with no driver', async () => {
    const { output } = await report(['compile', 'store.cu'], noDriver);
    expect(output).toBe(join(folder, 'store.ptx'));
    expect(read('store.ptx').toString()).toContain('.entry store(');
  });

  it('writes a cubin for an architecture', async () => {
    const compiled = await report(['compile', 'store.cu', '--arch', 'sm_90', '-o', 'a.cubin']);
    expect(compiled).toMatchObject({ kind: 'cubin', arch: 'sm_90', bytes: read('a.cubin').length });
    expect(read('a.cubin').toString('latin1', 0, 4)).toBe('\x7fELF');
  });

  it('takes macros, and headers from beside the source and from other folders', async () => {
    for (const name of ['src', 'include']) mkdirSync(join(folder, name));
    write('src/near.h', '#define NEAR 4000');
    write('include/far.h', '#define FAR 300');
    const includes = '\uFEFF#include "near.h"\r\n#include <far.h>\r\n';
    write('src/sum.cu', includes + source.replace('7', 'NEAR + FAR + TWENTY + ONE'));
    await report(['compile', 'src/sum.cu', '-I', 'include', '-D', 'TWENTY=20', '-DONE']);
    expect(read('src/sum.ptx').toString()).toMatch(/\b4321\b/);
  });

  it('writes a module for several targets, with the instances that the file and the flags choose', async () => {
    write(
      'a`b.cu',
      '// @instance k<int>\r\ntemplate <class T> __global__ void k(const T *p) { asm("// `${x}` \\\\"); }',
    );
    const args = ['a`b.cu', '-o', '2d-ops.ts', '--arch', 'sm_90a,sm_80', '--instance', 'k<double>'];
    const { kernels, targets } = await report(['compile', ...args], noDriver);
    expect(targets).toEqual(['sm_80', 'sm_90a']);
    expect(Object.fromEntries(kernels.map(({ name, parameters }) => [name, parameters]))).toEqual({
      'k<int>': ['const int *p'],
      'k<double>': ['const double *p'],
    });
    const module = require(join(folder, '2d-ops.ts'))._2dOpsModule;
    expect(module).toMatchObject({ source: 'a`b.cu', target: 'sm_80' });
    expect(module.laterTargets[0].ptx).toMatch(/^\.target sm_90a$[^]*`\$\{x\}` \\$/m);
  });

  it("writes a module whose faults name the user's line, with no path of this machine", async () => {
    const add = 'h[0] = __hadd(h[1], h[2]);';
    write('größe.cu', `#include <cuda_fp16.h>\n__global__ void k(__half *h) {\n${add}\n}`);
    await report(['compile', 'größe.cu', '-o', 'lines.ts'], noDriver);
    const { linesModule } = require(join(folder, 'lines.ts'));
    expect(linesModule.ptx.match(/\.file.*/g)).toEqual(['.file\t1 "größe.cu"']);
    using ctx = openCuda({ simulator: {} }).device(0).primaryContext();
    ctx.loadModule(linesModule).kernel('k').launch({ grid: 1, block: 1 }, null);
    await expect(ctx.synchronize()).rejects.toThrow('(größe.cu:3)');
  });

  it('writes a module for plain JavaScript', async () => {
    write(
      'plain.cu',
      '  //@instance k<1>\ntemplate <int> __global__ void k() {} __global__ void __proto__() {}',
    );
    await report(['compile', 'plain.cu', '-o', 'plain.mjs'], noDriver);
    const script = `import('./plain.mjs').then((m) => console.log(Object.keys(m.plainModule.kernels).sort() + ''))`;
    const { stdout } = await cli.start(process.execPath, ['-e', script]).ended;
    expect(stdout).toBe('__proto__,k<1>\n');
  });

  it('writes the same module in every process, also from a source with only templates', async () => {
    write('same.cu', 'static __device__ int n;\ntemplate <int N> __global__ void k() { n += N; }');
    const texts = ['first', 'second'].map(async (name) => {
      const args = ['compile', 'same.cu', '-o', `${name}/same.ts`, '--instance', 'k<1>'];
      mkdirSync(join(folder, name));
      await report(args, { WARPLINE_CACHE_DIR: join(folder, name) });
      return read(`${name}/same.ts`).toString();
    });
    expect(await texts[0]).toBe(await texts[1]);
  });

  it('refuses a kernel whose parameters differ between targets', async () => {
    write('odd.cu', 'struct S { char a[__CUDA_ARCH__]; }; __global__ void k(S) {}');
    const args = ['compile', 'odd.cu', '-o', 'odd.ts', '--arch', 'sm_80', '--arch', 'sm_90'];
    expect(await refusal(1, args)).toMatch(/Kernel k .* different parameters/);
  });

  it('watches the source and its headers, and outlasts an error', async () => {
    write('watched.cu', `#include "later.h"\n${source.replace('7', 'VALUE')}`);
    const args = [cli.bin, 'compile', 'watched.cu', '-o', 'watched.ts', '--watch'];
    const { child, ended } = cli.start(process.execPath, args);
    expect(`${await once(child.stderr, 'data')}`).toContain('later.h');
    for (const value of [4321, 8765]) {
      write('later.h', `#define VALUE ${value}`);
      do await once(child.stdout, 'data');
      while (!read('watched.ts').includes(`${value};`));
    }
    child.kill('SIGINT');
    await ended;
  });

  it('gives the first error with its line, and the rest when asked', async () => {
    write('bad.cu', '__global__ void k() {\n  first = 1;\n  second = 2;\n}\n');
    expect(await refusal(1, ['compile', 'bad.cu'])).toMatch(/bad.cu:2: .*"first"/);
    expect((await warpline(['compile', 'bad.cu', '--verbose'])).stderr).toContain('"second"');
    expect(existsSync(join(folder, 'bad.ptx'))).toBe(false);
  });
});
