import fc from 'fast-check';
import { outermostFirst } from '../range';
import { RangeIndex } from './range-index';

it('the index agrees with a plain list, across many chunks and overlaps', () => {
  const range = fc.record({ offset: fc.nat(4000), bytes: fc.integer({ min: 1, max: 70 }) });
  const index = new RangeIndex();
  const listed = new Map();
  const samples = fc.sample(range, { seed: 4, numRuns: 3000, unbiased: true });
  // Each range is added on the first pass and removed on the second.
  [...samples, ...samples].forEach((sample, step) => {
    const key = `${sample.offset}+${sample.bytes}`;
    if (listed.delete(key)) index.delete(sample);
    else index.add(listed.set(key, sample).get(key));
    if (step % 10 > 0) return;

    const wanted = samples[(step * 7) % samples.length];
    const end = wanted.offset + wanted.bytes;
    const overlaps = [...listed.values()].filter(
      ({ offset, bytes }) => offset < end && offset + bytes > wanted.offset,
    );
    const contains = overlaps.filter(
      ({ offset, bytes }) => offset <= wanted.offset && offset + bytes >= end,
    );
    const exact = listed.get(`${wanted.offset}+${wanted.bytes}`);
    expect(index.overlapping(wanted).sort(outermostFirst)).toEqual(overlaps.sort(outermostFirst));
    expect(exact || contains.length === 0 ? [exact] : contains).toContain(
      index.find(wanted.offset, wanted.bytes, () => true),
    );
  });
  expect(index.overlapping({ offset: 0, bytes: 5000 })).toEqual([]);
});
