import { f16 } from '@warpline/cuda-core';
import { createHash } from 'node:crypto';

/** For each type: its number in GGUF, the values in a block, and a block made of random bytes. */
const TYPES = {
  F32: [0, 1, (noise) => Buffer.from(Float32Array.of(noise.readInt8() / 512).buffer)],
  F16: [1, 1, (noise) => half(noise.readInt8() / 512)],
  Q4_0: [2, 32, (noise) => Buffer.concat([half(noise[31] / 8192), noise.subarray(0, 16)])],
  Q8_0: [8, 32, (noise) => Buffer.concat([half(noise[31] / 131072), noise])],
  BF16: [30, 1, () => Buffer.alloc(2)],
} as const;

const half = (value: number) => Buffer.from(Uint16Array.of(f16.encode(value)).buffer);
const u32 = (value: number) => Buffer.from(Uint32Array.of(value).buffer);
const u64 = (value: number) => Buffer.concat([u32(value), u32(0)]);
const text = (value: string) => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);
const padded = (bytes: Buffer) => Buffer.concat([bytes], Math.ceil(bytes.length / 32) * 32);

/** A metadata value's type and bytes. Every number is written as a double. */
function typed(value): [number, Buffer] {
  if (typeof value === 'string') return [8, text(value)];
  if (typeof value === 'number') return [12, Buffer.from(Float64Array.of(value).buffer)];
  const items = value.map((item) => typed(item)[1]);
  return [9, Buffer.concat([u32(typed(value[0])[0]), u64(value.length), ...items])];
}

function weights(name: string, type: string, count: number): Buffer {
  const [, width, block] = TYPES[type];
  const blocks = count / width;
  const noise = createHash('shake128', { outputLength: blocks * width })
    .update(name)
    .digest();
  return Buffer.concat(
    Array.from({ length: blocks }, (_, i) => block(noise.subarray(i * width, (i + 1) * width))),
  );
}

/** A GGUF file of one layer, with seeded weights and an output tied to the embedding. */
export function madeUpModel({ width = 32, hidden = 32, metadata = {}, tensors = {} } = {}): Buffer {
  const keys = Object.entries({
    'general.architecture': 'llama',
    'tokenizer.ggml.model': 'llama',
    'tokenizer.ggml.tokens': ['<unk>', '<s>', '</s>', '▁', 'a', 'b', 'aa', 'ab', '▁a'],
    'tokenizer.ggml.scores': [0, 0, 0, -9, -9, -9, -2, -1, -3],
    'tokenizer.ggml.token_type': [2, 3, 3, 1, 1, 1, 1, 1, 1],
    'llama.context_length': 16,
    'llama.block_count': 1,
    'llama.embedding_length': width,
    'llama.feed_forward_length': hidden,
    'llama.attention.head_count': 4,
    'llama.attention.head_count_kv': 1,
    'llama.attention.layer_norm_rms_epsilon': 1e-5,
    'llama.rope.dimension_count': 4,
    'llama.rope.freq_base': 100,
    ...metadata,
  });
  const entries = Object.entries<any>({
    'token_embd.weight': ['Q8_0', 9, width],
    'output_norm.weight': ['F32', width],
    'blk.0.attn_norm.weight': ['F32', width],
    'blk.0.attn_q.weight': ['F16', width, width],
    'blk.0.attn_k.weight': ['F32', width / 4, width],
    'blk.0.attn_v.weight': ['Q4_0', width / 4, width],
    'blk.0.attn_output.weight': ['Q8_0', width, width],
    'blk.0.ffn_norm.weight': ['F16', width],
    'blk.0.ffn_gate.weight': ['Q4_0', hidden, width],
    'blk.0.ffn_up.weight': ['Q8_0', hidden, width],
    'blk.0.ffn_down.weight': ['Q4_0', width, hidden],
    ...tensors,
  });

  const header = [Buffer.from('GGUF'), u32(3), u64(entries.length), u64(keys.length)];
  for (const [key, value] of keys) header.push(text(key), u32(typed(value)[0]), typed(value)[1]);
  let offset = 0;
  const data = entries.map(([name, [type, ...shape]]) => {
    header.push(
      text(name),
      u32(shape.length),
      ...shape.toReversed().map(u64),
      u32(TYPES[type][0]),
      u64(offset),
    );
    const bytes = padded(
      weights(
        name,
        type,
        shape.reduce((a, b) => a * b),
      ),
    );
    offset += bytes.length;
    return bytes;
  });
  return Buffer.concat([padded(Buffer.concat(header)), ...data]);
}
