import { columnsOf } from './cases/case';
import { describeMismatch } from './compare';
import { casesOf, checkedInFamilies } from './cases/families';
import { fingerprint } from './fixture';
import { forms } from './cases/instruction-case';
import { packValues } from './cases/value-types';

/** Compares two runs of a one-operand f32 instruction that differ only in their first row. */
function compare(gpu, simulator, options = {}) {
  const [testCase] = forms('ex2.approx.f32', 'T <- T', options);
  const outputs = [gpu, simulator].map((bits) => {
    const bytes = Buffer.from(columnsOf(testCase, 'output')[0].data);
    bytes.set(packValues([BigInt(bits)], 'f32'));
    return bytes;
  });
  return describeMismatch(testCase, outputs[0], outputs[1]);
}

const [ONE, INFINITY, MINUS_ZERO] = [0x3f800000, 0x7f800000, 0x80000000];
const always = { reason: 'for this test', when: () => true };

test('one wrong bit is reported with the instruction, its operands and both values', () => {
  expect(compare(ONE, ONE)).toBeUndefined();
  expect(compare(ONE, ONE + 1)).toBe(
    'ex2.approx.f32: 1 of its values differ\n' +
      '  d0[0] of 0x00000000 (0): GPU 0x3f800000 (1), simulator 0x3f800001 (1.0000001192092896)',
  );
});

test.each([{ ulps: 2 }, { relative: 2 ** -22 }, { absolute: 2 ** -22 }])(
  'a tolerance of %o allows two units and no more',
  (tolerance) => {
    expect(compare(ONE, ONE + 2, { tolerance })).toBeUndefined();
    expect(compare(ONE, ONE + 3, { tolerance })).toBeDefined();
  },
);

test.each([
  [0, MINUS_ZERO],
  [INFINITY, INFINITY - 1],
  [ONE, INFINITY],
  [ONE, INFINITY + 1],
  [INFINITY + 1, INFINITY + 2],
])('no tolerance covers the special values %i and %i', (gpu, simulator) => {
  expect(compare(gpu, simulator, { tolerance: { absolute: 1e38 } })).toBeDefined();
});

test('an exclusion covers only the rows that it names', () => {
  expect(compare(ONE, 0, { exclusion: always })).toBeUndefined();
  expect(compare(ONE, 0, { exclusion: { ...always, when: ([a]) => a !== 0n } })).toBeDefined();
});

test('changing a case’s code or operands changes its fingerprint', () => {
  const variants = [{}, { code: '$op %d0, %a0, 1;' }, { randomRows: 129 }];
  const cases = variants.flatMap((options) => forms('add.s32', 'T <- T T', options));
  expect(new Set(cases.map(fingerprint)).size).toBe(variants.length);
});

test.each(checkedInFamilies)('the cases of $name have distinct ids', (family) => {
  const ids = casesOf(family).map(({ id }) => id);
  expect(ids).toEqual([...new Set(ids)]);
});
