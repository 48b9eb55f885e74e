import { UnsupportedError } from '@warpline/cuda-core';
import type { Metadata, Model, Tensor } from '@warpline/model-cache';

/** The types that the kernels read, in the order in which they number them. */
export const WEIGHT_TYPES = ['F32', 'F16', 'Q8_0', 'Q4_0'];

/** The refusal of something in a model that this program cannot run. */
export function unsupported(kind: string, name: string, instead: string): UnsupportedError {
  return new UnsupportedError(name, `Unsupported ${kind} ${JSON.stringify(name)}: ${instead}`);
}

/** A model's sizes and constants. */
export type Config = ReturnType<typeof readConfig>;

/** A part of the pass whose weights are needed together: the embedding, a layer or the head. */
export type Step = ReturnType<typeof readSteps>[number];

/** Reads the sizes, and refuses those that would send a kernel out of bounds. */
export function readConfig(metadata: Metadata) {
  const architecture = metadata.string('general.architecture');
  if (architecture !== 'llama') throw unsupported('architecture', architecture, 'expected llama');

  const setting = (
    key: string,
    wanted: string,
    fits: (value: number) => boolean,
    usual?: number,
  ) => {
    const value = metadata.number(`llama.${key}`, usual);
    if (fits(value)) return value;
    throw unsupported('setting', `llama.${key}`, `expected ${wanted}, not ${value}`);
  };
  const count = (key: string, usual?: number) =>
    setting(key, 'a count', (value) => Number.isInteger(value) && value > 0, usual);
  const divisor = (key: string, whole: number, usual?: number) =>
    setting(key, `a divisor of ${whole}`, () => whole % count(key, usual) === 0, usual);

  for (const key of ['rope.scaling.factor', 'rope.scale_linear']) {
    setting(key, 'no scaling', (factor) => factor === 0 || factor === 1, 1);
  }
  const width = count('embedding_length');
  const heads = divisor('attention.head_count', width / 2);
  return {
    width,
    heads,
    headSize: width / heads,
    keyHeads: divisor('attention.head_count_kv', heads, heads),
    hiddenWidth: count('feed_forward_length'),
    vocabulary: metadata.strings('tokenizer.ggml.tokens').length,
    layers: count('block_count'),
    contextLength: count('context_length'),
    ropeSize: count('rope.dimension_count', width / heads),
    ropeBase: metadata.number('llama.rope.freq_base', 10_000),
    epsilon: metadata.number('llama.attention.layer_norm_rms_epsilon'),
  };
}

/** Finds the weights of each step, in order, and checks their types and shapes. */
export function readSteps(model: Model, config: Config) {
  const { width, hiddenWidth, vocabulary } = config;
  const keyWidth = config.keyHeads * config.headSize;
  const unused = new Set(model.tensors.map(({ name }) => name));

  const weight = (stem: string, ...shape: number[]): Tensor => {
    const tensor = model.tensor(`${stem}.weight`);
    if (!WEIGHT_TYPES.includes(tensor.dtype)) {
      throw unsupported(
        'type',
        tensor.dtype,
        `${tensor.name} must be ${WEIGHT_TYPES.join(' or ')}`,
      );
    }
    if (String(tensor.shape) !== String(shape)) {
      throw unsupported('tensor', tensor.name, `expected shape [${shape}], not [${tensor.shape}]`);
    }
    unused.delete(tensor.name);
    return tensor;
  };
  const step = <Kind extends string, Weights extends Record<string, Tensor>>(
    kind: Kind,
    name: string,
    weights: Weights,
  ) => {
    const tensors = Object.values(weights);
    const bytes = tensors.reduce((sum, tensor) => sum + tensor.bytes, 0);
    return { kind, name, weights, tensors, bytes };
  };
  const layer = (index: number) => {
    const name = `blk.${index}`;
    return step('layer', name, {
      attentionNorm: weight(`${name}.attn_norm`, width),
      query: weight(`${name}.attn_q`, width, width),
      key: weight(`${name}.attn_k`, keyWidth, width),
      value: weight(`${name}.attn_v`, keyWidth, width),
      output: weight(`${name}.attn_output`, width, width),
      hiddenNorm: weight(`${name}.ffn_norm`, width),
      gate: weight(`${name}.ffn_gate`, hiddenWidth, width),
      up: weight(`${name}.ffn_up`, hiddenWidth, width),
      down: weight(`${name}.ffn_down`, width, hiddenWidth),
    });
  };

  const table = weight('token_embd', vocabulary, width);
  const steps = [
    step('embedding', 'token_embd', { table }),
    ...Array.from({ length: config.layers }, (_, index) => layer(index)),
    step('head', 'output', {
      norm: weight('output_norm', width),
      output: model.has('output.weight') ? weight('output', vocabulary, width) : table,
    }),
  ];
  // Leaving out a bias or a table of frequencies would give wrong text without a word.
  const [extra] = unused;
  if (extra !== undefined) throw unsupported('tensor', extra, 'a plain llama has no use for it');
  return steps;
}
