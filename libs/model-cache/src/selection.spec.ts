import { layerOf } from './layer-names';
import { openModel } from './open-model';
import { refusal } from './testing/files';
import { gguf, safetensors, seededBytes } from './testing/model-writers';

const names = [
  'embed',
  'blk.1.q',
  'blk.1.k',
  'blk.9.q',
  'blk.10.q',
  'blkX1Xq',
  'odd[1]',
  'scope/.w',
  'two\nlines',
];
const open = () => openModel(safetensors(names.map((name) => [name, 1])));

describe('select', () => {
  it.each<[any, string[]]>([
    ['*', names],
    [{}, names],
    [[], []],
    ['odd[1]', ['odd[1]']],
    ['blk.[0-9].q', ['blk.1.q', 'blk.9.q']],
    ['blk.[!1].*', ['blk.9.q']],
    ['blk.?.k', ['blk.1.k']],
    ['blk.{9..10}.*', ['blk.9.q', 'blk.10.q']],
    ['blk.1.{k,v}', ['blk.1.k']],
    ['sco*w', ['scope/.w']],
    [
      ['*.k', 'blk.1.*', 'embed'],
      ['embed', 'blk.1.q', 'blk.1.k'],
    ],
    [{ layers: { first: 2, last: 10 } }, ['blk.9.q', 'blk.10.q']],
    [{ names: '*.q', layers: { first: 0, last: 1 } }, ['blk.1.q']],
  ])('%j', async (query, expected) => {
    expect((await open()).select(query).map(({ name }) => name)).toEqual(expected);
  });

  it.each<[any, string, string]>([
    [['embed', 'blk.7.*'], 'NO_MATCH', '"blk.7.*"'],
    [{ layers: { first: 11, last: 12 } }, 'NO_MATCH', 'highest layer is 10'],
    [{ layers: { first: 2, last: 1 } }, 'INVALID_ARGUMENT', 'after the last'],
    [{ layer: 1 }, 'INVALID_ARGUMENT', "'layer'"],
    ['', 'INVALID_ARGUMENT', 'pattern'],
  ])('refuses %j', async (query, code, text) => {
    const model = await open();
    expect(() => model.select(query)).toThrow(refusal(code, text));
  });
});

it('finds each of thousands of names, and no other', async () => {
  const many = Array.from({ length: 4095 }, (_, i) => `t${i}`);
  using model = await openModel(safetensors(many.map((name) => [name, 0])));
  expect(many.map((name) => model.tensor(name).name)).toEqual(many);
  expect(many.filter((name) => model.has(`${name}x`))).toEqual([]);
});

describe('slice', () => {
  it('takes one expert of a quantised stack, and rows of that', async () => {
    using model = await openModel(gguf([{ name: 'exps', type: 2, shape: [4, 2, 64], bytes: 288 }]));
    expect(model.slice('exps', 3)).toMatchObject({ shape: [1, 2, 64], bytes: 72 });
    const second = model.slice(model.slice('exps', 1, 4), 1);
    expect(second.fileOffset).toBe(model.tensor('exps').fileOffset + 144);
    expect(Buffer.from(await model.read(second))).toEqual(
      seededBytes(288, 'exps').subarray(144, 216),
    );
    expect(() => model.slice('exps', 2, 5)).toThrow(refusal('OUT_OF_BOUNDS', 'is 4'));
  });

  it('never cuts a block or a byte', async () => {
    using blocks = await openModel(gguf([{ name: 't', type: 2, shape: [64], bytes: 36 }]));
    expect(blocks.slice('t', 32, 64).bytes).toBe(18);
    expect(() => blocks.slice('t', 0, 16)).toThrow(refusal('INVALID_ARGUMENT', 'Q4_0'));
    using nibbles = await openModel(
      safetensors([
        ['t', 3, 'F4', [2, 3]],
        ['scalar', 4, 'F32', []],
      ]),
    );
    expect(() => nibbles.slice('t', 1)).toThrow(refusal('INVALID_ARGUMENT', 'F4'));
    expect(() => nibbles.slice('scalar', 0)).toThrow(refusal('INVALID_ARGUMENT', 'scalar'));
  });
});

it.each([
  ['blk.12.attn_q.weight', 12],
  ['model.layers.3.mlp.experts.7.up_proj.weight', 3],
  ['transformer.h.5.attn.c_attn.bias', 5],
  ['bert.encoder.layer.0.output.dense.weight', 0],
  ['decoder.block.4.layer.1.EncDecAttention.k.weight', 4],
  ['single_transformer_blocks.8.norm.weight', 8],
  ['model.norm.weight', undefined],
  ['depth.1.weight', undefined],
])('%s is in layer %s', (name, layer) => {
  expect(layerOf(name)).toBe(layer);
});

it.each([
  ['language_model.model.layers', 'vision_tower.vision_model.encoder.layers'],
  ['model.layers', 'visual.blocks'],
  ['model.language_model.layers', 'model.audio_tower.layers'],
  ['blk', 'v.blk'],
  ['text_model.encoder.layers', 'vision_model.encoder.layers'],
  ['model.decoder.layers', 'model.encoder.layers'],
])('layers are those of %s unless %s is asked for', async (language, other) => {
  const tensors = [`${other}.0.w`, `${other}.1.w`, `${language}.0.w`, 'head'];
  using model = await openModel(safetensors(tensors.map((name) => [name, 1])));
  const select = (filter) => model.select(filter).map(({ name }) => name);
  const layers = { first: 0, last: 0 };
  expect(model.stacks).toEqual([language, other]);
  expect(select({ layers })).toEqual([tensors[2]]);
  expect(select({ layers, stack: other })).toEqual([tensors[0]]);
  expect(select({ layers, names: `${other}.*` })).toEqual([tensors[0]]);
  expect(select({ stack: other })).toEqual(tensors.slice(0, 2));
  expect(() => select({ stack: 'none' })).toThrow(refusal('NO_MATCH', other));
});
