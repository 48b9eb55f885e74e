import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Arrays, DType, NDArray } from '@warpline/array';
import { ModelCache, openModel } from '@warpline/model-cache';

interface Config {
  model_type: string;
  hidden_act: string;
  num_hidden_layers: number;
  num_attention_heads: number;
  layer_norm_eps: number;
}

/** Weights by name. Matrices are [outputs, inputs]. */
type Weights = (name: string) => NDArray;

const ROWS = { axis: -1, keepdims: true };

/** A BERT model that turns each row of tokens into a vector of length 1. */
export class Encoder {
  private constructor(
    readonly np: Arrays,
    private readonly config: Config,
    private readonly weight: Weights,
    private readonly dtype: DType,
    private readonly resources: { dispose(): void }[],
  ) {}

  /** Loads a folder with `config.json` and safetensors weights. Products are made in `dtype`. */
  static async load(np: Arrays, folder: string, dtype: DType): Promise<Encoder> {
    const config = JSON.parse(await readFile(join(folder, 'config.json'), 'utf8')) as Config;
    if (config.model_type !== 'bert' || config.hidden_act !== 'gelu') {
      throw new Error(`${folder} is not a BERT model with GELU`);
    }
    const model = await openModel(folder);
    const cache = new ModelCache(model, np.stream.context);
    const resources: { dispose(): void }[] = [model, cache];
    const weights = new Map<string, NDArray>();
    const make = (name: string): NDArray => {
      // The three projections of attention are one product.
      if (name.includes('.qkv.')) {
        return np.concat(['query', 'key', 'value'].map((part) => make(name.replace('qkv', part))));
      }
      const stored = np.tensor(cache, model.tensor(name));
      return name.startsWith('encoder.') && stored.ndim === 2 ? stored.astype(dtype) : stored;
    };
    const weight: Weights = (name) => {
      if (!weights.has(name)) {
        weights.set(name, np.keep(np.scope(() => make(name).evaluate())));
        resources.push(weights.get(name) as NDArray);
      }
      return weights.get(name) as NDArray;
    };
    const encoder = new Encoder(np, config, weight, dtype, resources);
    try {
      await cache.load(model.tensors);
      return encoder;
    } catch (error) {
      encoder[Symbol.dispose]();
      throw error;
    }
  }

  /** From tokens of shape [texts, length], where -1 is padding, to float32 [texts, width]. */
  encode(tokens: NDArray): NDArray {
    const { np, weight } = this;
    const present = () => tokens.greaterEqual(0);
    return np.scope(() => {
      const embedded = weight('embeddings.word_embeddings.weight')
        .take(tokens.maximum(0))
        .add(weight('embeddings.position_embeddings.weight').slice([0, tokens.shape[1]]))
        .add(weight('embeddings.token_type_embeddings.weight').slice(0));
      const hidden = present().where(0, -Infinity).reshape([tokens.shape[0], 1, 1, -1]).evaluate();
      let x = this.#normalise('embeddings', embedded);
      for (let layer = 0; layer < this.config.num_hidden_layers; layer++) {
        using input = x;
        x = np.scope(() => this.#layer(`encoder.layer.${layer}`, input, hidden));
      }
      const total = present()
        .expandDims({ axis: 2 })
        .where(x, 0)
        .sum({ axis: 1, dtype: 'float32' });
      return total.div(total.norm(ROWS));
    });
  }

  [Symbol.dispose](): void {
    for (const resource of this.resources.toReversed()) resource.dispose();
  }

  #layer(name: string, x: NDArray, hidden: NDArray): NDArray {
    const heard = this.#attend(`${name}.attention.self`, x, hidden);
    const mixed = this.#linear(`${name}.attention.output.dense`, heard).add(x);
    const y = this.#normalise(`${name}.attention.output`, mixed);
    const wide = this.#linear(`${name}.intermediate.dense`, y);
    const active = wide.mul(Math.SQRT1_2).erf().add(1).mul(wide).mul(0.5);
    return this.#normalise(`${name}.output`, this.#linear(`${name}.output.dense`, active).add(y));
  }

  #attend(name: string, x: NDArray, hidden: NDArray): NDArray {
    const [texts, length] = x.shape;
    const heads = this.#linear(`${name}.qkv`, x)
      .reshape([texts, length, 3, this.config.num_attention_heads, -1])
      .permuteDims([2, 0, 3, 1, 4])
      .astype(this.dtype)
      .evaluate();
    const [queries, keys, values] = [0, 1, 2].map((part) => heads.slice(part));
    const scores = queries.matmul(keys.matrixTranspose()).astype('float32');
    const shares = scores
      .mul(heads.shape[4] ** -0.5)
      .add(hidden)
      .softmax();
    return shares.astype(this.dtype).matmul(values).permuteDims([0, 2, 1, 3]).reshape(x.shape);
  }

  /** The float32 bias makes the result float32, for as long as it stays within a fused kernel. */
  #linear(name: string, x: NDArray): NDArray {
    const product = x.astype(this.dtype).matmul(this.weight(`${name}.weight`).T);
    return product.add(this.weight(`${name}.bias`));
  }

  #normalise(name: string, x: NDArray): NDArray {
    const centred = x.sub(x.mean(ROWS));
    const spread = centred.square().mean(ROWS).add(this.config.layer_norm_eps).sqrt();
    const scaled = centred.mul(spread.reciprocal()).mul(this.weight(`${name}.LayerNorm.weight`));
    return scaled
      .add(this.weight(`${name}.LayerNorm.bias`))
      .astype(this.dtype)
      .evaluate();
  }
}
