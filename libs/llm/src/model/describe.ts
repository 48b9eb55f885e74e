import type { Model, Tensor } from '@warpline/model-cache';
import { dirname } from 'node:path';
import { malformed, shown, unsupported } from '../errors';
import { folderOutline } from './folder-outline';
import { ggufOutline } from './gguf-outline';
import type { ExpertPart, LayerPart, Outline } from './outline';
import {
  type LayerSpec,
  type ModelSpec,
  type Projection,
  VECTOR_TYPES,
  WEIGHT_TYPES,
} from './spec';

/** The folder whose JSON files describe a model, unless the model describes itself. */
export function folderOf(model: Model): string | undefined {
  if (model.format === 'gguf') return undefined;
  const { path } = model.files[0];
  if (path !== '<memory>') return dirname(path);
  throw malformed('only a GGUF file can be run from memory, because it holds its own settings');
}

/** Describes a model to the engine, or refuses it. No weight is read. */
export async function describeModel(model: Model): Promise<ModelSpec> {
  if (model.byteOrder !== 'little') throw unsupported('byte order', model.byteOrder, ['little']);
  const folder = folderOf(model);
  const outline = await (folder === undefined ? ggufOutline(model) : folderOutline(model, folder));
  const { family, layerCount, tied, attention, names, nameOf, experts, spare, ...numbers } =
    outline;
  const { width } = numbers;
  if (width % 4 !== 0) throw unsupported('width', width, ['multiples of 4']);

  const tensors = new Tensors(model);
  const embedding = tensors.take(`${names.embedding}.weight`, undefined, width);
  const [vocabulary] = embedding.shape;
  const layers: LayerSpec[] = [];
  while (layers.length < layerCount) layers.push(layerOf(tensors, outline, layers.length));
  const outputNorm = tensors.take(`${names.outputNorm}.weight`, width);
  const output =
    tied && !model.has(`${names.output}.weight`)
      ? embedding
      : tensors.take(`${names.output}.weight`, vocabulary, width);
  tensors.refuseUntaken(spare);

  return {
    ...numbers,
    vocabulary,
    embeddingScale: family.scaledEmbedding ? Math.sqrt(width) : 1,
    activation: family.activation ?? 'silu',
    embedding,
    outputNorm,
    output,
    layers,
  };
}

function layerOf(tensors: Tensors, outline: Outline, layer: number): LayerSpec {
  const { family, width, heads, keyValueHeads, headSize } = outline;
  const norm = (part: LayerPart, length = width) =>
    tensors.take(`${outline.nameOf(layer, part)}.weight`, length);
  const project = (part: LayerPart, outputs: number | undefined, inputs = width) =>
    tensors.projection(outline.nameOf(layer, part), outputs, inputs);

  const plain = () => {
    const gate = project('gate', undefined);
    const [hidden] = gate.weight.shape;
    return { gate, up: project('up', hidden), down: project('down', width, hidden) };
  };

  const feedForward = mixtureOf(tensors, outline, layer) ?? plain();
  return {
    ...outline.attention(layer),
    attentionNorm: norm('attentionNorm'),
    query: project('query', heads * headSize),
    key: project('key', keyValueHeads * headSize),
    value: project('value', keyValueHeads * headSize),
    output: project('output', width, heads * headSize),
    ...(family.headNorms && {
      queryNorm: norm('queryNorm', headSize),
      keyNorm: norm('keyNorm', headSize),
    }),
    ...(family.outputNorms && {
      attentionOutputNorm: norm('attentionOutputNorm'),
      feedForwardOutputNorm: norm('feedForwardOutputNorm'),
    }),
    feedForwardNorm: norm('feedForwardNorm'),
    ...feedForward,
  };
}

function mixtureOf(tensors: Tensors, { experts: outline, width }: Outline, layer: number) {
  const { model } = tensors;
  if (!outline || !model.has(`${outline.routerOf(layer)}.weight`)) return undefined;
  const { count, used, normalizes } = outline;
  const matrices = (part: ExpertPart, rows: number | undefined, columns: number): Tensor[] => {
    const stackName = outline.stackOf(layer, part);
    if (model.has(stackName)) {
      const isHalf =
        part !== 'down' && outline.stackOf(layer, 'gate') === outline.stackOf(layer, 'up');
      const stack = tensors.take(stackName, count, rows && isHalf ? 2 * rows : rows, columns);
      const shape = stack.shape.slice(1);
      const all = Array.from({ length: count }, (_, i) => ({ ...model.slice(stack, i), shape }));
      const half = Math.floor(shape[0] / 2);
      const from = part === 'up' ? half : 0;
      return isHalf ? all.map((both) => model.slice(both, from, from + half)) : all;
    }
    const nameOf = (expert: number) => `${outline.nameOf(layer, part, expert)}.weight`;
    const { dtype, shape } = tensors.take(nameOf(0), rows, columns);
    return Array.from({ length: count }, (_, i) => {
      const matrix = tensors.take(nameOf(i), ...shape);
      if (matrix.dtype === dtype) return matrix;
      throw unsupported(`type of ${matrix.name}`, matrix.dtype, [
        `${dtype}, as the first expert's`,
      ]);
    });
  };

  const router = tensors.take(`${outline.routerOf(layer)}.weight`, count, width);
  const gates = matrices('gate', undefined, width);
  const [hidden] = gates[0].shape;
  const [ups, downs] = [matrices('up', hidden, width), matrices('down', width, hidden)];
  const experts = gates.map((gate, i) => [gate, ups[i], downs[i]] as const);
  const [gate, up, down] = experts[0].map((weight) => ({ weight }));
  return { gate, up, down, mixture: { router, used, normalizes, experts } };
}

/** Hands out a model's tensors, checked, and notes which have found a use. */
class Tensors {
  readonly #taken = new Set<string>();

  constructor(readonly model: Model) {}

  /** A length that is undefined may be any. */
  take(name: string, ...shape: (number | undefined)[]): Tensor {
    if (!this.model.has(name)) throw malformed(`it has no tensor ${name}`);
    const tensor = this.model.tensor(name);
    const types: readonly string[] = shape.length === 1 ? VECTOR_TYPES : WEIGHT_TYPES;
    if (!types.includes(tensor.dtype)) throw unsupported(`type of ${name}`, tensor.dtype, types);
    const fits = (length: number, i: number) => length > 0 && length === (shape[i] ?? length);
    if (tensor.shape.length !== shape.length || !tensor.shape.every(fits)) {
      const wanted = shape.map((length) => length ?? 'any').join(', ');
      throw malformed(
        `${name} should have the shape [ ${wanted} ], and has ${shown(tensor.shape)}`,
      );
    }
    this.#taken.add(name);
    return tensor;
  }

  projection(name: string, outputs: number | undefined, inputs: number): Projection {
    const weight = this.take(`${name}.weight`, outputs, inputs);
    if (!this.model.has(`${name}.bias`)) return { weight };
    return { weight, bias: this.take(`${name}.bias`, weight.shape[0]) };
  }

  /** A tensor without a use stands for a step that is not implemented. */
  refuseUntaken(spare: RegExp): void {
    const left = this.model.tensors.find(({ name }) => !this.#taken.has(name) && !spare.test(name));
    if (left) throw unsupported('tensor', left.name);
  }
}
