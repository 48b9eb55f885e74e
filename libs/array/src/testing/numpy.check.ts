import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { f16 } from '@warpline/cuda-core';
import { NDArray } from '..';
import { DTYPES } from '../dtype';
import { Node } from '../fusion/node';
import { run } from '../ndarray';
import * as operations from '../operations';
import { allocate, memoryOf, storageOf } from '../operations/dense';
import { useArrays } from './rig';

const { np, it: scoped } = useArrays({ checks: [] });
const python =
  process.env.WARPLINE_PYTHON ?? join(__dirname, '../../../../.toolchain/python/bin/python');
const folder = mkdtempSync(join(tmpdir(), 'warpline-numpy-'));
afterAll(() => rmSync(folder, { recursive: true }));

const EPSILON = { float16: 2 ** -10, float32: 2 ** -23, float64: 2 ** -52 };
const TINY = { float16: 2 ** -24, float32: 2 ** -149, float64: 2 ** -1074 };

function hostOf({ bytes, dtype }) {
  const { buffer } = Uint8Array.from(Buffer.from(bytes, 'base64'));
  return new DTYPES[dtype].type.HostArray(buffer);
}

/** An argument, where an array lies in memory just as NumPy's does. */
function decode(value) {
  if (Array.isArray(value)) return value.map(decode);
  if (typeof value !== 'object' || value === null) return value;
  if (value.number) return Number(value.number);
  if (value.file) {
    writeFileSync(join(folder, 'x.npy'), Buffer.from(value.file, 'base64'));
    return join(folder, 'x.npy');
  }
  if (!value.shape)
    return Object.fromEntries(Object.entries(value).map(([k, v]) => [k, decode(v)]));
  const { engine } = np.zeros(0);
  const host = hostOf(value);
  return run(() => {
    const base = allocate(engine, value.dtype, [host.length]);
    memoryOf(base).uploadSync(host);
    return new NDArray(engine, Node.view(value.dtype, value.shape, storageOf(base), value));
  });
}

function elementsOf(array) {
  const host = hostOf(array);
  const places = array.shape.reduce(
    (starts, length, axis) =>
      starts.flatMap((at) => Array.from({ length }, (_, i) => at + i * array.strides[axis])),
    [array.offset],
  );
  return places.map((at) => (array.dtype === 'float16' ? f16.decode(host[at]) : host[at]));
}

async function difference(actual, expected, how): Promise<string | undefined> {
  if (!expected.shape) {
    const found = await Promise.all(
      Object.keys(expected).map((key) => difference(actual[key], expected[key], how)),
    );
    return found.find(Boolean);
  }
  const { dtype, shape } = expected;
  if (`${actual}` !== `NDArray<${dtype}>[${shape.join(', ')}]`)
    return `${actual}, not ${dtype} [${shape}]`;
  const [got, wanted] = [await actual.data(), elementsOf(expected)];
  const ulps = dtype === 'float16' ? Math.min(how.ulps, 2) : how.ulps;
  const at = wanted.findIndex((value, i) => {
    if (Object.is(value, got[i]) || ((how.anyZero || ulps) && value === got[i])) return false;
    if (!ulps || !Number.isFinite(value) || !EPSILON[dtype]) return true;
    const unit = Math.max(Math.abs(value), how.scale ?? 0) * EPSILON[dtype] + TINY[dtype];
    // An error in the last place of the greatest float is an overflow.
    const held = Math.min(got[i], Number.MAX_VALUE);
    return !(Math.abs(value - held) <= ulps * unit);
  });
  return at < 0 ? undefined : `${got[at]} at ${at}, not ${wanted[at]}`;
}

async function check({ name, args, expected, ...how }) {
  const given = decode(args);
  let problem: string | undefined;
  try {
    const actual = await np[name](...given);
    if (expected !== 'throws') problem = await difference(actual, expected, how);
    else problem = `${(await actual.data()) && actual}, where NumPy throws`;
  } catch (error: any) {
    if (expected !== 'throws' || error.name !== 'ArgumentError') problem = `${error}`;
  }
  return problem
    ? `${name}(${JSON.stringify(given, (_, x) => (x instanceof NDArray ? `${x}` : x))}) gave ${problem}`
    : [];
}

const script = join(__dirname, 'numpy-cases.py');
const printed = execFileSync(python, ['-W', 'ignore', script], {
  encoding: 'utf8',
  maxBuffer: 2 ** 28,
});
const cases = printed
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));
const names = new Set<string>(cases.map(({ name }) => name));

it('has cases for every function that NumPy has', () => {
  const others = 'data div erf evaluate item memory mul plan save sub toArray'.split(' ');
  expect(
    Object.keys(operations)
      .filter((name) => !names.has(name))
      .sort(),
  ).toEqual(others);
});

for (const name of names) {
  scoped(`${name} agrees with NumPy`, async () => {
    const problems: string[] = [];
    for (const one of cases.filter((other) => other.name === name)) {
      problems.push(...[await np.scope(() => check(one))].flat());
    }
    expect(problems).toEqual([]);
  });
}
