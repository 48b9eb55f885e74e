import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { readPassages } from './passages';

const root = mkdtempSync(join(tmpdir(), 'warpline-search-'));
afterAll(() => rmSync(root, { recursive: true }));

function folderOf(name: string, files: Record<string, string | Buffer | object>): string {
  mkdirSync(join(root, name));
  for (const [file, content] of Object.entries(files)) {
    const raw = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(join(root, name, file), raw ? content : JSON.stringify(content));
  }
  return join(root, name);
}

/** One layer, 8 wide, with weights that follow no pattern. */
function tinyModel(): string {
  const words = '[UNK] [CLS] [SEP] cats purr dogs bark loudly'.split(' ');
  const shapes = { 'embeddings.LayerNorm.weight': [8], 'embeddings.LayerNorm.bias': [8] };
  for (const kind of ['word', 'position', 'token_type'])
    shapes[`embeddings.${kind}_embeddings.weight`] = [8, 8];
  const parts = `attention.self.query attention.self.key attention.self.value attention.output.dense
    attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm`;
  for (const part of parts.split(/\s+/)) {
    shapes[`encoder.layer.0.${part}.weight`] = part.endsWith('Norm') ? [8] : [8, 8];
    shapes[`encoder.layer.0.${part}.bias`] = [8];
  }
  let end = 0;
  const tensors = Object.entries(shapes).map(([name, shape]) => [
    name,
    { dtype: 'F32', shape, data_offsets: [end, (end += 4 * 8 ** shape.length)] },
  ]);
  const header = Buffer.from(JSON.stringify(Object.fromEntries(tensors)));
  const weights = Float32Array.from({ length: end / 4 }, (_, i) => Math.sin(i * i));
  const length = BigUint64Array.of(BigInt(header.length));
  return folderOf('model', {
    'model.safetensors': Buffer.concat([
      Buffer.from(length.buffer),
      header,
      Buffer.from(weights.buffer),
    ]),
    'config.json': {
      model_type: 'bert',
      hidden_act: 'gelu',
      num_hidden_layers: 1,
      num_attention_heads: 2,
      layer_norm_eps: 1e-12,
    },
    'tokenizer_config.json': {},
    'tokenizer.json': {
      ...{ added_tokens: [], normalizer: null, decoder: null },
      pre_tokenizer: { type: 'BertPreTokenizer' },
      post_processor: { type: 'BertProcessing', cls: ['[CLS]', 1], sep: ['[SEP]', 2] },
      model: {
        type: 'WordPiece',
        unk_token: '[UNK]',
        continuing_subword_prefix: '##',
        vocab: Object.fromEntries(words.map((word, i) => [word, i])),
      },
    },
  });
}

it('gives a paragraph the same vector in a padded batch as in the graph for a query', () => {
  const folder = folderOf('texts', {
    'a.txt': 'cats purr\n\ndogs bark loudly loudly',
    'b.md': 'dogs',
  });
  const args = [join(__dirname, '../dist/main.js'), folder, '--model', tinyModel(), '--top', '1'];
  const { stdout, stderr } = spawnSync(process.execPath, args, {
    input: 'dogs\ncats purr\n',
    encoding: 'utf8',
    env: { ...process.env, WARPLINE_BACKEND: process.env.WARPLINE_TEST_BACKEND ?? 'sim' },
  });
  expect({ stdout, stderr }).toEqual({
    stdout: 'dogs\n  1.000 b.md:1 dogs\ncats purr\n  1.000 a.txt:1 cats purr\n',
    stderr: '',
  });
});

it('reads files as Windows writes them, and divides long paragraphs without loss', async () => {
  const text = '\uFEFFcafé\r\n\r\n\r\none two\r\nthree four';
  const folder = folderOf('windows', {
    'a.TXT': Buffer.from(text, 'utf16le'),
    'b.txt': text,
    'c.png': 'no',
  });
  const passages = await readPassages(folder, ({ length }) => length < 14);
  expect(passages.map(({ file, line, text }) => `${file}:${line} ${text}`)).toEqual(
    ['a.TXT', 'b.txt'].flatMap((file) => [
      `${file}:1 café`,
      `${file}:4 one two\nthree`,
      `${file}:5  four`,
    ]),
  );
  await expect(readPassages(folderOf('empty', {}), () => true)).rejects.toThrow('has no text');
});
