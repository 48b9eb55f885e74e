import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeGiven, missingCompiler } from '../native/testing/prerequisites';
import * as enums from './generated/enums';
import { driverPrototypes } from './generated/prototypes';
import * as structs from './generated/structs';
import { blasStatusName, resultName } from './result-names';

function headerFolder(version: number): string | undefined {
  const installed = join(__dirname, '../../../../.toolchain/cuda-13');
  return [installed, process.env.CUDA_HOME, process.env.CONDA_PREFIX, '/usr/local/cuda']
    .flatMap((prefix) =>
      prefix ? [join(prefix, 'targets/x86_64-linux/include'), join(prefix, 'include')] : [],
    )
    .filter((folder) => existsSync(join(folder, 'cuda.h')))
    .find((folder) =>
      readFileSync(join(folder, 'cuda.h'), 'utf8').includes(`#define CUDA_VERSION ${version}`),
    );
}

/** Spells each parameter's kind as a digit, from its real C type. */
const SIGNATURE = `
template <class T> constexpr int kind(T) { return sizeof(T); }
template <class T> constexpr int kind(T *) { return 6; }
constexpr int kind(const char *) { return 7; }
constexpr int kind(float) { return 5; }
template <class... P> constexpr bool takes(CUresult (*)(P...), const char *kinds) {
  return ((*kinds++ == '0' + kind(P{})) && ...) && !*kinds;
}`;
const DIGITS = { u8: 1, u16: 2, i32: 4, u32: 4, f32: 5, ptr: 6, handle: 6, text: 7, u64: 8 };

/** What the compiler says against the claims. */
function objections(folder: string, claims: string[], ...flags: string[]): string {
  const asserts = claims.map((claim) => `static_assert(${claim}, ${JSON.stringify(claim)});`);
  const input = ['#include <cuda.h>', '#include <stddef.h>', SIGNATURE, ...asserts].join('\n');
  const args = ['-w', '-fsyntax-only', '-x', 'c++', '-std=c++17', `-I${folder}`, ...flags, '-'];
  const { status, stderr } = spawnSync('cc', args, { input, encoding: 'utf8' });
  return status === 0 ? '' : stderr || 'The compiler failed';
}

function prototypeObjections(folder: string, version: number): string {
  const claims = Object.values(driverPrototypes)
    .filter(([, since]) => Number(since) <= version)
    .map(([symbol, , kinds]) => {
      const digits = kinds.replace(/\w+ ?/g, (kind) =>
        String.fromCharCode(48 + (DIGITS[kind.trim()] ?? parseInt(kind.slice('struct'.length)))),
      );
      return `takes(${symbol}, "${digits}")`;
    });
  expect(claims.length).toBeGreaterThan(300);
  // This macro makes the header declare every revision under its exported name.
  return objections(folder, claims, '-D__CUDA_API_VERSION_INTERNAL');
}

const [newest, oldest] = [headerFolder(13000), headerFolder(12000)];

describeGiven(newest ? missingCompiler : 'cuda.h 13.0', 'the bindings, by a C compiler', () => {
  const folder = newest as string;

  it('have the size, alignment and offsets of every struct', () => {
    const claims = Object.entries(structs).flatMap(([name, { size, align, fields }]) => [
      `sizeof(${name}) == ${size} && alignof(${name}) == ${align}`,
      ...Object.entries(fields).map(
        ([path, field]) =>
          `offsetof(${name}, ${path}) == ${field.offset} && sizeof(((${name} *)0)->${path}) == ${field.size}`,
      ),
    ]);
    expect(claims.length).toBeGreaterThan(500);
    expect(objections(folder, claims)).toBe('');
  });

  it('have the value of every enum member and integer macro', () => {
    const claims = Object.values(enums)
      .flatMap((members) => Object.entries(members))
      // These macros are pointers, which no constant expression can turn into integers.
      .filter(
        ([name]) => !/^CU_(STREAM_(LEGACY|PER_THREAD)|LAUNCH_PARAM_(?!.*AS_INT).*)$/.test(name),
      )
      .map(([name, value]) => `${name} == ${value}`);
    expect(claims.length).toBeGreaterThan(900);
    expect(objections(folder, claims)).toBe('');
  });

  it('have the parameters of every function', () => {
    expect(prototypeObjections(folder, 13)).toBe('');
  });

  it.each(['sizeof(CUlaunchConfig) == 1', 'takes(cuMemAlloc_v2, "64")', 'takes(cuInit, "44")'])(
    'would be faulted for %s',
    (claim) => expect(objections(folder, [claim])).toContain('static assertion failed'),
  );
});

describeGiven(oldest ? missingCompiler : 'cuda.h 12.0', 'the bindings, on CUDA 12.0', () => {
  it('name only symbols that it declares, with the same parameters', () => {
    expect(prototypeObjections(oldest as string, 12)).toBe('');
  });
});

it.each([
  ['cuMemAlloc', 'cuMemAlloc_v2', '3.2'],
  ['cuCtxCreate', 'cuCtxCreate_v2', '3.2'],
  ['cuMemPrefetchAsync', 'cuMemPrefetchAsync', '8.0'],
  ['cuEventElapsedTime', 'cuEventElapsedTime', '2.0'],
  ['cuGraphInstantiate', 'cuGraphInstantiateWithFlags', '11.4'],
  ['cuFuncGetParamInfo', 'cuFuncGetParamInfo', '12.4'],
])('binds %s to %s, from CUDA %s', (name, symbol, since) => {
  expect(driverPrototypes[name].slice(0, 2)).toEqual([symbol, since]);
});

it('names results, even those of a later driver', () => {
  expect([0, 2, 700, 123456].map(resultName)).toEqual([
    'CUDA_SUCCESS',
    'CUDA_ERROR_OUT_OF_MEMORY',
    'CUDA_ERROR_ILLEGAL_ADDRESS',
    'CUDA_ERROR_123456',
  ]);
  expect(blasStatusName(15)).toBe('CUBLAS_STATUS_NOT_SUPPORTED');
});
