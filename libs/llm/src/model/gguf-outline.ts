import type { Model } from '@warpline/model-cache';
import { malformed, unsupported } from '../errors';
import { ARCHITECTURES } from './architectures';
import { checkedExperts, checkedHeads, type LayerPart, type Outline } from './outline';
import { plainRope, slowed, yarnRope } from './rope';
import { Settings } from './settings';
import type { Rope } from './spec';

const PARTS: Record<LayerPart, string> = {
  attentionNorm: 'attn_norm',
  query: 'attn_q',
  key: 'attn_k',
  value: 'attn_v',
  output: 'attn_output',
  queryNorm: 'attn_q_norm',
  keyNorm: 'attn_k_norm',
  attentionOutputNorm: 'post_attention_norm',
  feedForwardNorm: 'ffn_norm',
  gate: 'ffn_gate',
  up: 'ffn_up',
  down: 'ffn_down',
  feedForwardOutputNorm: 'post_ffw_norm',
};

/** Llama 3's scaling comes as a tensor, with a factor for each pair. */
const ROPE_FACTORS = 'rope_freqs.weight';

/** Reads a GGUF file's settings. Any key of the architecture's that is not known here is refused. */
export async function ggufOutline(model: Model): Promise<Outline> {
  const general = Settings.ofGguf(model.metadata, 'general.');
  general.allow('type', 'model');
  const architecture = general.string('architecture');
  const family = ARCHITECTURES.find(({ gguf }) => gguf === architecture);
  if (!family) {
    throw unsupported('architecture', architecture, new Set(ARCHITECTURES.map(({ gguf }) => gguf)));
  }

  const keys = Settings.ofGguf(model.metadata, `${architecture}.`);
  const width = keys.count('embedding_length');
  const layerCount = keys.count('block_count');
  const heads = keys.count('attention.head_count');
  const sizes = checkedHeads({
    heads,
    keyValueHeads: keys.count('attention.head_count_kv', heads),
    headSize: keys.count('attention.key_length', width / heads),
  });
  const { headSize } = sizes;
  keys.allow('attention.value_length', headSize);
  keys.allow('rope.dimension_count', headSize);
  keys.allow('attention.causal', true);
  keys.allow('pooling_type', 0);
  const experts = expertsOf(keys, architecture);
  for (const key of ['attn_logit_softcapping', 'final_logit_softcapping']) keys.allow(key, 0);

  const contextLength = keys.count('context_length');
  const rope = await withFactors(model, scaledRope(keys, headSize, contextLength));
  const localRope = family.localRopeBase
    ? plainRope(headSize, keys.positive('rope.freq_base_swa', family.localRopeBase))
    : rope;
  const window = keys.count('attention.sliding_window', 0, 0);
  const slides = slidingLayers(keys, layerCount, family.ggufWindowPeriod);
  const scalar = family.ggufAttentionScalar?.({ layers: layerCount, width, heads }) ?? headSize;
  const normEpsilon = keys.positive('attention.layer_norm_rms_epsilon');
  // The tensors' shapes give the first three.
  keys.refuseUnread(
    'vocab_size',
    'feed_forward_length',
    'expert_feed_forward_length',
    'rope.scaling.finetuned',
  );

  return {
    ...sizes,
    architecture,
    family,
    width,
    layerCount,
    contextLength,
    normEpsilon,
    normOffset: 0,
    attentionScale: scalar ** -0.5,
    ropePairs: family.ggufReorders ? 'adjacent' : 'halves',
    tied: true,
    attention: (layer) =>
      window > 0 && slides(layer) ? { window, rope: localRope } : { window: Infinity, rope },
    names: { embedding: 'token_embd', outputNorm: 'output_norm', output: 'output' },
    nameOf: (layer, part) => `blk.${layer}.${PARTS[part]}`,
    experts,
    spare: /^rope_freqs\.weight$/,
  };
}

function expertsOf(keys: Settings, architecture: string): Outline['experts'] {
  for (const key of ['count', 'feed_forward_length']) keys.allow(`expert_shared_${key}`, 0);
  for (const key of ['count', 'used_count']) keys.allow(`expert_group_${key}`, 0, 1);
  const count = keys.count('expert_count', 0, 0);
  if (count > 0 && ARCHITECTURES.some(({ gguf, experts }) => experts && gguf === architecture)) {
    return checkedExperts({
      count,
      used: keys.count('expert_used_count'),
      normalizes: keys.boolean('expert_weights_norm', true),
      routerOf: (layer) => `blk.${layer}.ffn_gate_inp`,
      // Files from before 2024 have a tensor for each expert.
      nameOf: (layer, part, expert) => `blk.${layer}.${PARTS[part]}.${expert}`,
      stackOf: (layer, part) => `blk.${layer}.${PARTS[part]}_exps.weight`,
    });
  }
  for (const key of ['expert_count', 'expert_used_count']) keys.allow(key, 0);
  return undefined;
}

function slidingLayers(keys: Settings, layers: number, period = Number.MAX_SAFE_INTEGER) {
  const key = 'attention.sliding_window_pattern';
  if (!Array.isArray(keys.get(key))) {
    const every = keys.count(key, period);
    return (layer: number) => (layer + 1) % every !== 0;
  }
  const fits = (list: unknown[]) => list.length === layers;
  const list = keys.checked(key, `a list of ${layers}`, fits);
  return (layer: number) => Boolean(list[layer]);
}

function scaledRope(keys: Settings, headSize: number, contextLength: number): Rope {
  const base = keys.positive('rope.freq_base', 10_000);
  // The second key is the older name. A factor of 0 means none.
  const factorKey = ['rope.scaling.factor', 'rope.scale_linear'].filter((key) => keys.get(key))[0];
  const factor = factorKey ? keys.positive(factorKey) : 1;
  const originalContext = keys.count('rope.scaling.original_context_length', contextLength);
  switch (keys.string('rope.scaling.type', 'linear')) {
    case 'none':
      return plainRope(headSize, base);
    case 'linear':
      return slowed(plainRope(headSize, base), () => factor);
    case 'yarn': {
      const fastTurns = keys.positive('rope.scaling.yarn_beta_fast', 32);
      const slowTurns = keys.positive('rope.scaling.yarn_beta_slow', 1);
      return yarnRope(headSize, base, { factor, originalContext, fastTurns, slowTurns });
    }
    default:
      throw keys.refusal('rope.scaling.type', ['none', 'linear', 'yarn']);
  }
}

async function withFactors(model: Model, rope: Rope): Promise<Rope> {
  if (!model.has(ROPE_FACTORS)) return rope;
  const { dtype, bytes } = model.tensor(ROPE_FACTORS);
  if (dtype === 'F32' && bytes === rope.frequencies.byteLength) {
    const factors = new Float32Array((await model.read(ROPE_FACTORS)).buffer);
    if (factors.every((factor) => factor > 0)) return slowed(rope, (pair) => factors[pair]);
  }
  throw malformed(`${ROPE_FACTORS} should hold ${rope.frequencies.length} positive F32 values`);
}
