import { bf16, f16 } from '@warpline/cuda-core';
import { createHash } from 'node:crypto';
import { GGML, ggufFile } from './model-files';

/** Where each type's float16 scales lie in a block, and values that give weights of about 1. */
const SCALES = {
  ...{ Q8_0: { 0: 1 / 74 }, Q4_0: { 0: 1 / 4.6 }, Q4_1: { 0: 1 / 4.6, 2: -1.6 } },
  ...{ Q5_0: { 0: 1 / 9 }, Q5_1: { 0: 1 / 9, 2: -1.7 }, IQ4_NL: { 0: 1 / 67 } },
  ...{ Q2_K: { 80: 1 / 13, 82: 1 / 9 }, Q3_K: { 108: 1 / 43 }, Q6_K: { 208: 1 / 1370 } },
  ...{ Q4_K: { 0: 1 / 260, 2: 1 / 35 }, Q5_K: { 0: 1 / 530, 2: 1 / 34 }, IQ4_XS: { 0: 1 / 1240 } },
};

function fill(bytes: Buffer, { name, type, shape }): void {
  const noise = createHash('shake128', { outputLength: bytes.length }).update(name).digest();
  const size = shape.length > 1 ? shape.at(-1) ** -0.5 : 0.3;
  const [, blockBytes, weights] = GGML[type];
  noise.copy(bytes);
  for (let at = 0; at < bytes.length; at += blockBytes) {
    const random = noise.readInt16LE(at) / 19000;
    if (weights === 1) {
      const value = random * size + Number(name.includes('norm'));
      if (type === 'F32') bytes.writeFloatLE(value, at);
      else bytes.writeUInt16LE((type === 'F16' ? f16 : bf16).encode(value), at);
    } else if (type === 'MXFP4') {
      bytes[at] = Math.round(128 + Math.log2(size / 6) + random / 2);
    } else {
      for (const [offset, scale] of Object.entries<number>(SCALES[type])) {
        bytes.writeUInt16LE(f16.encode(scale * size * (1 + random / 4)), at + Number(offset));
      }
    }
  }
}

/** A GGUF file of seeded weights. Matrices take `types` in turn, and a Gemma has every norm. */
export function seededModel({
  architecture = 'llama',
  layers = 1,
  width = 32,
  hidden = 32,
  heads = 2,
  keyValueHeads = 1,
  headSize = 16,
  vocabulary = 50,
  context = 512,
  types = ['F16'],
  experts = 0,
  used = 0,
  biases = false,
  tied = false,
  window = undefined as number | undefined,
} = {}): Buffer {
  const tensors = {};
  let matrices = 0;
  const matrix = (name, rows, columns, bias = biases) => {
    tensors[`${name}.weight`] = [types[matrices++ % types.length], rows, columns];
    if (bias) tensors[`${name}.bias`] = [rows];
  };
  const feedForward = (name, rows, columns) => {
    if (!experts) return matrix(name, rows, columns);
    tensors[`${name}_exps.weight`] = [types[matrices++ % types.length], experts, rows, columns];
  };
  const norm = (name, length = width) => {
    tensors[`${name}_norm.weight`] = [['F32', 'F16', 'BF16'][matrices % 3], length];
  };
  for (let i = 0; i < layers; i++) {
    norm(`blk.${i}.attn`);
    matrix(`blk.${i}.attn_q`, heads * headSize, width);
    matrix(`blk.${i}.attn_k`, keyValueHeads * headSize, width);
    matrix(`blk.${i}.attn_v`, keyValueHeads * headSize, width);
    matrix(`blk.${i}.attn_output`, width, heads * headSize);
    norm(`blk.${i}.ffn`);
    feedForward(`blk.${i}.ffn_gate`, hidden, width);
    feedForward(`blk.${i}.ffn_up`, hidden, width);
    feedForward(`blk.${i}.ffn_down`, width, hidden);
    if (experts) tensors[`blk.${i}.ffn_gate_inp.weight`] = ['F32', experts, width];
    if (architecture === 'llama') continue;
    for (const name of ['attn_q', 'attn_k']) norm(`blk.${i}.${name}`, headSize);
    if (architecture !== 'gemma3') continue;
    for (const name of ['post_attention', 'post_ffw']) norm(`blk.${i}.${name}`);
  }
  norm('output');
  matrix('token_embd', vocabulary, width, false);
  if (!tied) matrix('output', vocabulary, width, false);

  const settings = Object.entries({
    context_length: context,
    embedding_length: width,
    block_count: layers,
    'attention.head_count': heads,
    'attention.head_count_kv': keyValueHeads,
    'attention.key_length': headSize,
    'attention.value_length': headSize,
    'attention.layer_norm_rms_epsilon': 1e-5,
    'attention.sliding_window': window,
    expert_count: experts,
    expert_used_count: used,
  }).map(([key, value]) => [`${architecture}.${key}`, value]);
  return ggufFile(
    { 'general.architecture': architecture, ...Object.fromEntries(settings) },
    tensors,
    fill,
  );
}
