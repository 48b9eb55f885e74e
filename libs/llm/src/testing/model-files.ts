import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { LETTER_OF_BYTE } from '../text/byte-alphabet';

// Models whose weights are all zero, for tests of what their files say.

type Values = Record<string, any>;
/** A shape, after a type if that is not F32. Undefined removes a tensor. */
type Tensors = Record<string, (string | number)[] | undefined>;

/** Each type's number, and the bytes and weights of a block. */
export const GGML = {
  ...{ F32: [0, 4, 1], F16: [1, 2, 1], BF16: [30, 2, 1], I8: [24, 1, 1], Q8_0: [8, 34, 32] },
  ...{ Q4_0: [2, 18, 32], Q4_1: [3, 20, 32], Q5_0: [6, 22, 32], Q5_1: [7, 24, 32] },
  ...{ Q2_K: [10, 84, 256], Q3_K: [11, 110, 256], Q4_K: [12, 144, 256], Q5_K: [13, 176, 256] },
  ...{ Q6_K: [14, 210, 256], IQ4_NL: [20, 18, 32], IQ4_XS: [23, 136, 256], MXFP4: [39, 17, 32] },
};

const u32 = (value) => Buffer.from(Uint32Array.of(value).buffer);
const u64 = (value) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const text = (value) => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);
const defined = (values: Values) => Object.entries(values).filter(([, v]) => v !== undefined);
const padded = (bytes: Buffer) => Buffer.concat([bytes], Math.ceil(bytes.length / 32) * 32);

function typeOf(value): number {
  if (Array.isArray(value)) return 9;
  return { string: 8, boolean: 7, number: Number.isInteger(value) ? 5 : 6 }[typeof value];
}

function encode(value, type = typeOf(value)): Buffer {
  if (type === 8) return text(value);
  if (type === 7) return Buffer.of(Number(value));
  if (type !== 9) return type === 5 ? u32(value) : Buffer.from(Float32Array.of(value).buffer);
  const inner = Math.max(...value.map(typeOf));
  return Buffer.concat([u32(inner), u64(value.length), ...value.map((v) => encode(v, inner))]);
}

function layOut(tensors: Tensors, alignment = 1) {
  let end = 0;
  const laid = defined(tensors).map(([name, given]) => {
    const [type, ...shape] = typeof given[0] === 'string' ? given : ['F32', ...given];
    const start = Math.ceil(end / alignment) * alignment;
    end = start + shape.reduce((a, b) => a * b, GGML[type][1]) / GGML[type][2];
    return { name, type, shape, start, end };
  });
  return { laid, data: Buffer.alloc(end) };
}

/** A GGUF file with any keys. `fill` may write each tensor's bytes. */
export function ggufFile(keys: Values, tensors: Tensors = {}, fill?): Buffer {
  const { laid, data } = layOut(tensors, 32);
  for (const tensor of laid) fill?.(data.subarray(tensor.start, tensor.end), tensor);
  const header = [Buffer.from('GGUF'), u32(3), u64(laid.length), u64(defined(keys).length)];
  for (const [key, value] of defined(keys))
    header.push(text(key), u32(typeOf(value)), encode(value));
  for (const { name, type, shape, start } of laid) {
    header.push(text(name), u32(shape.length), ...shape.toReversed().map(u64));
    header.push(u32(GGML[type][0]), u64(start));
  }
  return Buffer.concat([padded(Buffer.concat(header)), data]);
}

export const CHATML =
  '{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}';

const MERGES = ['h e', 'l l', 'he ll', 'hell o', 'Ġ hello', '< s', '<s >'];
const WORDS = MERGES.slice(0, -1).map((merge) => merge.replace(' ', ''));
const CONTROLS = ['<s>', '<|im_start|>', '<|im_end|>', '[INST]'];
const ADDED = ['<think>', '</think>', '<｜User｜>'];

/** A byte-level vocabulary, in which each byte's token is its value. */
export const TOKENS = [...LETTER_OF_BYTE, ...WORDS, ...CONTROLS, ...ADDED];

export const VOCABULARY_KEYS = {
  'tokenizer.ggml.model': 'gpt2',
  'tokenizer.ggml.pre': 'llama-bpe',
  'tokenizer.ggml.tokens': TOKENS,
  'tokenizer.ggml.token_type': TOKENS.map((t) =>
    CONTROLS.includes(t) ? 3 : ADDED.includes(t) ? 4 : 1,
  ),
  'tokenizer.ggml.merges': MERGES,
  'tokenizer.ggml.bos_token_id': TOKENS.indexOf('<s>'),
  'tokenizer.chat_template': CHATML,
};

export const TOKENIZER_JSON = {
  added_tokens: [...CONTROLS, ...ADDED].map((content) => ({
    id: TOKENS.indexOf(content),
    content,
    special: CONTROLS.includes(content),
  })),
  pre_tokenizer: { type: 'ByteLevel', add_prefix_space: false },
  model: {
    type: 'BPE',
    vocab: Object.fromEntries(TOKENS.map((name, id) => [name, id])),
    merges: MERGES,
  },
};

const LAYER = [
  ['attn_norm', 'input_layernorm', 32],
  ['attn_q', 'self_attn.q_proj', 32, 32],
  ['attn_k', 'self_attn.k_proj', 16, 32],
  ['attn_v', 'self_attn.v_proj', 16, 32],
  ['attn_output', 'self_attn.o_proj', 32, 32],
  ['ffn_norm', 'post_attention_layernorm', 32],
  ['ffn_gate', 'mlp.gate_proj', 48, 32],
  ['ffn_up', 'mlp.up_proj', 48, 32],
  ['ffn_down', 'mlp.down_proj', 32, 48],
];

/** A Llama of one layer as a GGUF file, with changes. */
export function llamaGguf(keys: Values = {}, tensors: Tensors = {}): Buffer {
  const usual = {
    'general.architecture': 'llama',
    'llama.context_length': 64,
    'llama.embedding_length': 32,
    'llama.block_count': 1,
    'llama.attention.head_count': 2,
    'llama.attention.head_count_kv': 1,
    'llama.attention.layer_norm_rms_epsilon': 1e-5,
  };
  return ggufFile(
    { ...usual, ...VOCABULARY_KEYS, ...keys },
    {
      'token_embd.weight': [TOKENS.length, 32],
      'output_norm.weight': [32],
      ...Object.fromEntries(LAYER.map(([name, , ...shape]) => [`blk.0.${name}.weight`, shape])),
      ...tensors,
    },
  );
}

const root = mkdtempSync(join(tmpdir(), 'warpline-llm-'));
afterAll(() => rmSync(root, { recursive: true }));

/** A folder of files. An object is written as JSON. */
export function folderWith(files: Values): string {
  const folder = mkdtempSync(join(root, 'model-'));
  for (const [name, content] of defined(files)) {
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(join(folder, name), isRaw ? content : JSON.stringify(content));
  }
  return folder;
}

/** The same Llama as a folder, with changes. */
export function llamaFolder(
  config: Values = {},
  tensors: Tensors = {},
  files: Values = {},
): string {
  const { laid, data } = layOut({
    'model.embed_tokens.weight': [TOKENS.length, 32],
    'model.norm.weight': [32],
    ...Object.fromEntries(
      LAYER.map(([, name, ...shape]) => [`model.layers.0.${name}.weight`, shape]),
    ),
    ...tensors,
  });
  const header = laid.map(({ name, type, shape, start, end }) => [
    name,
    { dtype: type, shape, data_offsets: [start, end] },
  ]);
  return folderWith({
    'model.safetensors': Buffer.concat([text(JSON.stringify(Object.fromEntries(header))), data]),
    'tokenizer.json': TOKENIZER_JSON,
    'config.json': {
      model_type: 'llama',
      hidden_size: 32,
      num_hidden_layers: 1,
      num_attention_heads: 2,
      num_key_value_heads: 1,
      tie_word_embeddings: true,
      ...config,
    },
    ...files,
  });
}

/** Matches an error by its code and part of its message. */
export const refusal = (code: string, part: string) =>
  expect.objectContaining({ code, message: expect.stringContaining(part) });
