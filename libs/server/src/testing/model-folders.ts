import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const root = mkdtempSync(join(tmpdir(), 'warpline-server-'));
afterAll(() => rmSync(root, { recursive: true }));

const BYTES = Array.from(
  { length: 256 },
  (_, i) => `<0x${Buffer.of(i).toString('hex').toUpperCase()}>`,
);
const CONTROLS = ['<|im_end|>', '<|im_start|>', '[TOOL_CALLS]', '[ARGS]'];
const NAMES = [...BYTES, ...CONTROLS, '▁'];
export const END = BYTES.length;

/** A folder with a tokenizer, in which each byte's token is its value. */
export function tokenizerFolder(): string {
  const folder = mkdtempSync(join(root, 'model-'));
  const vocab = Object.fromEntries(NAMES.map((name, id) => [name, id]));
  const file = {
    added_tokens: CONTROLS.map((content) => ({ id: vocab[content], content, special: true })),
    normalizer: { type: 'Replace', pattern: { String: ' ' }, content: '▁' },
    model: { vocab, merges: [], byte_fallback: true },
  };
  writeFileSync(join(folder, 'tokenizer.json'), JSON.stringify(file));
  return folder;
}

/** A Mixtral of two layers with arbitrary weights. An expert has 12 KiB in each layer, and the rest 66 KiB. */
export function mixtralFolder(experts: number): string {
  const shapes = { embed_tokens: [NAMES.length, 32], norm: [32] };
  for (const layer of ['layers.0', 'layers.1']) {
    for (const name of ['input', 'post_attention']) shapes[`${layer}.${name}_layernorm`] = [32];
    for (const name of 'qkvo') shapes[`${layer}.self_attn.${name}_proj`] = [32, 32];
    shapes[`${layer}.block_sparse_moe.gate`] = [experts, 32];
    for (let i = 0; i < 3 * experts; i++)
      shapes[`${layer}.block_sparse_moe.experts.${i % experts}.w${1 + Math.floor(i / experts)}`] = [
        32, 32,
      ];
  }
  let end = 0;
  const entries = Object.entries(shapes).map(([name, shape]) => {
    const data_offsets = [end, (end += shape.reduce((a, b) => a * b, 4))];
    return [`model.${name}.weight`, { dtype: 'F32', shape, data_offsets }];
  });
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  let seed = experts;
  const weights = new Float32Array(end / 4).map(
    () => (seed = (seed * 48271) % 2147483647) / 2 ** 31 - 0.5,
  );
  const parts = [BigUint64Array.of(BigInt(header.length)).buffer, weights.buffer].map((part) =>
    Buffer.from(part),
  );
  const config = {
    model_type: 'mixtral',
    hidden_size: 32,
    num_hidden_layers: 2,
    num_attention_heads: 1,
    num_key_value_heads: 1,
    num_local_experts: experts,
    max_position_embeddings: 64,
    tie_word_embeddings: true,
  };
  const folder = tokenizerFolder();
  writeFileSync(join(folder, 'model.safetensors'), Buffer.concat([parts[0], header, parts[1]]));
  writeFileSync(join(folder, 'config.json'), JSON.stringify(config));
  return folder;
}
