// Compiles the TypeScript samples in the docs, runs them on the simulator, and checks the links.
// Usage: node tools/samples/dist/main.js [PAGE.md...]
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import { globSync } from 'tinyglobby';
import { asChatModel } from './chat-model';
import { checkSamples, checkout } from './check-samples';
import { brokenLinks } from './links';
import { samplesIn } from './samples';

const PAGES = ['*.md', 'docs/*.md', '{libs,apps,tools}/*/README.md'];

async function main(chosen: readonly string[]): Promise<void> {
  const pages = chosen.length > 0 ? chosen : globSync(PAGES, { cwd: checkout, absolute: true });
  const samples = pages
    .toSorted()
    .flatMap((page) => samplesIn(relative('.', page), readFileSync(page, 'utf8')));
  const models = process.env['WARPLINE_MODELS'] ?? resolve(checkout, '../shared/models');
  const model = resolve(models, 'stories260K.gguf');
  const folder = mkdtempSync(join(tmpdir(), 'warpline-samples-'));
  const chatModel = join(folder, 'chat.gguf');
  writeFileSync(chatModel, asChatModel(readFileSync(model)));
  const problems = await checkSamples(samples, ({ code }) => [
    code.includes('.chat(') ? chatModel : model,
  ]).finally(() => rmSync(folder, { recursive: true }));

  samples.forEach(({ page, line }, index) => {
    const problem = problems[index];
    console.log(problem ? `FAILED ${page}:${line}\n${problem}` : `ok ${page}:${line}`);
  });
  const failed = problems.filter(Boolean).length;
  console.log(`${samples.length - failed} of ${samples.length} samples work.`);
  const broken = pages.flatMap((page) =>
    brokenLinks(page).map((link) => `${relative('.', page)}: ${link}`),
  );
  for (const link of broken) console.log(`FAILED the link in ${link}`);
  if (failed > 0 || broken.length > 0 || samples.length === 0) process.exitCode = 1;
}

void main(process.argv.slice(2));
