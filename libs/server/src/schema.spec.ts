import fc from 'fast-check';
import { z } from 'zod';
import { placeholderFor, withRanges } from './number-range';
import { FORMATS } from './patterns';
import { enforceable } from './schema';

const tagged = (tag, required = ['tag']) => ({ type: 'object', properties: { tag }, required });
const [A, B] = [tagged({ const: 'a' }), tagged({ enum: ['b', 'c'] })];

it.each([
  ['properties.a.uniqueItems cannot', { properties: { a: { type: 'array', uniqueItems: true } } }],
  ['maxLength cannot be enforced beside pattern', { type: 'string', pattern: 'a', maxLength: 3 }],
  ['asks for a quote', { type: 'string', pattern: '[ -~]' }],
  ['in a class', { type: 'string', pattern: '[^\\W\\d]' }],
  ['a name with a quote', { properties: { 'a"b': {} } }],
  ['outside the schema', { $ref: 'other.json' }],
  ['outside the schema', { $ref: '#/default', default: { not: {} } }],
  ['type cannot be enforced where enum', { type: 'integer', enum: [1, 1.5] }],
  ['no number', { type: 'integer', minimum: 0.1, exclusiveMaximum: 1 }],
  ['oneOf cannot', { oneOf: [{ type: 'integer' }, { type: 'number' }] }],
  ['oneOf cannot', { oneOf: [{ const: 'a' }, { type: 'string' }] }],
  ['oneOf cannot', { oneOf: [{ type: 'null' }, {}] }],
  ['oneOf cannot', { oneOf: [A, B, tagged({ const: 'c' })] }],
  ['oneOf cannot', { oneOf: [tagged({ const: 'a' }, []), tagged({ const: 'b' }, [])] }],
])('a schema is refused by name: %s', (part, schema) => {
  expect(() => enforceable(schema, 'schema')).toThrow(part);
});

it.each([
  { oneOf: [{ const: 1 }, { enum: [2, 'a'] }, { type: ['null', 'array'] }] },
  { oneOf: [{ $ref: '#/$defs/A' }, B, { type: 'null' }], $defs: { A } },
])('oneOf is taken where no value can match twice: %#', (schema) => {
  expect(enforceable(schema, 'schema')).toHaveProperty('oneOf.length', 3);
});

it("a bounded number's rule allows just the numbers within the bounds", () => {
  const near = fc.oneof(fc.integer({ min: -12, max: 12 }), fc.integer({ min: -2e6, max: 2e6 }));
  const number = fc.tuple(near, fc.nat(4)).map(([units, shift]) => Number(`${units}e-${shift}`));
  const bound = fc.option(number, { nil: undefined });
  const bounds = fc.record(
    { minimum: bound, maximum: bound, exclusiveMinimum: bound, exclusiveMaximum: bound },
    { requiredKeys: [] },
  );
  const property = fc.property(
    bounds,
    fc.boolean(),
    fc.array(number),
    (bounds, isInteger, more) => {
      const placeholder = placeholderFor(bounds, isInteger);
      const rule = placeholder && withRanges(`"\\"${placeholder}\\""`).split('::=')[1];
      const pattern = RegExp(`^(${rule?.replace(/[" ]/g, '').replaceAll('.', '\\.') ?? '(?!)'})$`);
      const {
        minimum = -1e9,
        maximum = 1e9,
        exclusiveMinimum = -1e9,
        exclusiveMaximum = 1e9,
      } = bounds;
      for (const start of [...more, ...Object.values(bounds).filter(Number.isFinite)]) {
        for (const step of [0, 1e-9, -1e-9, 0.5, -0.5, 1, -1]) {
          const text = (start + step)
            .toFixed(9)
            .replace(/\.?0+$/, '')
            .replace(/^-0$/, '0');
          const x = Number(text);
          const isWithin =
            x >= minimum && x <= maximum && x > exclusiveMinimum && x < exclusiveMaximum;
          if (pattern.test(text) !== (isWithin && (!isInteger || Number.isInteger(x))))
            throw new Error(text);
        }
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 40 });
});

it('dates are those of the calendar', () => {
  const pattern = RegExp(`^${FORMATS.get('date')}$`);
  const days = Array.from({ length: 1300 }, (_, i) => `${i}`.padStart(4, '0').replace(/../, '$&-'));
  const dates = [1900, 2000, 2023, 2024].flatMap((year) => days.map((day) => `${year}-${day}`));
  expect(dates.filter((date) => pattern.test(date))).toEqual(
    dates.filter((date) => z.iso.date().safeParse(date).success),
  );
});

it.each(['time', 'hostname', 'email', 'ipv4', 'ipv6'])(
  'what matches the pattern of %s is one',
  (format) => {
    const email = z.email({ pattern: z.regexes.html5Email });
    const time = z.preprocess((text) => `2000-01-01T${text}`, z.iso.datetime({ offset: true }));
    const check = { time, email }[format] ?? z[format]();
    const texts = fc.stringMatching(RegExp(`^${FORMATS.get(format)}$`), { size: 'xsmall' });
    for (const text of fc.sample(texts, { seed: 1, numRuns: 50 })) check.parse(text);
  },
);
