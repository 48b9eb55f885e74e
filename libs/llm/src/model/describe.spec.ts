import { openModel } from '@warpline/model-cache';
import { samplingOf } from '../sampling';
import { llamaFolder, llamaGguf, refusal, TOKENS } from '../testing/model-files';
import { describeModel } from './describe';

async function read(source, reader: any = describeModel) {
  await using model = await openModel(source);
  return await reader(model);
}

/** A mixture of two, with a tensor for each expert, as the first Mixtral files have. */
const EXPERT_KEYS = { 'llama.expert_count': 2, 'llama.expert_used_count': 1 };
const EXPERTS = { 'blk.0.ffn_gate_inp.weight': [2, 32] };
for (const part of ['gate', 'up', 'down']) {
  EXPERTS[`blk.0.ffn_${part}.weight`] = undefined;
  for (const expert of [0, 1]) EXPERTS[`blk.0.ffn_${part}.${expert}.weight`] = [32, 32];
}

describe('a description', () => {
  it('finds experts that are not stacked', async () => {
    const { mixture } = (await read(llamaGguf(EXPERT_KEYS, EXPERTS))).layers[0];
    expect(mixture).toMatchObject({ used: 1, normalizes: true });
    expect(mixture.experts[1].map(({ name }) => name)).toEqual(
      ['gate', 'up', 'down'].map((part) => `blk.0.ffn_${part}.1.weight`),
    );
  });

  it.each([
    ['GGUF', llamaGguf(), 'adjacent'],
    ['folder', llamaFolder(), 'halves'],
  ])('of a %s has its sizes and its tied output', async (_, source, ropePairs) => {
    const spec = await read(source);
    expect(spec).toMatchObject({ width: 32, vocabulary: TOKENS.length, headSize: 16, ropePairs });
    expect(spec.output).toBe(spec.embedding);
    expect(spec.layers).toMatchObject([
      { window: Infinity, down: { weight: { shape: [32, 48] } } },
    ]);
    expect(spec.layers[0].rope.frequencies[4]).toBeCloseTo(0.01, 8);
  });

  it.each([
    [{}, 4096],
    [{ sliding_window: null }, Infinity],
    [{ sliding_window: 7 }, 7],
    [{ model_type: 'qwen2', sliding_window: 7 }, Infinity],
    [{ model_type: 'qwen2', sliding_window: 7, use_sliding_window: true, max_window_layers: 0 }, 7],
  ])('has the window that transformers gives %j', async (config, window) => {
    const { layers } = await read(llamaFolder({ model_type: 'mistral', ...config }));
    expect(layers[0].window).toBe(window);
  });

  it('is of the text model alone, where Gemma 3 also sees', async () => {
    const { tensors } = await read(llamaFolder(), ({ tensors }) => ({ tensors }));
    const norms = {
      'self_attn.q_norm': 16,
      'self_attn.k_norm': 16,
      pre_feedforward_layernorm: 32,
      post_feedforward_layernorm: 32,
    };
    const moved = [
      ...tensors.flatMap(({ name, shape }) => [
        [name, undefined],
        [`language_model.${name}`, shape],
      ]),
      ...Object.entries(norms).map(([name, size]) => [
        `language_model.model.layers.0.${name}.weight`,
        [size],
      ]),
      ['vision_tower.patches.weight', [8]],
    ];
    const text_config = {
      hidden_size: 32,
      num_hidden_layers: 1,
      num_attention_heads: 2,
      num_key_value_heads: 1,
      head_dim: 16,
      sliding_window: 9,
      rope_scaling: { rope_type: 'linear', factor: 8 },
    };
    const spec = await read(
      llamaFolder({ model_type: 'gemma3', text_config }, Object.fromEntries(moved)),
    );
    expect(spec).toMatchObject({ normOffset: 1, attentionScale: 1 / 16, layers: [{ window: 9 }] });
    // Sliding layers have a base of their own, and no scaling.
    expect(spec.layers[0].rope.frequencies[4]).toBeCloseTo(0.01, 8);
  });

  it('is the same for the old and the new way to write RoPE', async () => {
    const [old, recent] = await Promise.all([
      read(llamaFolder({ rope_theta: 100, rope_scaling: { type: 'linear', factor: 2 } })),
      read(llamaFolder({ rope_parameters: { rope_theta: 100, rope_type: 'linear', factor: 2 } })),
    ]);
    expect(old.layers[0].rope).toEqual(recent.layers[0].rope);
    expect(old.layers[0].rope.frequencies[4]).toBeCloseTo(0.05, 8);
  });

  it('passes over a byte order mark, and the frequencies that old folders store', async () => {
    const config = `\uFEFF{"model_type": "llama", "hidden_size": 32, "num_hidden_layers": 1,\r
      "num_attention_heads": 2, "num_key_value_heads": 1, "tie_word_embeddings": true}`;
    const stored = { 'model.layers.0.self_attn.rotary_emb.inv_freq': [8] };
    expect(await read(llamaFolder({}, stored, { 'config.json': config }))).toMatchObject({
      width: 32,
    });
  });
});

describe('a GGUF file is refused', () => {
  it.each([
    ["'phi3'", { 'general.architecture': 'phi3' }],
    ["general.type: 'adapter'", { 'general.type': 'adapter' }],
    ['experts: 513', { 'llama.expert_count': 513, 'llama.expert_used_count': 2 }],
    ['llama.expert_shared_count: 1', { 'llama.expert_shared_count': 1 }],
    ['llama.expert_gating_func: 2', { ...EXPERT_KEYS, 'llama.expert_gating_func': 2 }, EXPERTS],
    [
      "ffn_up.1.weight: 'F16'",
      EXPERT_KEYS,
      { ...EXPERTS, 'blk.0.ffn_up.1.weight': ['F16', 32, 32] },
    ],
    ['llama.rope.dimension_count: 8', { 'llama.rope.dimension_count': 8 }],
    ["'longrope'", { 'llama.rope.scaling.type': 'longrope' }],
    ['llama.final_logit_softcapping: 30', { 'llama.final_logit_softcapping': 30 }],
    ['llama.attention.causal: false', { 'llama.attention.causal': false }],
    ['llama.some_new_scale: 2', { 'llama.some_new_scale': 2 }],
    ['head: 512', { 'llama.attention.key_length': 512 }],
    ["blk.0.attn_q.weight: 'I8'", {}, { 'blk.0.attn_q.weight': ['I8', 32, 32] }],
    ["tensor: 'blk.0.attn_sinks.weight'", {}, { 'blk.0.attn_sinks.weight': [8] }],
  ])('as unsupported for %s', async (part, keys, ...[tensors]) => {
    await expect(read(llamaGguf(keys, tensors))).rejects.toEqual(
      refusal('UNSUPPORTED_MODEL', part),
    );
  });

  it.each([
    ['llama.block_count should be', { 'llama.block_count': 0 }],
    ['no tensor blk.1.', { 'llama.block_count': 2 ** 30 }],
    ['llama.context_length is missing', { 'llama.context_length': undefined }],
    ['cannot share 3', { 'llama.attention.head_count_kv': 3 }],
    ['[ 32, 32 ], and has [ 16, 32 ]', {}, { 'blk.0.attn_q.weight': [16, 32] }],
    ['cannot use 3 of its 2', { ...EXPERT_KEYS, 'llama.expert_used_count': 3 }],
    [
      'no tensor blk.0.ffn_down.1.',
      EXPERT_KEYS,
      { ...EXPERTS, 'blk.0.ffn_down.1.weight': undefined },
    ],
    ['8 positive F32 values', {}, { 'rope_freqs.weight': [8] }],
  ])('as malformed for %s', async (part, keys, ...[tensors]) => {
    await expect(read(llamaGguf(keys, tensors))).rejects.toEqual(refusal('MALFORMED_MODEL', part));
  });
});

describe('a folder is refused', () => {
  it.each([
    ["'mamba'", { model_type: 'mamba' }],
    ['LlamaForSequenceClassification', { architectures: ['LlamaForSequenceClassification'] }],
    ['auto_map', { auto_map: { AutoModelForCausalLM: 'mine.Model' } }],
    ['gptq', { quantization_config: { quant_method: 'gptq' } }],
    ["hidden_act: 'relu'", { hidden_act: 'relu' }],
    ['partial_rotary_factor', { partial_rotary_factor: 0.5 }],
    ["'dynamic'", { rope_scaling: { type: 'dynamic', factor: 2 } }],
    ['mscale', { rope_scaling: { type: 'yarn', factor: 2, mscale: 0.7 } }],
    ["'linear_attention'", { layer_types: ['linear_attention'] }],
  ])('as unsupported for %s', async (part, config) => {
    await expect(read(llamaFolder(config))).rejects.toEqual(refusal('UNSUPPORTED_MODEL', part));
  });

  it.each([
    ['no config.json', {}, { 'config.json': undefined }],
    ['not valid JSON', {}, { 'config.json': '{"model_' }],
    ["hidden_size should be a whole number from 1 up, and is '32'", { hidden_size: '32' }, {}],
    ['no tensor lm_head.weight', { tie_word_embeddings: false }, {}],
  ])('as malformed for %s', async (part, config, files) => {
    const folder = llamaFolder(config, {}, files);
    await expect(read(folder)).rejects.toEqual(refusal('MALFORMED_MODEL', part));
  });
});

describe("a model's sampling settings", () => {
  const ofFolder = (settings) =>
    read(llamaFolder({}, {}, { 'generation_config.json': settings }), samplingOf);

  it('are read from either format', async () => {
    const gguf = llamaGguf({ 'general.sampling.temp': 0.5, 'general.sampling.top_k': 20 });
    expect(await read(gguf, samplingOf)).toEqual({ temperature: 0.5, topK: 20 });
    expect(await ofFolder({ top_p: 0.9 })).toEqual({ temperature: 0.7, topP: 0.9 });
    expect(await ofFolder({ do_sample: false, temperature: 1 })).toEqual({ temperature: 0 });
  });

  it('are refused where they are not implemented', async () => {
    await expect(ofFolder({ num_beams: 4 })).rejects.toEqual(
      refusal('UNSUPPORTED_MODEL', 'num_beams'),
    );
    await expect(ofFolder({ repetition_penalty: 1.5, penalty_last_n: 0 })).rejects.toEqual(
      refusal('UNSUPPORTED_MODEL', 'penalty_last_n'),
    );
  });
});
