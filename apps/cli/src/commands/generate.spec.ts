import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  backend,
  bin,
  describeWithModels,
  models,
  onBackend,
  read,
  refusal,
  report,
  start,
  warpline,
  write,
} from '../testing/cli';

const stories = join(models, 'stories260K.gguf');
const generate = (...flags) => ['generate', stories, '--temperature', '0', ...onBackend, ...flags];

describeWithModels('warpline generate', () => {
  const greedy = () => JSON.parse(readFileSync(join(models, 'stories260K.greedy.json'), 'utf8'));
  const once = ['--prompt', 'Once upon a time'];

  it("prints llama.cpp's text, and names the backend", async () => {
    // The simulator takes a fifth of a second for each token.
    const [tokens, text] =
      backend === 'cuda'
        ? ['48', greedy().text]
        : ['15', /^.*?\. She loved to/.exec(greedy().text)[0]];
    expect(await warpline(generate(...once, '--tokens', tokens))).toEqual({
      status: 0,
      stdout: `${text}\n`,
      stderr: expect.stringMatching(/^\d+ tokens at [\d.]+ tokens\/s on .*\(backend \w+\)\n$/),
    });
  });

  it('reports tokens and logits, on two devices with a budget that streams layers', async () => {
    const spread = [
      '--backend',
      'sim',
      '--sim-devices',
      '2',
      '--devices',
      'all',
      '--budget',
      '400kB',
    ];
    const result = await report(
      generate(...once, '--stop', ' was', '--logits', 'logits', ...spread),
    );
    expect(result).toMatchObject({
      backend: 'sim',
      promptTokens: greedy().promptTokens,
      text: ', there',
      finish: 'stop',
    });
    expect(result.tokensPerSecond).toBeGreaterThan(0);
    const logits = new Float32Array(new Uint8Array(read('logits')).buffer);
    expect([logits.length, logits.indexOf(Math.max(...logits))]).toEqual([512, result.tokens[0]]);
  });

  it('shows the control characters of a prompt as escapes', async () => {
    const { stdout } = await warpline(generate('--prompt', 'a\x1b[2J\tb', '--tokens', '0'));
    expect(stdout).toBe('a\\u001b[2J\tb\n');
  });

  it('stops when its reader has gone', async () => {
    const { child, ended } = start(process.execPath, [
      bin,
      ...generate(...once, '--tokens', '2000'),
    ]);
    child.stdout.once('data', () => child.stdout.destroy());
    const { status, stderr } = await ended;
    expect(status).toBe(0);
    expect(parseInt(stderr)).toBeLessThan(200);
  });

  it.each([
    [1, 'has 3001 tokens, and the context holds 2048', ['--file', 'long.txt']],
    [1, 'may take 100000 bytes', ['--budget', '100kB']],
    [2, 'from 0 to 1', ['--top-p', '2']],
    [3, 'no device 99', ['--devices', '99']],
  ])('refuses with status %d: %s', async (status, part, flags) => {
    write('long.txt', Array(3000).fill('a').join(' '));
    expect(await refusal(status, generate(...flags))).toContain(part);
  });
});
