import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { program } from 'commander';
import { format, resolveConfig } from 'prettier';
import type { Run } from '../report/run';
import { chart } from './chart';
import { figuresOf } from './figure';
import { benchmarkTable, headlineTable } from './tables';

const CHECKOUT = join(__dirname, '../../../..');
const FIGURES = join(CHECKOUT, 'docs/figures');
const PAGES = ['README.md', 'docs/performance.md'].map((page) => join(CHECKOUT, page));
const SECTION = /(<!-- figures: (\S+) -->)[^]*?(<!-- end -->)/g;

/** The runs in a folder by their paths, oldest first. */
function runsIn(folder: string): [path: string, run: Run][] {
  return readdirSync(folder)
    .filter((name) => /-\d{13}\.json$/.test(name))
    .sort()
    .map((name) => join(folder, name))
    .map((path) => [path, JSON.parse(readFileSync(path, 'utf8')) as Run]);
}

async function formatted(path: string, text: string): Promise<string> {
  return format(text, { ...(await resolveConfig(path)), filepath: path });
}

/** Checks in new runs. They replace every earlier figure of the rows that they measured. */
async function checkIn(folders: readonly string[]): Promise<void> {
  const fresh = folders.flatMap(runsIn);
  if (fresh.length === 0) program.error(`There are no results in ${folders.join(' or ')}`);
  const measured = new Set(
    fresh.flatMap(([, run]) => run.rows.map(({ metric }) => `${run.benchmark} ${metric}`)),
  );
  const write = async (path: string, run: Run) =>
    writeFileSync(path, await formatted(path, JSON.stringify(run)));
  for (const [path, run] of runsIn(FIGURES)) {
    const rows = run.rows.filter(({ metric }) => !measured.has(`${run.benchmark} ${metric}`));
    if (rows.length === 0) rmSync(path);
    else {
      await write(path, { ...run, rows });
      console.log(`Kept in ${basename(path)}: ${rows.map(({ metric }) => metric).join(', ')}`);
    }
  }
  for (const [path, run] of fresh) await write(join(FIGURES, basename(path)), run);
}

/** The text that each page and chart should have, by its path. */
async function draw(runs: readonly Run[]): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  const unshown = new Set(runs.map(({ benchmark }) => benchmark));
  const section = (name: string) => {
    if (name === 'headlines') return headlineTable(runs);
    if (!unshown.delete(name)) throw new Error(`${name} has no results, or two sections`);
    const own = runs.filter(({ benchmark }) => benchmark === name);
    files.set(join(FIGURES, `${name}.svg`), chart([...figuresOf(own).values()]));
    return `${benchmarkTable(own)}\n\n![The ratios as a chart](figures/${name}.svg)`;
  };
  for (const page of PAGES) {
    const text = readFileSync(page, 'utf8').replace(SECTION, (_, open, name: string, close) =>
      [open, section(name), close].join('\n\n'),
    );
    files.set(page, await formatted(page, text));
  }
  if (unshown.size > 0) throw new Error(`No page has a section for ${[...unshown].join(', ')}`);
  return files;
}

async function run(folders: string[], { check }: { check?: boolean }): Promise<void> {
  if (folders.length > 0) await checkIn(folders);
  for (const [path, text] of await draw(runsIn(FIGURES).map(([, run]) => run))) {
    if (!check) writeFileSync(path, text);
    else if (!existsSync(path) || readFileSync(path, 'utf8') !== text) {
      program.error(`${relative('.', path)} is stale or not formatted. Run npm run figures`);
    }
  }
}

void program
  .description("Writes the docs' tables and charts from the results in docs/figures.")
  .argument('[folders...]', 'new results to check in first, such as one folder for each host')
  .option('--check', 'fail if the docs differ, and leave them as they are')
  .action(run)
  .parseAsync();
