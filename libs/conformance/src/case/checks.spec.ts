import { u32, u8, WarplineError } from '@warpline/cuda-core';
import { checkClose, checkEqual, checkThrows } from './checks';
import { Random } from './random';
import { type Case, defineSuite } from './suite';

test.each([
  [
    BigUint64Array.of(1n, 2n ** 63n, 0n),
    [1n, 16n, 1n],
    'at index 1, expected 16 (0x10), got 9223372036854775808 (0x8000000000000000). 2 of 3 differ',
  ],
  [Float32Array.of(-0), Float32Array.of(0), 'expected 0, got -0'],
  [Int8Array.of(-1), Uint8Array.of(255), 'expected 255 (0xff), got -1'],
  [[1], [1, 2], 'expected 2 values, got 1'],
  [{ a: 1 }, { a: 2 }, 'expected { a: 2 }, got { a: 1 }'],
  ['a', 'b', "expected 'b', got 'a'"],
])('checkEqual tells %p from %p', (actual, expected, message) => {
  expect(() => checkEqual<unknown>(actual, expected)).toThrow(message);
});

test('checkEqual takes NaNs of any payload as the same', () => {
  const nans = new Float32Array(Uint32Array.of(0x7fffffff, 0xffc00001).buffer);
  expect(() => checkEqual(nans, Float32Array.of(NaN, NaN))).not.toThrow();
});

test('checkClose adds its allowances, and forgives no NaN or infinity', () => {
  const tolerance = { absolute: 1, relative: 0.1 };
  expect(() => checkClose([111, NaN, Infinity], [100, NaN, Infinity], tolerance)).not.toThrow();
  for (const [actual, expected] of [
    [111.5, 100],
    [NaN, 1],
    [1, NaN],
    [1, Infinity],
  ]) {
    expect(() => checkClose([actual], [expected], tolerance)).toThrow('at index 0');
  }
});

test('checkThrows wants the error, its code, and each number whole', async () => {
  const error = new WarplineError('CODE', 'the limit is 148');
  const refuse = () => Promise.reject(error);
  await expect(checkThrows(refuse, 'CODE', 'limit', 148)).resolves.toBe(error);
  await expect(checkThrows(refuse, 'CODE', 48)).rejects.toThrow('should mention 48');
  await expect(checkThrows(refuse, 'OTHER')).rejects.toThrow('Expected the error OTHER, got CODE');
  await expect(checkThrows(() => 1, 'CODE')).rejects.toThrow('there was none');
});

test('random inputs keep to their bounds, fill them, and move on', () => {
  const random = new Random(1, 'label');
  expect(new Set(random.integers(200, 3))).toEqual(new Set([0, 1, 2]));
  expect(new Set(random.floats(200, 2, 4).map(Math.floor))).toEqual(new Set([2, 3]));
  const shuffled = random.permutation(50);
  expect([...shuffled.toSorted()]).toEqual([...Array(50).keys()]);
  expect(shuffled).not.toEqual(shuffled.toSorted());
  expect(random.bits(u32, 4)).not.toEqual(random.bits(u32, 4));
  expect(random.bits(u8, 0)).toHaveLength(0);
});

const valid: Case = { id: 'a', name: 'A', run() {} };

test.each([
  ['My Suite', [valid], "A suite's name"],
  ['s', [], 'The cases of s'],
  ['s', [valid, valid], 'must be different'],
  ['s', [{ ...valid, run: undefined }], 'The run of s/a'],
  ['s', [{ ...valid, on: 'pairs' }], 'one of device, pair'],
  ['s', [{ ...valid, needs: ['managedMemory'] }], 'The needs of s/a'],
])('defineSuite refuses %s with %j', (name, cases, message) => {
  expect(() => defineSuite(name, cases as Case[])).toThrow(message);
});
