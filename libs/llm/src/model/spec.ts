import type { Tensor } from '@warpline/model-cache';

/** The types that a matrix may have. They mix freely within a model. */
export const WEIGHT_TYPES = [
  'F32',
  'F16',
  'BF16',
  'Q8_0',
  'Q4_0',
  'Q4_1',
  'Q5_0',
  'Q5_1',
  'Q2_K',
  'Q3_K',
  'Q4_K',
  'Q5_K',
  'Q6_K',
  'IQ4_NL',
  'IQ4_XS',
  'MXFP4',
] as const;

/** One of {@link WEIGHT_TYPES}. */
export type WeightType = (typeof WEIGHT_TYPES)[number];

/** The types that a vector (a norm's weights, or a bias) may have. */
export const VECTOR_TYPES = ['F32', 'F16', 'BF16'] as const;

/** The largest head that the kernels take. A head's size is also even. */
export const MAX_HEAD_SIZE = 256;

/** The most experts in a layer. */
export const MAX_EXPERTS = 512;

/** Rotary position embedding. Layers that rotate alike share one object. */
export interface Rope {
  /** Radians a position, for each of the `headSize / 2` pairs, with all scaling applied. */
  readonly frequencies: Float32Array;
  /** Multiplies the cosines and sines. */
  readonly scale: number;
}

/** `weight · x + bias`. */
export interface Projection {
  /** A matrix of [outputs, inputs]. */
  readonly weight: Tensor;
  /** A vector of [outputs]. */
  readonly bias?: Tensor;
}

/** A feed-forward that each token takes through a few of its experts. */
export interface Mixture {
  /** A matrix of [experts, width], which scores them. */
  readonly router: Tensor;
  /** How many of the best a token uses. They are weighed by the softmax of the scores. */
  readonly used: number;
  /** Whether that softmax is over those alone. */
  readonly normalizes: boolean;
  /** The experts, which are alike in shapes and types. */
  readonly experts: readonly (readonly [gate: Tensor, up: Tensor, down: Tensor])[];
}

/** One transformer block: attention, then a gated feed-forward, each added to the residual. */
export interface LayerSpec {
  /** The RMS norm before attention. */
  readonly attentionNorm: Tensor;
  /** To `heads * headSize`. */
  readonly query: Projection;
  /** To `keyValueHeads * headSize`. */
  readonly key: Projection;
  /** To `keyValueHeads * headSize`. */
  readonly value: Projection;
  /** From the heads back to `width`. */
  readonly output: Projection;
  /** An RMS norm of each query head, before RoPE. */
  readonly queryNorm?: Tensor;
  /** An RMS norm of each key head, before RoPE. */
  readonly keyNorm?: Tensor;
  /** An RMS norm of attention's output, before it is added to the residual. */
  readonly attentionOutputNorm?: Tensor;
  /** The RMS norm before the feed-forward. */
  readonly feedForwardNorm: Tensor;
  /** The half of the feed-forward that passes through the activation. */
  readonly gate: Projection;
  /** The half that the activated gate multiplies. */
  readonly up: Projection;
  /** From their product back to `width`. */
  readonly down: Projection;
  /** Where there is one, `gate`, `up` and `down` are its first expert's, and stand for all. */
  readonly mixture?: Mixture;
  /** An RMS norm of the feed-forward's output, before it is added to the residual. */
  readonly feedForwardOutputNorm?: Tensor;
  /** How many positions a token attends to, itself included. `Infinity` means all. */
  readonly window: number;
  /** How queries and keys are rotated. */
  readonly rope: Rope;
}

/**
 * Everything that the engine needs to know of a model, whatever its format and architecture. The
 * tensors' shapes and types have been checked. Matrices are [rows, columns].
 */
export interface ModelSpec {
  /** The architecture's name in the file. */
  readonly architecture: string;
  /** The length of the residual. */
  readonly width: number;
  /** The rows of `embedding` and `output`. */
  readonly vocabulary: number;
  /** The most positions in a sequence. */
  readonly contextLength: number;
  /** Query heads: a multiple of `keyValueHeads`. */
  readonly heads: number;
  /** Key and value heads. */
  readonly keyValueHeads: number;
  /** The length of each head. */
  readonly headSize: number;
  /** Added to the mean square in every norm. */
  readonly normEpsilon: number;
  /** Added to every norm's weights: 1 in Gemma's folders, and otherwise 0. */
  readonly normOffset: number;
  /** Multiplies a token's embedding. */
  readonly embeddingScale: number;
  /** Multiplies the product of a query and a key. */
  readonly attentionScale: number;
  /** The feed-forward's activation. */
  readonly activation: 'silu' | 'gelu-tanh';
  /** Which elements of a head rotate together: `2i` and `2i + 1`, or `i` and `i + headSize / 2`. */
  readonly ropePairs: 'adjacent' | 'halves';
  /** A matrix of [vocabulary, width]. */
  readonly embedding: Tensor;
  /** The RMS norm after the last layer. */
  readonly outputNorm: Tensor;
  /** A matrix of [vocabulary, width]. With tied embeddings it is `embedding` itself. */
  readonly output: Tensor;
  /** The blocks, in order. */
  readonly layers: readonly LayerSpec[];
}
