import { dequantize } from './dequantize';

// Globals are slow inside jest.
const { cos, exp, max, PI, sin, sqrt, tanh } = Math;
const Doubles = Float64Array;

/** A model's logits after every token, computed plainly in float64 from its exact weights. */
export async function referenceOf(context, model, spec) {
  const values = new Map();
  const experts = spec.layers.flatMap(({ mixture }) => mixture?.experts.flat() ?? []);
  for (const tensor of [...model.tensors.filter(({ shape }) => shape.length < 3), ...experts]) {
    const elements = tensor.shape.reduce((a, b) => a * b);
    values.set(
      tensor.offset,
      await dequantize(context, tensor.dtype, await model.read(tensor), elements),
    );
  }
  const of = (tensor) => values.get(tensor?.offset);
  const { width, heads, keyValueHeads, headSize } = spec;

  const dot = (a, from, b) => {
    let sum = 0;
    for (let i = 0; i < b.length; i++) sum += a[from + i] * b[i];
    return sum;
  };
  const project = ({ weight, bias = undefined }, x) =>
    new Doubles(weight.shape[0]).map(
      (_, row) => dot(of(weight), row * x.length, x) + (of(bias)?.[row] ?? 0),
    );
  const norm = (weights, x) => {
    if (!weights) return x;
    const factor = 1 / sqrt(dot(x, 0, x) / x.length + spec.normEpsilon);
    return x.map((value, i) => value * factor * (of(weights)[i] + spec.normOffset));
  };
  const add = (x, y) => x.map((value, i) => value + y[i]);
  const split = (x) =>
    Array.from({ length: x.length / headSize }, (_, h) =>
      x.slice(h * headSize, (h + 1) * headSize),
    );
  const rotate = (x, { frequencies, scale }, position) => {
    frequencies.forEach((frequency, i) => {
      const [a, b] = spec.ropePairs === 'halves' ? [i, i + headSize / 2] : [2 * i, 2 * i + 1];
      const [c, s] = [cos(position * frequency) * scale, sin(position * frequency) * scale];
      [x[a], x[b]] = [x[a] * c - x[b] * s, x[a] * s + x[b] * c];
    });
    return x;
  };
  const activate = (x) =>
    spec.activation === 'silu'
      ? x / (1 + exp(-x))
      : (x / 2) * (1 + tanh(sqrt(2 / PI) * (x + 0.044715 * x ** 3)));

  const attend = (layer, x, past, position) => {
    const rotated = (projection, weights) =>
      split(project(projection, x)).map((head) =>
        rotate(norm(weights, head), layer.rope, position),
      );
    past.push({ keys: rotated(layer.key, layer.keyNorm), values: split(project(layer.value, x)) });
    const seen = past.slice(max(past.length - layer.window, 0));
    const mixed = new Doubles(heads * headSize);
    rotated(layer.query, layer.queryNorm).forEach((query, h) => {
      const shared = (h / (heads / keyValueHeads)) | 0;
      const odds = seen.map(({ keys }) => exp(dot(keys[shared], 0, query) * spec.attentionScale));
      const total = odds.reduce((a, b) => a + b);
      seen.forEach(({ values }, t) => {
        for (let i = 0; i < headSize; i++)
          mixed[h * headSize + i] += (odds[t] / total) * values[shared][i];
      });
    });
    return project(layer.output, mixed);
  };

  const feedForward = ({ gate, up, down }, x) => {
    const ups = project(up, x);
    return project(
      down,
      project(gate, x).map((value, row) => activate(value) * ups[row]),
    );
  };
  const mix = ({ router, experts, used, normalizes }, x) => {
    const odds = [...project({ weight: router }, x)].map(exp);
    const best = [...odds.keys()].sort((a, b) => odds[b] - odds[a]).slice(0, used);
    const total = (normalizes ? best.map((i) => odds[i]) : odds).reduce((a, b) => a + b);
    const outputs = best.map((i) => {
      const [gate, up, down] = experts[i].map((weight) => ({ weight }));
      return feedForward({ gate, up, down }, x).map((value) => (value * odds[i]) / total);
    });
    return outputs.reduce(add);
  };

  return (tokens: number[]): Float64Array[] => {
    const pasts = spec.layers.map(() => []);
    return tokens.map((token, position) => {
      let x = new Doubles(width).map(
        (_, i) => of(spec.embedding)[token * width + i] * spec.embeddingScale,
      );
      spec.layers.forEach((layer, i) => {
        x = add(
          x,
          norm(
            layer.attentionOutputNorm,
            attend(layer, norm(layer.attentionNorm, x), pasts[i], position),
          ),
        );
        const input = norm(layer.feedForwardNorm, x);
        const output = layer.mixture ? mix(layer.mixture, input) : feedForward(layer, input);
        x = add(x, norm(layer.feedForwardOutputNorm, output));
      });
      return project({ weight: spec.output }, norm(spec.outputNorm, x));
    });
  };
}
