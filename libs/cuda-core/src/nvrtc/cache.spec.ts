import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { useSandbox } from '../native/testing/prerequisites';
import { cacheKey } from './cache-key';
import { compile } from './compile';
import { cacheFolder, readEntry, writeEntry } from './disk-cache';
import { includedNames } from './includes';
import type { OfflineCompileOptions } from './options';
import { describeWithNvrtc, storedBy, storing } from './testing/nvrtc-suite';

const sandbox = useSandbox();
beforeEach(() => void (process.env.WARPLINE_CACHE_DIR = sandbox.path('cache')));

async function outcome(source: string, options?: OfflineCompileOptions) {
  const result = await compile(source, options);
  return [storedBy(result), result.cached ? 'cached' : 'compiled'];
}

describeWithNvrtc('the cache of compilations', () => {
  it('gives back all of a result', async () => {
    const source = 'template <int N> __global__ void k() { int unused; }';
    const options = { kind: 'cubin', arch: 'sm_80', nameExpressions: ['k<1>'] } as const;
    const first = await compile(source, options);
    expect(first.cached).toBe(false);
    expect(await compile(source, options)).toEqual({ ...first, cached: true });
  });

  it('misses when any option differs', async () => {
    const variants: OfflineCompileOptions[] = [
      {},
      { arch: 'sm_80' },
      { arch: 'sm_80', kind: 'cubin' },
      { defines: { A: 1 } },
      { headers: { 'a.h': '' } },
      { flags: ['--use_fast_math'] },
      { maxRegisters: 32 },
      { fileName: 'other.cu' },
      { nameExpressions: ['store'] },
    ];
    for (const options of variants)
      expect(await outcome(storing(1), options)).toEqual([1, 'compiled']);
    expect(await outcome(storing(1))).toEqual([1, 'cached']);
  });

  it('follows headers on disk: nested, edited, and hidden by a new one', async () => {
    const options = {
      fileName: sandbox.path('src/main.cu'),
      includePaths: [sandbox.path('first'), sandbox.path('second')],
    };
    const source = `#include "sub/outer.h"\n${storing('VALUE')}`;
    sandbox.write('src/sub/outer.h', '#include "inner.h"');
    sandbox.write('second/inner.h', '#define VALUE 1');
    expect(await outcome(source, options)).toEqual([1, 'compiled']);
    expect(await outcome(source, options)).toEqual([1, 'cached']);
    for (const [i, folder] of ['second', 'first', 'src/sub'].entries()) {
      sandbox.write(`${folder}/inner.h`, `#define VALUE ${i + 2}`);
      expect(await outcome(source, options)).toEqual([i + 2, 'compiled']);
    }
  });

  it('follows a path that leaves a linked folder', async () => {
    mkdirSync(sandbox.path('real/inner'), { recursive: true });
    symlinkSync(sandbox.path('real/inner'), sandbox.path('link'));
    const source = `#include "${sandbox.path('link')}/../v.h"\n${storing('VALUE')}`;
    for (const value of [1, 2]) {
      sandbox.write('real/v.h', `#define VALUE ${value}`);
      expect(await outcome(source)).toEqual([value, 'compiled']);
    }
  });

  it('is not used where an include cannot be followed', async () => {
    const header = sandbox.path('v.h');
    for (const value of [1, 2]) {
      sandbox.write('v.h', `#define VALUE ${value}`);
      const byMacro = outcome(`#include NAME\n${storing('VALUE')}`, {
        defines: { NAME: `"${header}"` },
      });
      const byFlag = outcome(storing('VALUE'), { flags: [`--pre-include=${header}`] });
      expect(await Promise.all([byMacro, byFlag])).toEqual(Array(2).fill([value, 'compiled']));
    }
  });

  it('replaces a damaged entry', async () => {
    await compile(storing(7777));
    const [shard] = readdirSync(sandbox.path('cache/nvrtc'));
    const folder = sandbox.path(`cache/nvrtc/${shard}`);
    const entry = join(folder, readdirSync(folder)[0]);
    const good = readFileSync(entry, 'utf8');
    for (const damaged of ['', good.slice(0, -9), good.replace('7777;', '7778;')]) {
      writeFileSync(entry, damaged);
      expect(await outcome(storing(7777))).toEqual([7777, 'compiled']);
    }
    expect(await outcome(storing(7777))).toEqual([7777, 'cached']);
  });

  it('compiles all the same with a home that cannot be written, or with the cache off', async () => {
    expect(await outcome(storing(3), { cache: false })).toEqual([3, 'compiled']);
    expect(existsSync(sandbox.path('cache'))).toBe(false);
    // Nothing can be made under a file, not even by root.
    Object.assign(process.env, {
      WARPLINE_CACHE_DIR: '',
      XDG_CACHE_HOME: '',
      HOME: sandbox.write('home'),
    });
    expect(await outcome(storing(3))).toEqual([3, 'compiled']);
    expect(await outcome(storing(3))).toEqual([3, 'compiled']);
  });
});

it('is keyed by the compiler, and by the working folder only with debug information', async () => {
  const libraries = [sandbox.write('libnvrtc.so.12', 'one')];
  const base = {
    source: '',
    fileName: 'k.cu',
    headers: [],
    nameExpressions: [],
    wantsCubin: false,
  };
  const key = (cwd: string, flags: string[] = []) => cacheKey({ ...base, libraries, flags, cwd });
  const before = await key('/a');
  expect(await key('/b')).toBe(before);
  expect(await key('/a', ['-lineinfo'])).not.toBe(await key('/b', ['-lineinfo']));
  sandbox.write('libnvrtc.so.12', 'another');
  expect(await key('/a')).not.toBe(before);
});

it('drops the entries used longest ago, and no other file', async () => {
  const folder = sandbox.path('cache');
  const keys = ['a1', 'a2', 'a3'].map((key) => key.padEnd(64, '0'));
  const notes = sandbox.write('cache/a/notes.txt', 'x'.repeat(1000));
  for (const [i, key] of keys.slice(0, 2).entries()) {
    await writeEntry(folder, key, i, 150);
    utimesSync(join(folder, 'a', key), i + 1, i + 1);
  }
  await readEntry(folder, keys[0]);
  await writeEntry(folder, keys[2], 2, 150);
  expect(await Promise.all(keys.map((key) => readEntry(folder, key)))).toEqual([0, undefined, 2]);
  expect(existsSync(notes)).toBe(true);
});

it('lies where the environment says', () => {
  Object.assign(process.env, { WARPLINE_CACHE_DIR: '/w', XDG_CACHE_HOME: '/x', HOME: '/h' });
  const folders = ['WARPLINE_CACHE_DIR', 'XDG_CACHE_HOME', 'HOME'].map((name) => {
    const folder = cacheFolder();
    delete process.env[name];
    return folder;
  });
  expect(folders).toEqual(['/w/nvrtc', '/x/warpline/nvrtc', '/h/.cache/warpline/nvrtc']);
  expect([cacheFolder(), cacheFolder('/own')]).toEqual([undefined, '/own']);
});

it.each([
  ['#include <a.h>\r\n  #  include"b.h" // c', ['a.h', 'b.h']],
  ['#/* x */inc\\\nlude /* y\n */ "a.h"', ['a.h']],
  ['// #include NAME\n/*\n#include NAME\n*/', []],
  ['auto s = "/*"; char q = \'"\';\n#include "a.h"\n// */', ['a.h']],
  ['auto s = R"x(" /* )x";\n#include "a.h"', ['a.h']],
  ['#if __has_include(<a.h>)', ['a.h']],
  ['#include <a//b.h>', undefined],
  ['#include NAME', undefined],
  ['auto built = __TIME__;', undefined],
])('finds the includes of %j', (source, names) => {
  expect(includedNames(source)).toEqual(names);
});
