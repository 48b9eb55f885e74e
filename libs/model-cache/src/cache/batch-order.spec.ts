import fc from 'fast-check';
import { outermostFirst } from '../range';
import { distinctInOrder } from './batch-order';

it.each([0, 2 ** 33, 2 ** 53 - 5000])('a batch near offset %d is ordered exactly', (base) => {
  const range = fc.record({ offset: fc.nat(4000).map((at) => base + at), bytes: fc.nat(3) });
  const property = fc.property(fc.array(range, { maxLength: 200, size: 'max' }), (ranges) => {
    const byKey = new Map(ranges.map((range) => [`${range.offset}+${range.bytes}`, range]));
    const expected = [...byKey.values()].filter(({ bytes }) => bytes > 0).sort(outermostFirst);
    expect(distinctInOrder(ranges, base + 4003)).toEqual(expected);
  });
  fc.assert(property, { seed: 5, numRuns: 30 });
});
