// Compares what users may rely on with the reports in compatibility/, or rewrites those.
// Usage: node tools/compatibility/dist/main.js [--update]
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { buildProgram } from '@warpline/cli/program';
import { builtInSuites } from '@warpline/conformance';
import { apiReports } from './api-reports';
import { checkout, entryPoints } from './entry-points';
import { errorCodes, undocumented } from './error-codes';
import { flags } from './flags';
import { jsonFields } from './json-fields';
import { differences, writeReports } from './report-folder';
import { Sources } from './sources';

const ERRORS_PAGE = 'docs/errors-and-limits.md';

function fail(problem: string): void {
  console.error(problem);
  process.exitCode = 1;
}

const { update } = parseArgs({ options: { update: { type: 'boolean' } } }).values;

const entries = entryPoints();
const program = buildProgram(() => undefined);
// The program loads a command by its name, which the compiler cannot follow.
const commands = program.commands.map((command) => `commands/${command.name()}`);
const sources = new Sources([
  ...['main', ...commands].map((file) => join(checkout, `apps/cli/src/${file}.ts`)),
  ...entries.map(({ source }) => source),
]);
const codes = errorCodes(sources);
const caseIds = builtInSuites.flatMap(({ name, cases }) => cases.map(({ id }) => `${name}/${id}`));
const text = (lines: readonly string[]) => `${lines.join('\n')}\n`;
const reports = new Map([
  ...apiReports(entries),
  ['error-codes.txt', text(codes)],
  ['cli-flags.txt', text(flags(program))],
  ['cli-json-fields.txt', text(jsonFields(sources))],
  ['conformance-cases.txt', text(caseIds.sort())],
]);

const folder = join(checkout, 'compatibility');
if (update) writeReports(folder, reports);
const diff = differences(folder, reports);
if (diff) fail(`${diff}\nIf that change is meant, run: npm run compatibility -- --update`);
else console.log(`The ${reports.size} reports in compatibility/ are up to date.`);

const missing = undocumented(codes, readFileSync(join(checkout, ERRORS_PAGE), 'utf8'));
if (missing.length > 0) fail(`${ERRORS_PAGE} does not name ${missing.join(', ')}.`);
