import { parseModule } from '..';
import { PREAMBLE } from '../testing/machine';
import { parseSyntax } from './parser';

test('a table is kept as its bytes, not as an object for each', () => {
  const values = Array.from({ length: 5000 }, (_, index) => index * 13);
  const text = `${PREAMBLE}.global .u16 table[] = {${values}};`;
  const { runs, elements } = parseSyntax(text).variables[0].variable.initialiser!;
  expect([runs.length, elements.length]).toEqual([1, 0]);
  expect([...new Uint16Array(parseModule(text).initialBytes(0, [0]).buffer)]).toEqual(values);
});

test('rows that are mostly left out take no room, and addresses keep their places', () => {
  const text = `${PREAMBLE}.global .u64 rows[2][1000] = {{1, rows + 8, -3}, {010}};`;
  const { runs } = parseSyntax(text).variables[0].variable.initialiser!;
  expect(runs.map(({ length }) => length)).toEqual([24, 8]);
  const words = new BigInt64Array(parseModule(text).initialBytes(0, [4096]).buffer);
  expect([...words.subarray(0, 4), words[1000]]).toEqual([1n, 4104n, -3n, 0n, 8n]);
});
