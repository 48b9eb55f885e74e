import { execFileSync } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { openModel } from './open-model';
import {
  describeWithModels,
  descriptorsIn,
  expectedTensors,
  fileOf,
  folderOf,
  publicModel,
  refusal,
} from './testing/files';
import {
  gguf,
  safetensors,
  safetensorsOf,
  seededBytes,
  sha256,
  splitGguf,
} from './testing/model-writers';

const INDEX = 'model.safetensors.index.json';
const [FIRST, SECOND] = ['model-00001-of-00002.safetensors', 'model-00002-of-00002.safetensors'];
const indexOf = (map) => JSON.stringify({ metadata: { total_size: 1 }, weight_map: map }, null, 2);
const shards = { [FIRST]: safetensors([['a', 3]]), [SECOND]: safetensors([['b', 5]]) };
const sharded = { ...shards, [INDEX]: indexOf({ b: SECOND, a: FIRST }) };
const without = (files, name) =>
  Object.fromEntries<any>(Object.entries(files).filter(([key]) => key !== name));

/** The model's tensor names, having checked their bytes. */
async function namesIn(source) {
  using model = await openModel(source);
  for (const { name, bytes } of model.tensors) {
    expect(sha256(await model.read(name))).toBe(sha256(seededBytes(bytes, name)));
  }
  return model.tensors.map(({ name }) => name);
}

describeWithModels('the public files', () => {
  it.each(expectedTensors())('%s agrees with the reference readers', async (file, expected) => {
    using model = await openModel(publicModel(file));
    expect(model.tensors.filter((tensor) => tensor.file === publicModel(file))).toHaveLength(
      expected.length,
    );
    for (const { sha256: hash, ...fields } of expected) {
      expect(model.tensor(fields.name)).toMatchObject({ ...fields, file: publicModel(file) });
      expect(sha256(await model.read(fields.name))).toBe(hash);
    }
  });

  it('a split model has the tensors and metadata of the whole one', async () => {
    using whole = await openModel(publicModel('stories260K-Q4_0.gguf'));
    using split = await openModel(publicModel('stories260K-Q4_0-split-00003-of-00004.gguf'));
    expect(split.tensors.map(({ name }) => name)).toEqual(whole.tensors.map(({ name }) => name));
    expect(split.metadata.strings('tokenizer.ggml.tokens')).toHaveLength(512);
  });
});

describe('one file', () => {
  it.each(['model', 'MODEL.GGUF', 'modèle à moi/x y.safetensors', 'weights.json'])(
    'opens as %s',
    async (name) => {
      expect(await namesIn(fileOf(gguf([{ name: 'g', bytes: 4 }]), name))).toEqual(['g']);
      expect(await namesIn(pathToFileURL(fileOf(shards[FIRST], name)))).toEqual(['a']);
    },
  );

  it('opens from a view at an offset, and from an ArrayBuffer', async () => {
    expect(await namesIn(Buffer.concat([Buffer.alloc(3), shards[FIRST]]).subarray(3))).toEqual([
      'a',
    ]);
    expect(await namesIn(new Uint8Array(shards[FIRST]).buffer)).toEqual(['a']);
  });

  it('opens anything as raw bytes when asked', async () => {
    using model = await openModel(fileOf('plain text'), { raw: true });
    expect(model).toMatchObject({ format: 'raw', bytes: 10, tensors: [] });
    expect(Buffer.from(await model.read({ offset: 6n, bytes: 4 })).toString()).toBe('text');
  });

  it.each([
    [
      'version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n',
      /Git LFS.*git lfs pull/,
    ],
    ['\ufeff\r\n<!DOCTYPE html><html></html>', /HTML page.*Download/],
    ['PK\x03\x04\0\0\x08\x08archive/data.pkl', /PyTorch.*convert/],
    ['tjgg\x03\0\0\0\0\x7d\0\0', /old GGML.*GGUF/],
    ['', /empty.*Download/],
    ['{"model_type": "llama"}', /no weight_map/],
    ['Entry not found', /not a GGUF or safetensors file/],
  ])('says what %j is, alone or in a folder', async (content, advice) => {
    const folder = folderOf({ 'model.safetensors': content });
    for (const path of [folder, join(folder, 'model.safetensors')]) {
      await expect(openModel(path)).rejects.toEqual(refusal('NOT_A_MODEL', advice));
    }
  });

  it('refuses a missing file, a FIFO, a web address and an aborted signal', async () => {
    const fifo = join(folderOf({}), 'fifo');
    await expect(openModel(fifo)).rejects.toEqual(refusal('FILE_NOT_FOUND', fifo, { path: fifo }));
    execFileSync('mkfifo', [fifo]);
    await expect(openModel(fifo)).rejects.toEqual(refusal('NOT_A_MODEL', 'regular file'));
    await expect(openModel('https://models.invalid/m.gguf')).rejects.toEqual(
      refusal('INVALID_ARGUMENT'),
    );
    await expect(openModel(shards[FIRST], { signal: AbortSignal.abort() })).rejects.toEqual(
      refusal('ABORTED'),
    );
  });
});

describe('several files', () => {
  it.each([
    ['sharded', sharded, ['a', 'b']],
    ['sharded with no index', shards, ['a', 'b']],
    [
      'freely named',
      { x: shards[FIRST], y: shards[SECOND], [INDEX]: indexOf({ a: 'x', b: './y' }) },
      ['a', 'b'],
    ],
    ['split', splitGguf(3), ['t0', 't1', 't2']],
  ])('a %s snapshot of links opens whole from its folder or any file', async (_, files, names) => {
    const cache = folderOf(
      Object.fromEntries(Object.values(files).map((content, i) => [`blobs/${i}f3a`, content])),
    );
    const snapshot = join(cache, 'snapshot');
    mkdirSync(snapshot);
    Object.keys(files).forEach((name, i) => symlinkSync(`../blobs/${i}f3a`, join(snapshot, name)));
    for (const name of ['', ...Object.keys(files)])
      expect(await namesIn(join(snapshot, name))).toEqual(names);
  });

  it('lays files end to end, and reads across them', async () => {
    using model = await openModel(folderOf(sharded));
    const joined = Buffer.concat(Object.values(shards));
    expect(model.files).toMatchObject([{ offset: 0 }, { offset: shards[FIRST].length }]);
    expect(Buffer.from(await model.read({ offset: 1, bytes: model.bytes - 1 }))).toEqual(
      joined.subarray(1),
    );
  });

  it('puts part 2 before part 10', async () => {
    const parts = [10, 2, 1].map((part) => [`t${part}`, `part${part}.safetensors`]);
    const files = Object.fromEntries(parts.map(([name, file]) => [file, safetensors([[name, 2]])]));
    const folder = folderOf({ ...files, [INDEX]: indexOf(Object.fromEntries(parts)) });
    expect(await namesIn(folder)).toEqual(['t1', 't2', 't10']);
  });

  it('lets the index decide, whatever else the folder holds', async () => {
    const strays = {
      'consolidated.safetensors': safetensors([['z', 1]]),
      'pytorch_model.bin.index.json': indexOf({ a: 'x.bin' }),
      [`._${INDEX}`]: '\0',
    };
    const folder = folderOf({ ...sharded, ...strays });
    expect(await namesIn(folder)).toEqual(['a', 'b']);
    expect(await namesIn(join(folder, 'consolidated.safetensors'))).toEqual(['z']);
  });

  it('takes from each shard only what the index puts there', async () => {
    const base = safetensors([
      ['a', 3],
      ['b', 9],
      ['dropped', 1],
    ]);
    using model = await openModel(folderOf({ ...sharded, [FIRST]: base }));
    expect(model.tensors).toMatchObject([{ name: 'a' }, { name: 'b', bytes: 5 }]);
  });

  it('opens a whole model beside the index of another build', async () => {
    const folder = folderOf({ 'model.safetensors': shards[FIRST], [INDEX]: sharded[INDEX] });
    expect(await namesIn(folder)).toEqual(['a']);
  });

  it.each([
    [2, 1],
    [2, 2],
    [3, 2],
    [3, 3],
  ])('opens %i parts numbered from 0 "of" %i', async (count, total) => {
    const names = ['t0', 't1', 't2'].slice(0, count);
    const tensors = names.map((name) => safetensors([[name, 2]]));
    for (const parts of [tensors, Object.values(splitGguf(count))]) {
      const files = parts.map((content, i) => [`m-0000${i}-of-0000${total}`, content] as const);
      const folder = folderOf(Object.fromEntries(files));
      for (const given of ['', ...files.map(([name]) => name)]) {
        expect(await namesIn(join(folder, given))).toEqual(names);
      }
    }
  });

  it('finds the one model among other files', async () => {
    const others = {
      'config.json': '{"a":1}',
      'search-index.json': '[]',
      'training_args.bin': 'PK\x03\x04',
      'onnx/x': '',
    };
    expect(await namesIn(folderOf({ ...others, weights: shards[FIRST] }))).toEqual(['a']);
    await expect(openModel(folderOf({ 'README.md': 'hello' }))).rejects.toEqual(
      refusal('NOT_A_MODEL', 'folder'),
    );
  });

  it.each([
    ['a BOM and CRLF', (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`],
    ["Python's NaN", (text) => text.replace(': 1', ': NaN')],
    ['UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le')],
  ])('reads an index saved with %s', async (_, save) => {
    expect(await namesIn(folderOf({ ...shards, [INDEX]: save(sharded[INDEX]) }))).toEqual([
      'a',
      'b',
    ]);
  });

  const wide = `[${'{},'.repeat(400_000)}{}]`;
  const split = splitGguf(3);
  const [one, two, three] = Object.keys(split);
  it.each<[string, any, string, string | RegExp]>([
    [
      'unrelated models',
      { ...split, 'b.bin': shards[FIRST] },
      'AMBIGUOUS_MODEL',
      `2 models: "b.bin", "${one}"`,
    ],
    [
      'two indexes',
      { ...sharded, 'model.safetensors.index.fp16.json': '{}' },
      'AMBIGUOUS_MODEL',
      'fp16',
    ],
    ['a missing shard', without(sharded, SECOND), 'MISSING_SHARD', SECOND],
    ['a missing shard and no index', without(shards, FIRST), 'MISSING_SHARD', FIRST],
    ['a missing part', without(split, two), 'MISSING_SHARD', two],
    ['a renamed part', { 'model.gguf': split[one] }, 'MISSING_SHARD', 'one of 3 parts'],
    ['swapped parts', { ...split, [two]: split[three], [three]: split[two] }, 'MALFORMED', two],
    [
      'a shard cut short',
      { ...sharded, [SECOND]: shards[SECOND].subarray(0, -1) },
      'TRUNCATED',
      SECOND,
    ],
    [
      'a comment in the index',
      { ...shards, [INDEX]: `// x\n${sharded[INDEX]}` },
      'MALFORMED',
      'JSON',
    ],
    ['a shard of another format', { ...shards, [SECOND]: gguf([]) }, 'MALFORMED', 'format'],
    [
      'an index cut short',
      { ...shards, [INDEX]: sharded[INDEX].slice(0, -9) },
      'MALFORMED',
      'truncated',
    ],
    [
      'an entry that its shard lacks',
      { ...shards, [INDEX]: indexOf({ b: FIRST, a: SECOND }) },
      'MISSING_TENSOR',
      /00001-of.*"b"/,
    ],
    [
      'a name in two shards and no index',
      { ...shards, [SECOND]: shards[FIRST] },
      'DUPLICATE_TENSOR',
      '"a"',
    ],
    ['an index alone', { [INDEX]: sharded[INDEX] }, 'MISSING_SHARD', /index.json: none of/],
    [
      'models in sub-folders',
      { 'unet/m.safetensors': shards[FIRST], 'a/b/m.gguf': gguf([]), 'docs/x': '' },
      'AMBIGUOUS_MODEL',
      'sub-folders: "a/b", "unet".',
    ],
    ...[
      { [INDEX]: `{"weight_map":{"t":${wide}}}` },
      { m: safetensorsOf(`{"__metadata__":{"x":${wide}}}`) },
      { m: safetensorsOf(`{"t":{"shape":${wide}}}`) },
    ].map((files): [string, any, string, string] => [
      'a wide array',
      files,
      'HEADER_TOO_LARGE',
      'array',
    ]),
    [
      'too many metadata keys',
      { m: safetensorsOf(`{"__metadata__":{${'"":0,'.repeat(100_000)}"":0}}`) },
      'HEADER_TOO_LARGE',
      'metadata keys',
    ],
    [
      'too many shards',
      {
        [INDEX]: `{"weight_map":{${Array.from({ length: 100_001 }, (_, i) => `"":"${i}"`).join()}}}`,
      },
      'HEADER_TOO_LARGE',
      'shards',
    ],
    [
      'a name twice in the index',
      { ...shards, [INDEX]: `{"weight_map":{"a":"${FIRST}","a":"${FIRST}"}}` },
      'DUPLICATE_TENSOR',
      '"a"',
    ],
    ...['/absent/x', '../x', 'sub/../../x', '..\\x', 'C:\\x'].map(
      (path): [string, any, string, string] => [
        `the path ${path}`,
        { [INDEX]: indexOf({ a: path }) },
        'UNSAFE_PATH',
        JSON.stringify(path),
      ],
    ),
  ])('refuses a folder with %s, and leaves nothing open', async (_, files, code, text) => {
    const folder = folderOf(files);
    await expect(openModel(folder)).rejects.toEqual(refusal(code, text));
    expect(descriptorsIn(folder)).toBe(0);
  });

  it('refuses one part of a split in memory', async () => {
    await expect(openModel(split[one])).rejects.toEqual(refusal('MISSING_SHARD', '3 parts'));
  });

  it('keeps few descriptors for hundreds of parts, and none once disposed', async () => {
    const folder = folderOf(splitGguf(300));
    const model = await openModel(folder);
    expect(descriptorsIn(folder)).toBe(64);
    const reading = model.read('t299');
    model.dispose();
    expect(Buffer.from(await reading)).toEqual(seededBytes(100, 't299'));
    expect(descriptorsIn(folder)).toBe(0);
    await expect(model.read('t0')).rejects.toEqual(refusal('DISPOSED'));
  });
});
