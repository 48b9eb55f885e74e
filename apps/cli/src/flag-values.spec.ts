import { InvalidArgumentError } from 'commander';
import { byteSize, deviceList, dimensions, layerRange } from './flag-values';

describe.each([
  {
    parse: byteSize,
    good: { 4096: 4096, '20GB': 20e9, '20g': 20e9, '1.5 GiB': 1.5 * 2 ** 30, '2Ki': 2048, '7B': 7 },
    bad: ['', '-1', '1e9', '20GBs', '5iB', 'GB', '9999PB'],
  },
  {
    parse: deviceList,
    good: { 0: [0], '2,0': [2, 0], all: 'all' },
    bad: ['', '0,', '0,0', '-1', '1.5', '0x1'],
  },
  {
    parse: layerRange,
    good: { 3: { first: 3, last: 3 }, '9-10': { first: 9, last: 10 } },
    bad: ['', '3-', '-3', '10-9', '1-2-3'],
  },
  {
    parse: dimensions,
    good: { 7: [7, 1, 1], '2,3': [2, 3, 1], '2,3,4': [2, 3, 4] },
    bad: ['', '0', '1,,2', '1,2,3,4'],
  },
])('$parse.name', ({ parse, good, bad }) => {
  it.each(Object.entries(good))('reads %j', (text, value) => expect(parse(text)).toEqual(value));
  it.each(bad)('refuses %j', (text) => expect(() => parse(text)).toThrow(InvalidArgumentError));
});
