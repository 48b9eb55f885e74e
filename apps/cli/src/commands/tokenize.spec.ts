import { join } from 'node:path';
import {
  bin,
  describeWithModels,
  models,
  noDriver,
  refusal,
  report,
  start,
  warpline,
  write,
} from '../testing/cli';

describeWithModels('warpline tokenize', () => {
  const tokenize = ['tokenize', join(models, 'stories260K.gguf')];

  it("gives llama.cpp's tokens, without the start token or a driver", async () => {
    const { stdout } = await warpline([...tokenize, '--prompt', 'Once upon a time'], noDriver);
    expect(stdout).toBe('403 407 261 378\n');
  });

  it('reads a file, with or without a byte order mark', async () => {
    write('marked.txt', '\uFEFFOnce upon a time');
    expect(await report([...tokenize, '--file', 'marked.txt'])).toEqual({
      tokens: [403, 407, 261, 378],
    });
  });

  it('reads the standard input', async () => {
    const { child, ended } = start(process.execPath, [bin, ...tokenize, '--file', '-']);
    child.stdin.end('Once upon a time');
    expect((await ended).stdout).toBe('403 407 261 378\n');
  });

  it('refuses no text, and a file that is not text', async () => {
    write('binary', Buffer.of(0xff, 0xfe));
    expect(await refusal(2, tokenize)).toContain('--prompt or --file');
    expect(await refusal(1, [...tokenize, '--file', 'binary'])).toContain('binary is not UTF-8');
  });
});
