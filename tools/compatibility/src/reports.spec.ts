import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { errorCodes, undocumented } from './error-codes';
import { flags } from './flags';
import { jsonFields } from './json-fields';
import { differences, writeReports } from './report-folder';
import { Sources } from './sources';

const scratch = mkdtempSync(join(tmpdir(), 'warpline-compatibility-'));
afterAll(() => rmSync(scratch, { recursive: true }));

describe('from types', () => {
  let sources;
  beforeAll(() => {
    const file = join(scratch, 'load-report.ts');
    writeFileSync(
      file,
      `class Base<Code extends string> extends Error { declare code: Code }
       class Refusal extends Base<'TOO_BIG' | 'EMPTY'> {}
       const findings = [{ code: 'EMPTY' }, { code: 'OLD' }];
       type Value = number | Value[];
       declare const report: {
         ok: boolean; tensors: { hash?: string }[]; peer: { kind: 'b' | 'a' } | null; value: Value;
       };
       export const outcome = { report, text: () => '' };`,
    );
    sources = new Sources([file]);
  });

  it('lists the codes that a class inherits, and those of plain objects', () => {
    expect(errorCodes(sources)).toEqual(['- OLD', 'Refusal EMPTY', 'Refusal TOO_BIG']);
  });

  it('lists nested, optional and recursive fields', () => {
    expect(jsonFields(sources)).toEqual([
      'load .ok: boolean',
      'load .peer.kind: "a" | "b"',
      'load .peer: null',
      'load .tensors[].hash: string | undefined',
      'load .value: number',
      'load .value[]: (recursive)',
    ]);
  });
});

it('finds the codes that a page leaves out', () => {
  expect(undocumented(['Refusal BIG', '- OLD'], '`Refusal` `TOO_BIG` `OLD`')).toEqual(['BIG']);
});

it('lists flags with what restricts them', () => {
  const program = new Command('tool');
  const option = new Option('--how <way>').choices(['a', 'b']).default('a');
  program.command('run').argument('<file>').requiredOption('-k, --kernel <name>').addOption(option);
  expect(flags(program)).toEqual([
    'tool [options] [command]',
    'tool run --how <way> (one of a, b) (default "a")',
    'tool run -k, --kernel <name> (required)',
    'tool run [options] <file>',
  ]);
});

it.each([
  ['no change', { 'a.txt': 'one\n' }, /^$/],
  ['a changed line', { 'a.txt': 'two\n' }, /^-one\n\+two$/m],
  ['a new report', { 'a.txt': 'one\n', 'b.txt': 'new\n' }, /^\+new$/m],
  ['a lost report', {}, /^-one$/m],
])('notices %s', (_, fresh, expected) => {
  const folder = join(scratch, 'reports');
  writeReports(folder, new Map([['a.txt', 'one\n']]));
  expect(differences(folder, new Map(Object.entries(fresh)))).toMatch(expected);
});
