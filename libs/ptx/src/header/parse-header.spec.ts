import { execFileSync } from 'node:child_process';
import { PREAMBLE } from '../testing/machine';
import { parseHeader } from '.';

test('parameters are laid out by their own alignment, not that of what they point at', () => {
  const { version, target, entries } = parseHeader(`.version 8.3\n.target sm_90a, debug
    .visible .entry k(.param .u8 a, .param .u64 .ptr.global.align 256 b,
                      .param .align 16 .b8 c[20], .param .f32 d) .maxntid 64, 1, 1 { ret; }`);
  expect([version, target]).toEqual(['8.3', 'sm_90a']);
  expect(entries[0].params).toEqual([
    { name: 'a', type: 'u8', size: 1, align: 1, offset: 0, isArray: false },
    { name: 'b', type: 'u64', size: 8, align: 8, offset: 8, isArray: false },
    { name: 'c', type: 'b8', size: 20, align: 16, offset: 16, isArray: true },
    { name: 'd', type: 'f32', size: 4, align: 4, offset: 36, isArray: false },
  ]);
});

test('unknown syntax, declarations and look-alikes in comments and strings are skipped', () => {
  const { entries } = parseHeader(`${PREAMBLE}
    .future_directive 1 <2> ?;
    .file 1 "a { .entry inString("
    // .entry inComment() {
    .extern .entry declared(.param .u32 a);
    .global .b8 table[2] = {1, 2};
    .entry first .pragma "nounroll"; { warp.drive \\ ~ { "}" /* } */ } // }
    }
    .entry second() .newtuning 4 {}`);
  expect(entries.map(({ name }) => name)).toEqual(['first', 'second']);
});

test('a byte order mark, CRLF and a terminating NUL change nothing', () => {
  const text = `${PREAMBLE}.entry k(.param .u32 a)\n{\n}\n`;
  expect(parseHeader(`\ufeff${text.replaceAll('\n', '\r\n')}\0junk`)).toEqual(parseHeader(text));
});

test.each([
  ['__global__ void k() {}', 1, 1],
  [`${PREAMBLE}.entry k() {`, 4, 12],
  [`${PREAMBLE}.entry k(.param .u31 a) {}`, 4, 17],
])('%j is refused with its place', (text, line, column) => {
  expect(() => parseHeader(text)).toThrow(
    expect.objectContaining({ code: 'PTX_SYNTAX', line, column }),
  );
});

test('importing it does not load the executor', () => {
  const script = `require('@warpline/ptx/header'); console.log(Object.keys(require.cache).join())`;
  const loaded = execFileSync(process.execPath, ['-e', script], { cwd: __dirname }).toString();
  expect(loaded).toContain('parse-header');
  expect(loaded).not.toMatch(/dist.(compile|instructions|numeric|runtime)/);
});
