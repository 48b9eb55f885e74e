import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chooseBindings, parseRevisions } from './bindings';
import { emitStructs } from './emit-data';
import { findHeaders } from './find-headers';
import { generate } from './generate';
import { parseHeader } from './header';

const HEADER = `
#define cuAlloc cuAlloc_v2
#define cuAdvise PTSZ(cuAdvise_v2)
typedef unsigned long long Address;
typedef struct Stream_st *Stream;
typedef void (*Callback)(void *data, int size);
typedef enum Kind_enum { KIND_A = 0 , KIND_B = (1 << 2), } Kind;
typedef struct Place_st { Kind kind; int id; } Place_v1;
typedef Place_v1 Place;
typedef struct Config_st { Place place; union { int a; char b[4]; }; int reserved[2]; } Config;
CUresult cuAlloc_v2(Address *out, size_t bytes, Stream stream, Kind kind, const char *name, Callback done);
CUresult cuAdvise_v2(Address address, const Place *place);
__attribute__((deprecated)) CUresult cuByValue(Place place);
CUresult cuLate(void);`;
const LEGACY = 'CUresult cuAdvise(Address address, int device);';
const TYPEDEFS = [
  'cuAlloc_v3020',
  'cuAlloc_v2000',
  'cuAdvise_v12020',
  'cuAdvise_v8000',
  'cuAdvise_v7000_ptsz',
  'cuByValue_v2000',
  'cuLate_v12040',
]
  .map((name) => `typedef CUresult (CUDAAPI *PFN_${name})();`)
  .join('\n');

it('binds the newest revision that CUDA 12.0 has', () => {
  const bindings = chooseBindings(
    parseHeader(HEADER),
    parseHeader(LEGACY),
    parseRevisions(TYPEDEFS),
  );
  const rows = bindings.map(({ name, symbol, since, parameters }) =>
    [name, symbol, since, ...parameters.map(({ kind }) => kind)].join(' '),
  );
  expect(rows).toEqual([
    'cuAlloc cuAlloc_v2 3020 ptr u64 handle i32 text ptr',
    'cuAdvise cuAdvise 8000 u64 i32',
    'cuAdvise_v2 cuAdvise_v2 12020 u64 ptr',
    'cuByValue cuByValue 2000 struct',
    'cuLate cuLate 12040',
  ]);
});

it('refuses a struct of floats by value, which the C ABI passes in other registers', () => {
  const header = parseHeader(HEADER.replace('int id;', 'float id;'));
  const choose = () => chooseBindings(header, parseHeader(LEGACY), parseRevisions(TYPEDEFS));
  expect(choose).toThrow('Cannot pass "place"');
});

it('names nested and anonymous members, but not reserved ones', () => {
  const code = emitStructs(parseHeader(HEADER), () => 0);
  expect(code.match(/(?<=const )[A-Z]\w+|(?<=^')[\w.]+/gm)?.join(' ')).toBe(
    'Config place place.kind place.id a b Place kind id',
  );
});

it.each([
  'typedef struct S { int bits : 3; } S;',
  'typedef struct S { int a, b; } S;',
  'int other(void);',
])('refuses %s rather than misread it', (text) =>
  expect(() => parseHeader(text)).toThrow('Cannot read'),
);

const include = findHeaders();

(include ? it : it.skip)('has been run since it last changed (needs cuda.h 13.0)', async () => {
  const output = join(__dirname, '../../../libs/cuda-core/src/driver/generated');
  const files = await generate(include as string, output);
  expect(files.size).toBe(4);
  for (const [path, text] of files) expect(readFileSync(path, 'utf8')).toBe(text);
});
