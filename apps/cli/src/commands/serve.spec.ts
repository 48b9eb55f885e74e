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

/** Starts a server. `node` has flags for Node. */
async function serve(args, node: string[] = []) {
  const command = [...node, bin, 'serve', ...args, '--port', '0', '--json', ...onBackend];
  const { child, ended } = start(process.execPath, command, { WARPLINE_API_KEY: 'key' });
  const { url, models: names } = JSON.parse((await once(child.stdout, 'data'))[0]);
  const headers = { Authorization: 'Bearer key' };
  const complete = (model, more = {}, query = '') => {
    const body = JSON.stringify({ model, prompt: 'Once', temperature: 0, max_tokens: 2, ...more });
    return fetch(`${url}/v1/completions${query}`, { method: 'POST', headers, body });
  };
  const metrics = async (name) => {
    const text = await (await fetch(`${url}/metrics`, { headers })).text();
    return text.match(RegExp(`(?<=^warpline_${name}\\S*) \\d+$`, 'gm')).map(Number);
  };
  return { child, ended, names, complete, metrics };
}

/** At the first event of a request to `?fault` it runs a kernel that traps, in the context that the command has opened. */
const FAULTING = `
const { openCuda } = require(${JSON.stringify(require.resolve('@warpline/cuda-core'))});
const devices = Object.getPrototypeOf(openCuda({ backend: 'sim' }).device(0));
const { primaryContext } = devices;
devices.primaryContext = function () {
  const context = primaryContext.call(this);
  const ptx = '.version 8.0\\n.target sm_70\\n.address_size 64\\n.visible .entry fail() { trap; }';
  const kernel = context.loadModule(ptx).kernel('fail', []);
  const responses = require('node:http').ServerResponse.prototype;
  const { write } = responses;
  responses.write = function (...args) {
    if (this.req.url.endsWith('?fault')) {
      responses.write = write;
      kernel.launch({ grid: 1, block: 1 });
    }
    return write.apply(this, args);
  };
  return context;
};`;

describeWithModels('warpline serve', () => {
  beforeAll(() => {
    mkdirSync(join(folder, 'models'));
    for (const name of ['a', 'b'])
      symlinkSync(join(models, 'stories260K.gguf'), join(folder, `models/${name}.gguf`));
    write('models/damaged.gguf', 'GGUF');
  });

  it('swaps models within a budget, fails only a damaged one, and drains on SIGTERM', async () => {
    const { child, ended, names, complete, metrics } = await serve(['models', '--budget', '2MB']);
    expect(names).toEqual(['a', 'b', 'damaged']);

    const answers = await Promise.all(
      ['a', 'b', 'damaged'].map(async (name) => (await complete(name)).json()),
    );
    const good = { choices: [{ text: ' upon a' }] };
    expect(answers).toMatchObject([
      good,
      good,
      { error: { message: 'The model cannot be loaded: TRUNCATED' } },
    ]);
    const [first, second] = await metrics('model_weight_bytes');
    expect([first + second < 2e6, first === second]).toEqual([true, false]);

    const streaming = await complete('a', { stream: true, max_tokens: 3 });
    child.kill('SIGTERM');
    expect(await streaming.text()).toMatch(/"finish_reason":"length".*\[DONE\]/s);
    const { status, stderr } = await ended;
    expect({ status, stderr }).toEqual({
      status: 0,
      stderr: expect.stringMatching(/^(warpline: damaged: .*truncated.*\n)+$/),
    });
  });

  it("frees the pages of a client that leaves, and exits with 1 after the device's fault", async () => {
    write('faulting.cjs', FAULTING);
    const { ended, complete, metrics } = await serve(['models/a.gguf'], ['-r', './faulting.cjs']);
    const long = { stream: true, max_tokens: 100 };
    const reader = (await complete('a', long)).body.getReader();
    await reader.read();
    await reader.cancel();
    while ((await metrics('requests'))[0] > 0);
    expect(await metrics('kv_cache_used_bytes')).toEqual([0]);

    const streaming = await complete('a', long, '?fault');
    expect(await streaming.text()).toContain('"code":"device_fault"');
    expect(await ended).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/^warpline: .*CUDA_ERROR_/),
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
