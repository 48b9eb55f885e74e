import type { ExpertPart } from './outline';
import type { Settings } from './settings';
import type { ModelSpec } from './spec';

/** How a family of models differs from Llama. */
export interface Architecture {
  /** Its `general.architecture` in GGUF. The first that has a name describes such files. */
  readonly gguf: string;
  /** Its `model_type` in config.json. */
  readonly modelTypes: readonly string[];
  /** What transformers assumes for the keys that config.json leaves out. */
  readonly defaults: Record<string, unknown>;
  /** Whether conversion to GGUF reorders queries and keys, so that neighbours rotate together. */
  readonly ggufReorders?: boolean;
  /** Whether each head of queries and keys is normed. */
  readonly headNorms?: boolean;
  /** Whether the outputs of attention and the feed-forward are normed. */
  readonly outputNorms?: boolean;
  /** Whether folders store each norm's weights less one. */
  readonly offsetNorms?: boolean;
  /** Whether embeddings are multiplied by the root of the width. */
  readonly scaledEmbedding?: boolean;
  /** In a folder: the module that holds a layer's experts, and the names of their matrices. */
  readonly experts?: Record<'module' | ExpertPart, string>;
  /** Whether the weights of a token's experts add up to 1, whatever config.json says. */
  readonly alwaysNormalizes?: boolean;
  /** The default is SiLU. */
  readonly activation?: ModelSpec['activation'];
  /** Whether a layer has the sliding window, where config.json does not list the layers. */
  slides?(layer: number, config: Settings): boolean;
  /** In GGUF, one layer in so many sees every position. Without it, a window is every layer's. */
  readonly ggufWindowPeriod?: number;
  /** The base of the sliding layers' own, unscaled RoPE, if they have one. */
  readonly localRopeBase?: number;
  /** What the attention scale is the inverse root of, where it is not the size of a head. */
  ggufAttentionScalar?(sizes: { layers: number; width: number; heads: number }): number | undefined;
}

const qwen = {
  defaults: { max_position_embeddings: 32768, sliding_window: 4096, num_key_value_heads: 32 },
  slides: (layer: number, config: Settings) =>
    config.boolean('use_sliding_window', false) &&
    layer >= config.count('max_window_layers', 28, 0),
};

/** Every architecture that runs. */
export const ARCHITECTURES: readonly Architecture[] = [
  {
    gguf: 'llama',
    modelTypes: ['llama'],
    defaults: { max_position_embeddings: 2048 },
    ggufReorders: true,
  },
  {
    gguf: 'llama',
    modelTypes: ['mistral'],
    defaults: { max_position_embeddings: 131072, sliding_window: 4096, num_key_value_heads: 8 },
    slides: () => true,
  },
  {
    gguf: 'llama',
    modelTypes: ['mixtral'],
    defaults: {
      max_position_embeddings: 131072,
      num_key_value_heads: 8,
      rms_norm_eps: 1e-5,
      rope_theta: 1_000_000,
      num_experts: 8,
      num_experts_per_tok: 2,
    },
    slides: () => true,
    alwaysNormalizes: true,
    experts: { module: 'block_sparse_moe', gate: 'w1', up: 'w3', down: 'w2' },
  },
  { ...qwen, gguf: 'qwen2', modelTypes: ['qwen2'] },
  {
    ...qwen,
    gguf: 'qwen3',
    modelTypes: ['qwen3'],
    defaults: { ...qwen.defaults, head_dim: 128 },
    headNorms: true,
  },
  {
    gguf: 'qwen3moe',
    modelTypes: ['qwen3_moe'],
    defaults: {
      ...qwen.defaults,
      num_key_value_heads: 4,
      num_experts: 128,
      num_experts_per_tok: 8,
      norm_topk_prob: false,
    },
    headNorms: true,
    slides: (_, config) => config.boolean('use_sliding_window', false),
    experts: { module: 'mlp', gate: 'gate_proj', up: 'up_proj', down: 'down_proj' },
  },
  {
    gguf: 'gemma3',
    modelTypes: ['gemma3_text', 'gemma3'],
    defaults: {
      hidden_size: 2304,
      num_hidden_layers: 26,
      num_attention_heads: 8,
      num_key_value_heads: 4,
      head_dim: 256,
      max_position_embeddings: 131072,
      query_pre_attn_scalar: 256,
      sliding_window: 4096,
      rope_theta: 1_000_000,
      tie_word_embeddings: true,
    },
    headNorms: true,
    outputNorms: true,
    offsetNorms: true,
    scaledEmbedding: true,
    activation: 'gelu-tanh',
    slides: (layer, config) => (layer + 1) % config.count('sliding_window_pattern', 6) !== 0,
    ggufWindowPeriod: 6,
    localRopeBase: 10_000,
    // GGUF has no key for it. Only the 27B model differs, and llama.cpp too knows it by its depth.
    ggufAttentionScalar: ({ layers, width, heads }) => (layers === 62 ? width / heads : undefined),
  },
];
