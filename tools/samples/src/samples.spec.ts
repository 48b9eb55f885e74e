import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { checkSamples } from './check-samples';
import { brokenLinks } from './links';
import { samplesIn } from './samples';

it('finds TypeScript wherever a page fences it', () => {
  const lines = ['\uFEFF```ts', 'a', '```', '```sh', 'b', '```', '- ```typescript', '  c', '  ```'];
  expect(samplesIn('page.md', lines.join('\r\n'))).toEqual([
    { page: 'page.md', line: 1, code: 'a\n' },
    { page: 'page.md', line: 7, code: 'c\n' },
  ]);
});

it('finds links to files and headings that are not there', () => {
  const page = join(mkdtempSync(join(tmpdir(), 'warpline-links-')), 'page.md');
  const links = ['#what-ctxcompile-makes', 'page.md', 'https://example.com', '#gone', 'gone.md'];
  writeFileSync(page, `# What \`ctx.compile\` makes\n${links.map((link) => `[a](${link})`)}`);
  const broken = brokenLinks(page);
  rmSync(join(page, '..'), { recursive: true });
  expect(broken).toEqual(['#gone', 'gone.md']);
});

it('passes a good sample, and fails one that does not compile, throws or warns', async () => {
  const samples = [
    "if (process.argv[2] !== 'given' || process.env.WARPLINE_BACKEND !== 'sim') throw new Error();",
    "\nconst count: number = 'one';",
    "await Promise.reject(new Error('broken'));",
    "process.emitWarning('careless');",
  ].map((code) => ({ page: 'page.md', line: 10, code }));
  expect(await checkSamples(samples, () => ['given'])).toEqual([
    '',
    "page.md:12: Type 'string' is not assignable to type 'number'.",
    expect.stringContaining('Error: broken'),
    expect.stringContaining('Warning: careless'),
  ]);
});
