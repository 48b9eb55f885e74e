import {
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { downloadModel, openModel } from '../index';
import { refusal } from '../testing/files';
import { mockHub } from '../testing/mock-hub';
import { gguf, safetensors, sha256, splitGguf } from '../testing/model-writers';
import { INDEX } from './file-choice';

const NAME = 'hf:owner/repo';
const weights = safetensors([['t', 200_000]]);
const whole = { 'model.safetensors': weights };
const named = (name) => gguf([{ name, bytes: 4 }]);
const rootOf = (hub) => join(hub.home, 'hub/models--owner--repo');

async function namesIn(source, options?) {
  using model = await openModel(source, options);
  return model.tensors.map(({ name }) => name);
}

/** Leaves a part of the weights in the cache. */
async function interrupt(hub) {
  const { send } = hub;
  const controller = new AbortController();
  hub.send = (body, response) => response.write(body.subarray(0, 1000));
  await expect(
    openModel(NAME, { signal: controller.signal, onProgress: () => controller.abort() }),
  ).rejects.toEqual(refusal('ABORTED'));
  hub.send = send;
}

it("fetches the index's shards and their companions once, into the standard layout", async () => {
  const hub = await mockHub({
    'a.safetensors': weights,
    'sub/b #1.safetensors': safetensors([['u', 5]]),
    'model.safetensors.index.json':
      '{"weight_map":{"t":"a.safetensors","u":"sub/b #1.safetensors"}}',
    'consolidated.safetensors': weights,
    'README.md': 'x',
    'config.json': '{}',
    'chat_template.jinja': '',
  });
  const folder = await downloadModel(NAME, { weights: false });
  expect(readdirSync(folder)).toEqual(['chat_template.jinja', 'config.json']);
  const progress: any[] = [];
  expect(await namesIn(NAME, { onProgress: (now) => progress.push(now) })).toEqual(['t', 'u']);
  expect(await namesIn(await downloadModel(NAME))).toEqual(['t', 'u']);

  expect(hub.downloads).toHaveLength(4);
  const bytesTotal = weights.length + hub.files['sub/b #1.safetensors'].length;
  expect(progress.at(-1)).toEqual({ bytesDone: bytesTotal, bytesTotal });
  expect(folder).toBe(join(rootOf(hub), 'snapshots', hub.commit));
  expect(readlinkSync(join(folder, 'a.safetensors'))).toBe(`../../blobs/${sha256(weights)}`);
  expect(readFileSync(join(rootOf(hub), 'refs/main'), 'utf8')).toBe(hub.commit);
});

it('picks a GGUF model by quantisation or file name, and lists the choices otherwise', async () => {
  const hub = await mockHub({
    'm-Q4_K_M.gguf': named('medium'),
    'm-Q4_K_S.gguf': named('small'),
    'm.f16.gguf': named('half'),
    'm-BF16.gguf': named('brain'),
    'mmproj-F16.gguf': named('projector'),
    ...splitGguf(2, 'Q8_0/m-Q8_0'),
  });
  const picks = ['', ':F16', ':q8_0', ':m-Q4_K_S.gguf'].map((quant) => namesIn(NAME + quant));
  expect(await Promise.all(picks)).toEqual([['medium'], ['half'], ['t0', 't1'], ['small']]);
  expect(await namesIn(`${NAME}:m-Q8_0-00001-of-00002.gguf`)).toEqual(['t0', 't1']);
  expect(basename(await downloadModel(`${NAME}:BF16`))).toBe('m-BF16.gguf');
  await expect(openModel(`${NAME}:Q4_K`)).rejects.toEqual(refusal('HUB_NOT_FOUND', 'm-Q4_K_S'));
  delete hub.files['m-Q4_K_M.gguf'];
  await expect(openModel(NAME)).rejects.toEqual(refusal('HUB_AMBIGUOUS', 'Q8_0/m-Q8_0.gguf'));
});

it.each([true, false])('resumes, and never looks whole before (ranges: %s)', async (ranges) => {
  const hub = Object.assign(await mockHub(whole), { honoursRanges: ranges });
  await interrupt(hub);
  expect(readdirSync(rootOf(hub))).toEqual(['.warpline', 'blobs']);
  expect(readdirSync(join(rootOf(hub), 'blobs'))).toEqual([
    `${sha256(weights)}.warpline.incomplete`,
  ]);
  expect(readFileSync(join(await downloadModel(NAME), 'model.safetensors')).equals(weights)).toBe(
    true,
  );
  expect(hub.downloads[1]).toBe(ranges ? 'model.safetensors@1000' : 'model.safetensors');
});

it('goes on after a broken or silent connection', async () => {
  const hub = await mockHub(whole);
  process.env.HF_HUB_DOWNLOAD_TIMEOUT = '0.3';
  const sends = [
    (body, response) => response.write(body.subarray(0, 10), () => response.destroy()),
    (body, response) => response.write(body.subarray(0, 10)),
  ];
  hub.send = (body, response) => (sends.shift() ?? (() => response.end(body)))(body, response);
  expect(await namesIn(NAME)).toEqual(['t']);
});

it('starts again when what was kept is damaged', async () => {
  const hub = await mockHub(whole);
  await interrupt(hub);
  writeFileSync(join(rootOf(hub), `blobs/${sha256(weights)}.warpline.incomplete`), 'damaged');
  expect(await namesIn(NAME)).toEqual(['t']);
});

it.each([
  ['other bytes', (body) => Buffer.alloc(body.length)],
  ['too many', (body) => Buffer.concat([body, body])],
  ['too few', () => Buffer.alloc(0)],
])('keeps nothing of a file that arrives with %s', async (_, spoil) => {
  for (const files of [whole, { 'config.json': '{}', ...whole }]) {
    const hub = await mockHub(files);
    hub.send = (body, response) => response.end(spoil(body));
    await expect(openModel(NAME)).rejects.toEqual(
      refusal('DOWNLOAD_CORRUPT', Object.keys(files)[0]),
    );
    expect(readdirSync(join(rootOf(hub), 'blobs'))).toEqual([]);
  }
});

it('downloads once for callers at the same time', async () => {
  const hub = await mockHub(whole);
  expect(await Promise.all([namesIn(NAME), namesIn(NAME)])).toEqual([['t'], ['t']]);
  expect(hub.downloads).toHaveLength(1);
});

it.each(['variable', 'file'])('sends the token from its %s to the hub alone', async (place) => {
  const hub = await mockHub({ a: '', b: '', c: '', ...whole });
  if (place === 'variable') process.env.HF_TOKEN = 'made-up';
  else writeFileSync(join(hub.home, 'token'), 'made-up\r\n');
  await downloadModel(NAME);
  expect(hub.tokens).toEqual({ hub: new Set(['Bearer made-up']), storage: new Set([undefined]) });
});

it('follows new commits, and uses the cache when offline or when the hub is down', async () => {
  const hub = await mockHub({ 'a-Q4_0.gguf': named('old'), 'a-Q8_0.gguf': named('other') });
  await downloadModel(`${NAME}:Q4_0`);
  hub.files['a-Q4_0.gguf'] = named('new');
  hub.commit = 'b'.repeat(40);
  hub.status = 503;
  expect(await namesIn(`${NAME}:Q4_0`)).toEqual(['old']);
  await expect(openModel(`${NAME}:Q8_0`)).rejects.toEqual(refusal('HUB_UNREACHABLE', '503'));
  hub.status = 0;
  process.env.HF_HUB_OFFLINE = '1';
  expect(await namesIn(`${NAME}:Q4_0`)).toEqual(['old']);
  await expect(openModel('hf:a/b')).rejects.toEqual(refusal('HUB_UNREACHABLE', 'HF_HUB_OFFLINE'));
  delete process.env.HF_HUB_OFFLINE;
  expect(await namesIn(`${NAME}:Q4_0`)).toEqual(['new']);
});

it('refuses bad names, bad listings, and what the hub refuses', async () => {
  const hub = await mockHub({ 'pytorch_model.bin': 'x' });
  for (const name of ['hf:repo', 'hf:../x', 'hf:a/b/c', 'hf:a/b?x', 'hf:a--b/c', 'hf:a/b:']) {
    await expect(openModel(name)).rejects.toEqual(refusal('INVALID_ARGUMENT', 'OWNER/REPO'));
  }
  await expect(openModel('hf:owner/other')).rejects.toEqual(refusal('HUB_NOT_FOUND'));
  await expect(openModel(NAME)).rejects.toEqual(refusal('HUB_NOT_FOUND', 'no GGUF or safe'));
  hub.files['../m.gguf'] = named('t');
  await expect(openModel(NAME)).rejects.toEqual(refusal('HUB_UNREACHABLE', '../m.gguf'));
  hub.status = 401;
  await expect(openModel(NAME)).rejects.toEqual(refusal('HUB_DENIED', 'HF_TOKEN'));
  expect(readdirSync(hub.home)).toEqual([]);
});

it('takes neither some parts nor another quantisation for the model when the hub is down', async () => {
  const hub = await mockHub({ 'm-Q8_0.gguf': named('other'), ...splitGguf(2, 'm-Q4_K_M') });
  await downloadModel(`${NAME}:Q8_0`);
  let sent = 0;
  hub.send = (body, response) => response.end(sent++ === 0 ? body : Buffer.alloc(body.length));
  await expect(downloadModel(NAME)).rejects.toEqual(refusal('DOWNLOAD_CORRUPT'));
  hub.status = 503;
  for (const name of [NAME, `${NAME}:Q4_K_M`])
    await expect(downloadModel(name)).rejects.toEqual(refusal('HUB_UNREACHABLE', '503'));
});

it('finds unchanged weights offline after fetching only the tokenizer of a new commit', async () => {
  const hub = await mockHub({ 'config.json': '{}', ...whole });
  await downloadModel(NAME);
  hub.commit = 'b'.repeat(40);
  await downloadModel(NAME, { weights: false });
  process.env.HF_HUB_OFFLINE = '1';
  expect(await namesIn(NAME)).toEqual(['t']);
});

it('keeps to the last whole model while a newer commit cannot be had', async () => {
  const hub = await mockHub({ 'config.json': '{}', ...whole });
  const publish = (letter) => {
    hub.commit = letter.repeat(40);
    hub.files['model.safetensors'] = safetensors([[letter, 8]]);
  };
  await downloadModel(NAME);
  publish('b');
  await downloadModel(NAME);
  publish('c');
  await downloadModel(NAME, { weights: false });
  hub.send = (_, response) => response.destroy();
  expect(await namesIn(NAME)).toEqual(['b']);
  process.env.HF_HUB_OFFLINE = '1';
  expect(await namesIn(NAME)).toEqual(['b']);
  expect(readFileSync(join(rootOf(hub), 'refs/main'), 'utf8')).toBe(hub.commit);
});

it.each([
  [
    'some shards',
    { [INDEX]: '{"weight_map":{"u":"a.safetensors","v":"b.safetensors"}}', 'a.safetensors': '' },
  ],
  ['some parts', { 'm-00001-of-00002.safetensors': '' }],
  ['two models', { 'a.safetensors': '', 'b.safetensors': '' }],
])('passes over a commit of which another program has fetched %s', async (_, files) => {
  const hub = await mockHub(whole);
  await downloadModel(NAME);
  rmSync(join(rootOf(hub), '.warpline'), { recursive: true });
  await downloadModel(NAME);
  const folder = join(rootOf(hub), 'snapshots', 'b'.repeat(40));
  mkdirSync(folder);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  writeFileSync(join(rootOf(hub), 'refs/main'), basename(folder));
  process.env.HF_HUB_OFFLINE = '1';
  expect(await namesIn(NAME)).toEqual(['t']);
});

it('names the sub-folders of a repository that has models only there', async () => {
  await mockHub({ 'vae/m.safetensors': weights, 'unet/m.safetensors': weights });
  await expect(openModel(NAME)).rejects.toEqual(
    refusal('HUB_AMBIGUOUS', 'sub-folders', { candidates: ['unet', 'vae'] }),
  );
});

it('stops writing a file that another process has taken over and finished', async () => {
  const hub = await mockHub(whole);
  const blob = join(rootOf(hub), 'blobs', sha256(weights));
  let sendRest;
  hub.send = (body, response) => {
    response.write(body.subarray(0, 1000));
    sendRest = () => response.end(Buffer.alloc(body.length - 1000));
  };
  const takeOver = jest.fn().mockImplementationOnce(() => {
    writeFileSync(`${blob}.warpline.incomplete`, weights);
    renameSync(`${blob}.warpline.incomplete`, blob);
    sendRest();
  });
  await downloadModel(NAME, { onProgress: takeOver });
  expect(readFileSync(blob).equals(weights)).toBe(true);
});
