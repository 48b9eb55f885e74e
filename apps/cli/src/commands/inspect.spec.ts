import { join } from 'node:path';
import * as cli from '../testing/cli';

const { models, noDriver, refusal, report, warpline } = cli;

it('shows control characters as escapes, and keeps them exact in JSON', async () => {
  const name = 'a\x1b[2J\r\n\x7f\x9b\u202eb';
  const model = cli.writeModel('controls', { [name]: 4 }, { [name]: name });
  const runs = await Promise.all([
    warpline(['inspect', model]),
    warpline(['inspect', model, '--json']),
    warpline(['load', model, '--sha256', ...cli.onBackend]),
    warpline(['load', model, '--tensors', 'absent', ...cli.onBackend]),
    warpline(['inspect', name]),
  ]);
  for (const { stdout, stderr } of runs) {
    expect(stdout + stderr).toContain('a\\u001b[2J');
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  }
  expect(JSON.parse(runs[1].stdout)).toMatchObject({
    tensors: [{ name }],
    metadata: [{ key: name, value: name }],
  });
});

it.each([
  ['', /empty/],
  ['version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n', /LFS/],
])('says what a file of %j is', async (content, message) => {
  cli.write('not-a-model.gguf', content);
  expect(await refusal(1, ['inspect', 'not-a-model.gguf'])).toMatch(message);
});

cli.describeWithModels('with real files', () => {
  it('lists metadata and tensors with no driver', async () => {
    const { stdout } = await warpline(['inspect', join(models, 'stories260K.gguf')], noDriver);
    expect(stdout).toMatch(/^gguf, little-endian: 48 tensors, 1.19 MB in 1 file\n/);
    expect(stdout).toMatch(/^general.architecture +string +"llama"$/m);
    expect(stdout).toMatch(/^tokenizer.ggml.tokens +string\[512\] +…$/m);
    expect(stdout).toMatch(/^token_embd.weight +F32 +\[512, 64\] +131.07 kB +\d+$/m);
  });

  it('inspects a big-endian file', async () => {
    const path = join(models, 'test-be-v3.gguf');
    expect(await report(['inspect', path])).toMatchObject({ format: 'gguf', byteOrder: 'big' });
  });
});
