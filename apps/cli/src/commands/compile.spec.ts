import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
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
  [['store.cu', '--output', './store.cu'], 2, /the source itself/],
  [['store.cu', '--output', 'store.cubin'], 2, /needs --arch/],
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

  it('gives the first error with its line, and the rest when asked', async () => {
    write('bad.cu', '__global__ void k() {\n  first = 1;\n  second = 2;\n}\n');
    expect(await refusal(1, ['compile', 'bad.cu'])).toMatch(/bad.cu:2: .*"first"/);
    expect((await warpline(['compile', 'bad.cu', '--verbose'])).stderr).toContain('"second"');
    expect(existsSync(join(folder, 'bad.ptx'))).toBe(false);
  });
});
