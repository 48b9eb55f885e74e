// Compiles the TypeScript samples in the docs, and runs them on the simulator.
// Usage: node tools/samples/dist/main.js [PAGE.md...]
import { readFileSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { globSync } from 'tinyglobby';
import { checkSamples, checkout } from './check-samples';
import { samplesIn } from './samples';

const PAGES = ['README.md', 'docs/*.md', '{libs,apps,tools}/*/README.md'];

async function main(chosen: readonly string[]): Promise<void> {
  const pages = chosen.length > 0 ? chosen : globSync(PAGES, { cwd: checkout, absolute: true });
  const samples = pages
    .toSorted()
    .flatMap((page) => samplesIn(relative('.', page), readFileSync(page, 'utf8')));
  const models = process.env['WARPLINE_MODELS'] ?? resolve(checkout, '../shared/models');
  const problems = await checkSamples(samples, [resolve(models, 'stories260K.gguf')]);

  samples.forEach(({ page, line }, index) => {
    const problem = problems[index];
    console.log(problem ? `FAILED ${page}:${line}\n${problem}` : `ok ${page}:${line}`);
  });
  const failed = problems.filter(Boolean).length;
  console.log(`${samples.length - failed} of ${samples.length} samples work.`);
  if (failed > 0 || samples.length === 0) process.exitCode = 1;
}

void main(process.argv.slice(2));
