import type { Model } from '@warpline/model-cache';
import { malformed, unsupported } from '../errors';
import { type Architecture, ARCHITECTURES } from './architectures';
import { checkedExperts, checkedHeads, type LayerPart, type Outline } from './outline';
import { llama3Rope, plainRope, slowed, yarnRope } from './rope';
import { Settings } from './settings';
import type { Rope } from './spec';

const PARTS: Record<LayerPart, string> = {
  attentionNorm: 'input_layernorm',
  query: 'self_attn.q_proj',
  key: 'self_attn.k_proj',
  value: 'self_attn.v_proj',
  output: 'self_attn.o_proj',
  queryNorm: 'self_attn.q_norm',
  keyNorm: 'self_attn.k_norm',
  attentionOutputNorm: 'post_attention_layernorm',
  feedForwardNorm: 'pre_feedforward_layernorm',
  gate: 'mlp.gate_proj',
  up: 'mlp.up_proj',
  down: 'mlp.down_proj',
  feedForwardOutputNorm: 'post_feedforward_layernorm',
};

/** What comes before the text model's tensors. The last two are in Gemma's models that also see. */
const ROOTS = ['model.', 'language_model.model.', 'model.language_model.'];

const ACTIVATIONS = { silu: ['silu', 'swish'], 'gelu-tanh': ['gelu_pytorch_tanh', 'gelu_new'] };

/**
 * Reads config.json. Such files hold many keys that transformers never reads, so those that it
 * does read, and that are not implemented here, are refused one by one.
 */
export async function folderOutline(model: Model, folder: string): Promise<Outline> {
  const file = await Settings.ofFile(folder, 'config.json');
  if (!file) throw malformed('there is no config.json beside its weights');
  const architecture = file.string('model_type');
  const family = ARCHITECTURES.find(({ modelTypes }) => modelTypes.includes(architecture));
  if (!family) {
    const choices = ARCHITECTURES.flatMap(({ modelTypes }) => modelTypes);
    throw unsupported('architecture', architecture, choices);
  }
  const text = file.has('text_config') ? file.section('text_config') : file;
  const config = text.withDefaults(family.defaults);
  refuseUnimplemented(file, config, family);

  const width = config.count('hidden_size');
  const layerCount = config.count('num_hidden_layers');
  const heads = config.count('num_attention_heads');
  const sizes = checkedHeads({
    heads,
    keyValueHeads: config.count('num_key_value_heads', heads),
    headSize: config.count('head_dim', width / heads),
  });
  const { headSize } = sizes;
  const scalar =
    'query_pre_attn_scalar' in family.defaults
      ? config.positive('query_pre_attn_scalar')
      : headSize;
  const root = ROOTS.find((name) => model.has(`${name}embed_tokens.weight`)) ?? ROOTS[0];
  const parts = family.outputNorms
    ? PARTS
    : { ...PARTS, feedForwardNorm: PARTS.attentionOutputNorm };

  return {
    ...sizes,
    architecture,
    family,
    width,
    layerCount,
    contextLength: config.count('max_position_embeddings'),
    normEpsilon: config.positive('rms_norm_eps', 1e-6),
    normOffset: family.offsetNorms ? 1 : 0,
    attentionScale: scalar ** -0.5,
    ropePairs: 'halves',
    tied: config.boolean('tie_word_embeddings', false),
    attention: attentionOf(config, family, headSize),
    names: {
      embedding: `${root}embed_tokens`,
      outputNorm: `${root}norm`,
      output: root === ROOTS[1] ? 'language_model.lm_head' : 'lm_head',
    },
    nameOf: (layer, part) => `${root}layers.${layer}.${parts[part]}`,
    experts: expertsOf(model, config, family, root),
    spare: /\.rotary_emb\.inv_freq$|^(model\.)?(vision_tower|multi_modal_projector)\./,
  };
}

function refuseUnimplemented(file: Settings, config: Settings, family: Architecture): void {
  const generates = (name: unknown) => /For(CausalLM|ConditionalGeneration)$/i.test(String(name));
  if (!file.list('architectures', []).every(generates)) throw file.refusal('architectures');
  file.section('auto_map').allow('AutoModelForCausalLM');
  for (const settings of [file, config]) settings.allow('quantization_config');
  const activations = ACTIVATIONS[family.activation ?? 'silu'];
  config.allow(family.activation ? 'hidden_activation' : 'hidden_act', ...activations);
  config.allow('partial_rotary_factor', 1);
  config.allow('rope_interleaved', false);
  config.allow('is_causal', true);
  config.allow('use_bidirectional_attention', false);
  for (const key of ['attn_logit_softcapping', 'final_logit_softcapping', 'per_layer_config']) {
    config.allow(key);
  }
}

function expertsOf(
  model: Model,
  config: Settings,
  { experts, alwaysNormalizes }: Architecture,
  root: string,
): Outline['experts'] {
  if (!experts) return undefined;
  // Where transformers saves experts as it holds them, stacked, every architecture has the same names.
  const stacks = (layer: number) => `${root}layers.${layer}.mlp.experts`;
  const module = (layer: number) =>
    `${root}layers.${layer}.${model.has(`${stacks(layer)}.down_proj`) ? 'mlp' : experts.module}`;
  return checkedExperts({
    count: config.count('num_local_experts', config.count('num_experts')),
    used: config.count('num_experts_per_tok'),
    normalizes: alwaysNormalizes || config.boolean('norm_topk_prob', false),
    stackOf: (layer, part) => `${stacks(layer)}.${part === 'down' ? part : 'gate_up'}_proj`,
    routerOf: (layer) => `${module(layer)}.gate`,
    nameOf: (layer, part, expert) => `${module(layer)}.experts.${expert}.${experts[part]}`,
  });
}

function attentionOf(config: Settings, family: Architecture, size: number): Outline['attention'] {
  // transformers 5 writes `rope_parameters`, by the kind of layer where they differ.
  const all = config.section(config.has('rope_scaling') ? 'rope_scaling' : 'rope_parameters');
  const byKind = all.has('full_attention');
  const base = config.positive('rope_theta', 10_000);
  const rope = ropeOf(byKind ? all.section('full_attention') : all, size, base, config);
  const { localRopeBase } = family;
  const localBase = localRopeBase && config.positive('rope_local_base_freq', localRopeBase);
  const localRope = localBase
    ? ropeOf(all.section('sliding_attention'), size, localBase, config)
    : rope;

  const listed = config.has('layer_types') ? config.list('layer_types') : undefined;
  const hasWindow = config.has('sliding_window') && config.get('use_sliding_window') !== false;
  return (layer) => {
    if (listed && !['full_attention', 'sliding_attention'].includes(listed[layer] as string)) {
      throw unsupported(`type of layer ${layer} in ${config.name('layer_types')}`, listed[layer]);
    }
    const slides = listed ? listed[layer] === 'sliding_attention' : family.slides?.(layer, config);
    if (!slides) return { window: Infinity, rope };
    return { window: hasWindow ? config.count('sliding_window') : Infinity, rope: localRope };
  };
}

function ropeOf(keys: Settings, headSize: number, usualBase: number, config: Settings): Rope {
  const base = keys.positive('rope_theta', usualBase);
  const stretch = (fast: string, slow: string, usualFast?: number, usualSlow?: number) => ({
    factor: keys.positive('factor'),
    originalContext: keys.count(
      'original_max_position_embeddings',
      config.count('max_position_embeddings'),
    ),
    fastTurns: keys.positive(fast, usualFast),
    slowTurns: keys.positive(slow, usualSlow),
  });
  const kinds: Record<string, () => Rope> = {
    default: () => plainRope(headSize, base),
    linear: () => slowed(plainRope(headSize, base), () => keys.positive('factor')),
    llama3: () => llama3Rope(headSize, base, stretch('high_freq_factor', 'low_freq_factor')),
    yarn() {
      const rope = yarnRope(headSize, base, stretch('beta_fast', 'beta_slow', 32, 1));
      return { ...rope, scale: keys.positive('attention_factor', rope.scale) };
    },
  };
  const typeKey = keys.has('rope_type') ? 'rope_type' : 'type';
  const kind = keys.string(typeKey, 'default');
  if (!Object.hasOwn(kinds, kind)) throw keys.refusal(typeKey, Object.keys(kinds));
  const rope = kinds[kind]();
  keys.allow('partial_rotary_factor', 1);
  keys.allow('truncate', true);
  keys.refuseUnread('type', 'finetuned', 'original_max_position_embeddings');
  return rope;
}
