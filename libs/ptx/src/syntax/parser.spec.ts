import fc from 'fast-check';
import { LIMITS, parseModule, PtxError, PtxSyntaxError } from '..';
import { parseHeader } from '../header';
import { kernelOf, PREAMBLE, resultsOf } from '../testing/machine';

const SAMPLE = kernelOf(
  `.local .align 8 .b8 depot[16];
   .loc 1 7 3
   again: ld.global.v2.f32 {%f1, %f2}, [%out+-8];
   fma.rn.ftz.f32 %f1, %f1, 0f3F800000, 1.5e0;
   cvt.rzi.s32.f32 %r1, %f1;
   shfl.sync.bfly.b32 %r2|%p1, %r1, 1, 31, -1;
   atom.shared.add.u32 %r3, [tile+4], (1 << 3);
   mov.b64 {%r4, %r5}, %rd1;
   { .param .b32 x; st.param.b32 [x], %r1; call (%r2), twice, (x); }
   @!%p1 bra again;
   bar.sync 0;`,
  `.file 1 "a.cu" .shared .u32 tile[8]; .const .u16 table[2][2] = {{1, 2}, {3}};
   .global .u64 pointer = generic(table)+2;
   .func (.reg .b32 r) twice(.param .b32 a) { ld.param.b32 r, [a]; add.s32 r, r, r; ret; }`,
);
const TOKENS = SAMPLE.match(/[.%]?[\w$]+|"[^"]*"|\s+|./g) as string[];

function compileAll(text: string) {
  const module = parseModule(text);
  const addresses = module.variables.map((_, index) => 4096 * (index + 1));
  const initial = module.variables.map((_, index) => [...module.initialBytes(index, addresses)]);
  return { initial, kernels: module.kernelNames.map((name) => module.kernel(name)?.params) };
}

function errorOf(action: () => unknown) {
  try {
    action();
  } catch (error) {
    return error;
  }
  return undefined;
}

describe('properties', () => {
  test('damaged PTX compiles or gets one of our errors, with a place inside the text', () => {
    const replacement = fc.oneof(fc.constantFrom('', ...TOKENS), fc.string({ unit: 'binary' }));
    const edits = fc.array(fc.tuple(fc.nat(TOKENS.length - 1), replacement), {
      minLength: 1,
      maxLength: 3,
    });
    const property = fc.property(edits, (changes) => {
      const text = changes.reduce((tokens, [at, token]) => tokens.with(at, token), TOKENS).join('');
      for (const error of [errorOf(() => compileAll(text)), errorOf(() => parseHeader(text))]) {
        if (error && !(error instanceof PtxError)) throw error;
        if (!(error instanceof PtxSyntaxError)) continue;
        expect(error.column).toBeGreaterThan(0);
        expect(error.column).toBeLessThanOrEqual(text.split('\n')[error.line - 1].length + 1);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 1500 });
  });

  test('blanks and comments between tokens change nothing', () => {
    const blanks = fc.constantFrom(
      ' ',
      '\t',
      '\r\n',
      ' /* } " */ ',
      ' // { ;\n',
      '\n#line 3 "x"\n',
    );
    const expected = compileAll(SAMPLE);
    const property = fc.property(fc.infiniteStream(blanks), (stream) => {
      const text = SAMPLE.replace(/\s+/g, () => stream.next().value);
      expect(compileAll(text)).toEqual(expected);
      expect(parseHeader(text).entries.map(({ params }) => params)).toEqual(expected.kernels);
    });
    fc.assert(property, { seed: 2, numRuns: 30 });
  });

  test('an integer means the same in every base', () => {
    const property = fc.property(fc.bigInt(0n, 2n ** 64n - 1n), (n) => {
      const forms = [n, `${n}U`, `0x${n.toString(16)}`, `0${n.toString(8)}`, `0b${n.toString(2)}`];
      const bytes = parseModule(`${PREAMBLE}.global .u64 a[] = {${forms}};`).initialBytes(0, []);
      expect([...new BigUint64Array(bytes.buffer)]).toEqual(forms.map(() => n));
    });
    fc.assert(property, { seed: 3 });
  });
});

test.each([
  ['add.s32 %r1, %r2 %r3;', 18, "expected ';'"],
  ['mov.u32 %r1, 09;', 14, 'not a number'],
  ['mov.u32 %r1, 0x10000000000000000;', 14, '64 bits'],
  ['  /* open', 3, 'never closed'],
  ['a: a: ret;', 4, 'defined twice'],
  ['mov.u32 %r16, 1;', 1, '%r16 is not a declared register'],
  ['mov.u32 %r1, %nothing;', 1, '%nothing is not declared'],
  ['add.s64 %rd1, %r1, 1;', 1, 'cannot hold a .s64'],
  [' add.s32 %r1, %r2;', 2, 'operand 3 is missing'],
  ['bra nowhere;', 1, 'no label nowhere'],
])('%s is malformed at column %i', (statement, column, problem) => {
  const error = errorOf(() => compileAll(kernelOf(statement)));
  expect(error).toMatchObject({ code: 'PTX_SYNTAX', line: 5, column });
  expect(String(error)).toContain(problem);
});

test.each([
  ['scopes', kernelOf('{'.repeat(100_000))],
  ['parentheses', kernelOf(`mov.u32 %r1, ${'('.repeat(100_000)}`)],
  ['signs', kernelOf(`mov.u32 %r1, ${'-'.repeat(100_000)}1;`)],
  ['dimensions', `${PREAMBLE}.global .b8 a${'[1]'.repeat(100_000)};`],
  ['a variable', `${PREAMBLE}.global .b8 a[${LIMITS.variableBytes + 1}];`],
  ['an initialiser', `${PREAMBLE}.global .b8 a[2][${LIMITS.initialiserBytes}] = {{1}, {1}};`],
])('the limit on %s is kept', (_, text) => {
  expect(errorOf(() => parseModule(text))).toMatchObject({ code: 'PTX_LIMIT' });
});

test('declared registers cost nothing until they are used', () => {
  expect(
    resultsOf('.reg .b32 x<4000000000>; mov.u32 x3999999999, 7; mov.u32 %r1, x3999999999;'),
  ).toEqual([7]);
});

test.each([
  ['1 + 2 * 3 - (4 >> 1)', 5],
  ['-7 / 2', -3],
  ['-1 < 1U ? 1 : 2', 2],
  ['!0 + ~0 + WARP_SZ', 32],
  ['(.s64)~0 >> 60', -1],
])('the constant %s is %i', (expression, value) => {
  expect(resultsOf(`mov.u32 %r1, ${expression};`)).toEqual([value]);
});

test('initialisers pad short rows, convert floats and point at other variables', () => {
  const module = parseModule(`${PREAMBLE}
    .const .align 8 .s16 rows[2][2] = {{-1}, {3, 4}};
    .global .attribute(.managed) .f32 half = 0.5;
    .global .u8 packed[] = {0xFF(generic(half)+1), 0xFF00(half)};
    .global .u32 zeros[1000];`);
  expect(module.variables).toEqual([
    { name: 'rows', space: 'const', size: 8, align: 8, managed: false },
    { name: 'half', space: 'global', size: 4, align: 4, managed: true },
    { name: 'packed', space: 'global', size: 2, align: 1, managed: false },
    { name: 'zeros', space: 'global', size: 4000, align: 4, managed: false },
  ]);
  const hex = (index) => Buffer.from(module.initialBytes(index, [0, 0x1234, 0, 0])).toString('hex');
  expect([0, 1, 2, 3].map(hex)).toEqual(['ffff000003000400', '0000003f', '3512', '']);
});
