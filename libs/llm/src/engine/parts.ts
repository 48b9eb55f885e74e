import { paddedBytes, type Tensor } from '@warpline/model-cache';
import type { LayerSpec, ModelSpec, Projection } from '../model/spec';

/** What is placed on a device, and streamed, as one: the embedding, a layer, or the output. */
export interface Part {
  /** As `planPlacement` reads it. */
  readonly name: string;
  /** The size of its matrices and experts, with their padding. */
  readonly bytes: number;
  readonly matrices: readonly Tensor[];
  /** The matrices of its experts, which are not among the others. */
  readonly experts: readonly Tensor[];
  /** Norms and biases. They are small, and a kernel of the next part may read them, so they never stream. */
  readonly vectors: readonly Tensor[];
  readonly work: 'embedding' | LayerSpec | 'output';
}

/** A model's parts, in the order that they run. */
export function partsOf(spec: ModelSpec): Part[] {
  const part = (
    name: string,
    work: Part['work'],
    matrices: Tensor[],
    vectors: (Tensor | undefined)[],
    experts: Tensor[] = [],
  ) => ({
    name,
    work,
    matrices,
    experts,
    bytes: paddedBytes(matrices) + paddedBytes(experts),
    vectors: vectors.filter((vector) => vector !== undefined),
  });
  const layers = spec.layers.map((layer, i) => {
    const { query, key, value, output, gate, up, down, mixture } = layer;
    const feedForward: Projection[] = mixture ? [{ weight: mixture.router }] : [gate, up, down];
    const projections = [query, key, value, output, ...feedForward];
    const norms = [layer.attentionNorm, layer.queryNorm, layer.keyNorm, layer.attentionOutputNorm];
    return part(
      `blk.${i}.all`,
      layer,
      projections.map(({ weight }) => weight),
      [
        ...norms,
        layer.feedForwardNorm,
        layer.feedForwardOutputNorm,
        ...projections.map(({ bias }) => bias),
      ],
      mixture?.experts.flat(),
    );
  });
  return [
    part('token_embd', 'embedding', [spec.embedding], []),
    ...layers,
    part('output', 'output', [spec.output], [spec.outputNorm]),
  ];
}

export const layersOf = (parts: readonly Part[]) =>
  parts.map(({ work }) => work).filter((work) => typeof work === 'object');
