import fc from 'fast-check';
import { endOf, outermostFirst } from '../range';
import { RangeIndex } from './range-index';

it.each([
  ['a few', 70],
  ['crowds', 2000],
])('the index agrees with a plain list, across many chunks, where %s overlap', (_, longest) => {
  const range = fc.record({ offset: fc.nat(4000), bytes: fc.integer({ min: 1, max: longest }) });
  const index = new RangeIndex();
  const listed = new Map();
  const samples = fc.sample(range, { seed: 4, numRuns: 3000, unbiased: true });
  // Each range is added on the first pass and removed on the second.
  [...samples, ...samples].forEach((sample, serial) => {
    const key = `${sample.offset}+${sample.bytes}`;
    if (listed.delete(key)) index.delete(sample);
    else index.add(listed.set(key, { ...sample, serial }).get(key));
    if (serial % 30 > 0) return;

    const all = [...listed.values()];
    const { offset, bytes } = samples[(serial * 7) % samples.length];
    const contains = all.filter((one) => one.offset <= offset && endOf(one) >= offset + bytes);
    const exact = listed.get(`${offset}+${bytes}`);
    const expectOneOf = (found, right) =>
      expect(exact || right.length === 0 ? [exact] : right).toContain(found);
    expectOneOf(index.find(offset, bytes), contains);
    expectOneOf(
      index.findAligned(offset, bytes),
      contains.filter((one) => (offset - one.offset) % 256 === 0),
    );
    const earlier = all.filter((one) => one.offset <= offset && one.serial < serial / 2);
    expect(index.coverOf(offset, serial / 2).end).toBe(Math.max(offset, ...earlier.map(endOf)));
    const starts = all.map((one) => one.offset).filter((start) => start > offset);
    expect(index.startAfter(offset)).toBe(Math.min(...starts));
    const isLike = (one) => one.bytes % 50 === bytes % 50;
    expect(index.filter(isLike).sort(outermostFirst)).toEqual(
      all.filter(isLike).sort(outermostFirst),
    );
  });
  expect(index.filter(() => true)).toEqual([]);
});

it('a search does not visit each of the ranges that overlap', () => {
  const count = 2000;
  let visits = 0;
  const index = new RangeIndex();
  for (let serial = 0; serial < count; serial++) {
    const counted = (value) => ({ get: () => (visits++, value) });
    const fields = { offset: counted(2 * serial), bytes: counted(4 * count) };
    index.add(Object.defineProperties({ serial }, fields) as any);
  }
  visits = 0;
  expect(index.findAligned(2 * count + 1, 1)).toBeUndefined();
  expect(index.find(2 * count, 4 * count - 1)).toBeUndefined();
  expect(index.coverOf(2 * count, count / 2).range?.serial).toBe(count / 2 - 1);
  expect(visits).toBeLessThan(count / 2);
});
