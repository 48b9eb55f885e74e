import { once } from 'node:events';
import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import {
  bin,
  describeWithModels,
  folder,
  models,
  onBackend,
  refusal,
  start,
  write,
} from '../testing/cli';

describeWithModels('warpline serve', () => {
  beforeAll(() => {
    mkdirSync(join(folder, 'models'));
    for (const name of ['a', 'b'])
      symlinkSync(join(models, 'stories260K.gguf'), join(folder, `models/${name}.gguf`));
    write('models/damaged.gguf', 'GGUF');
  });

  it('swaps models within a budget, fails only a damaged one, and drains on SIGTERM', async () => {
    const flags = ['--port', '0', '--budget', '2MB', '--json', ...onBackend];
    const { child, ended } = start(process.execPath, [bin, 'serve', 'models', ...flags], {
      WARPLINE_API_KEY: 'key',
    });
    const { url, models: names } = JSON.parse((await once(child.stdout, 'data'))[0]);
    expect(names).toEqual(['a', 'b', 'damaged']);
    const headers = { Authorization: 'Bearer key' };
    const complete = (model, more = {}) => {
      const body = JSON.stringify({
        model,
        prompt: 'Once upon a time',
        temperature: 0,
        max_tokens: 3,
        ...more,
      });
      return fetch(`${url}/v1/completions`, { method: 'POST', headers, body });
    };

    const answers = await Promise.all(
      ['a', 'b', 'damaged'].map(async (name) => (await complete(name)).json()),
    );
    const good = { choices: [{ text: ', there was' }] };
    expect(answers).toMatchObject([
      good,
      good,
      { error: { message: 'The model cannot be loaded: TRUNCATED' } },
    ]);
    const metrics = await (await fetch(`${url}/metrics`, { headers })).text();
    const [first, second] = metrics.match(/(?<=^warpline_model_weight_bytes.*) \d+$/gm).map(Number);
    expect([first + second < 2e6, first === second]).toEqual([true, false]);

    const streaming = await complete('a', { stream: true, max_tokens: 6 });
    child.kill('SIGTERM');
    expect(await streaming.text()).toMatch(/"finish_reason":"length".*\[DONE\]/s);
    const { status, stderr } = await ended;
    expect({ status, stderr }).toEqual({
      status: 0,
      stderr: expect.stringMatching(/^(warpline: damaged: .*truncated.*\n)+$/),
    });
  });

  it.each([
    [2, 'needs --api-key', ['models', '--host', '0.0.0.0']],
    [2, 'the same name', ['models', 'a.gguf']],
    [1, 'missing.gguf', ['missing.gguf']],
  ])('refuses with status %d: %s', async (status, part, args) => {
    write('a.gguf', '');
    expect(await refusal(status, ['serve', ...args, ...onBackend])).toContain(part);
  });
});
