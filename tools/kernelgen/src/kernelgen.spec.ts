import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { findNvrtc, generateModule } from '@warpline/cuda-core';
import { findKernelFolders, findStaleFiles, refresh } from './generate';

jest.mock('@warpline/cuda-core', () => {
  const core = jest.requireActual('@warpline/cuda-core');
  return { ...core, generateModule: jest.fn(core.generateModule) };
});

let root: string;
let folder: string;
const write = (name: string, text: string) => writeFileSync(join(folder, name), text);

beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), 'kernelgen-test-'));
  folder = join(root, 'src/kernels');
  process.env.WARPLINE_CACHE_DIR = join(root, '.cache');
  mkdirSync(folder, { recursive: true });
});
afterEach(() => rmSync(root, { recursive: true }));

it('finds the kernels folders of source code only', () => {
  for (const other of ['dist', 'node_modules', '.cache']) {
    mkdirSync(join(root, other, 'kernels'), { recursive: true });
  }
  expect(findKernelFolders(root)).toEqual([folder]);
});

function hasNvrtc() {
  try {
    return findNvrtc().version === '12.0';
  } catch {
    return false;
  }
}

(hasNvrtc() ? describe : describe.skip)('generating (needs NVRTC 12.0)', () => {
  const stale = async (where = folder) =>
    (await findStaleFiles(where)).map(({ path }) => basename(path));
  const generate = async () => (await findStaleFiles(folder)).forEach(refresh);
  const output = (name: string) => readFileSync(join(folder, 'generated', name), 'utf8');

  it('writes ISA 8.0 for sm_70 or the declared target, and a manifest', async () => {
    write(
      'grid-sync.cu',
      'extern "C" __global__ void one() {}\nextern "C" __global__ void two() {}',
    );
    write(
      'hopper.cu',
      '// @target sm_90\r\n// @options -DNAME=three\r\nextern "C" __global__ void NAME() {}',
    );
    await generate();
    expect(output('grid-sync.ts')).toMatch(
      /`\.version 8\.0\n\.target sm_70\n[^]*entries: \[.one.,.two.\]/,
    );
    expect(output('hopper.ts')).toMatch(/\.target sm_90\n[^]*entries: \[.three.\]/);
    expect(output('index.ts')).toContain('manifest = [gridSyncModule, hopperModule]');
  });

  it('leaves out constants that no code uses, and keeps the variables', async () => {
    write(
      'a.cu',
      `struct S { static constexpr int idle = 3; };
      namespace n { __device__ int used; }
      __device__ int forTheHost;
      extern "C" __global__ void a() { n::used = S::idle; }`,
    );
    await generate();
    expect(output('a.ts').match(/(?<=^\.global .* )\w+(?=( = .*)?;)/gm)).toEqual([
      'forTheHost',
      '_ZN1n4usedE',
    ]);
  });

  it('is stale after a header is edited or a source removed, but not after a move', async () => {
    write(
      'check.cuh',
      '__device__ int (*other)();\n__device__ int check(int *p) { assert(other()); return 1; }',
    );
    write('a.cu', '#include "check.cuh"\nextern "C" __global__ void a(int *p) { *p = check(p); }');
    await generate();
    cpSync(folder, join(root, 'moved/kernels'), { recursive: true });
    expect(await stale(join(root, 'moved/kernels'))).toEqual([]);
    write('check.cuh', '__device__ int check(int *p) { return 2; }');
    expect(await stale()).toEqual(['a.ts', 'index.ts']);
    rmSync(join(folder, 'a.cu'));
    expect(await stale()).toEqual(['a.ts', 'index.ts']);
    await generate();
    expect(await stale()).toEqual([]);
  });

  it('keeps a module when NVRTC only chooses other instructions, but not after an edit', async () => {
    const source = 'extern "C" __global__ void a(int *p) { *p = 41; }';
    write('a.cu', source);
    await generate();
    const text = output('a.ts');
    const compileOnceAs = (from, to) =>
      jest
        .mocked(generateModule)
        .mockResolvedValueOnce({ exportName: 'aModule', text: text.replace(from, to) } as any);
    compileOnceAs('mov.u32', 'mov.b32');
    expect(await stale()).toEqual([]);
    compileOnceAs('.version 8.0', '.version 8.1');
    expect(await stale()).toContain('a.ts');

    write('generated/a.ts', text.replace(', 41;', ', 42;'));
    expect(await stale()).toEqual(['a.ts']);
    write('generated/a.ts', text);
    write('a.cu', source.replace('41', '42'));
    expect(await stale()).toContain('a.ts');
  });

  it.each([
    ['a.cu', '\n__global__ void a() { nope; }', /a\.cu\(2\): error/],
    ['a.cu', '__global__ void a(int *p) { *p = __dp4a(*p, *p, 0); }', /dp4a.*never defined/],
    ['index.cu', '', /needs a name/],
  ])('refuses %s holding %j', async (name, source, message) => {
    write(name, source);
    await expect(stale()).rejects.toThrow(message);
  });
});
