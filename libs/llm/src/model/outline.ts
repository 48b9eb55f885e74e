import { malformed, unsupported } from '../errors';
import type { Architecture } from './architectures';
import { type LayerSpec, MAX_HEAD_SIZE, type ModelSpec } from './spec';

/** The tensors of a layer, by their roles. */
export type LayerPart = Exclude<keyof LayerSpec, 'window' | 'rope'>;

/** The sizes of attention. */
export type Heads = Pick<ModelSpec, 'heads' | 'keyValueHeads' | 'headSize'>;

/** What a format's settings say of a model, and what the format calls its tensors. */
export interface Outline
  extends
    Heads,
    Pick<ModelSpec, 'architecture' | 'width' | 'contextLength' | 'normEpsilon' | 'normOffset'>,
    Pick<ModelSpec, 'attentionScale' | 'ropePairs'> {
  readonly family: Architecture;
  readonly layerCount: number;
  /** Whether the embedding may stand in for a missing output matrix. */
  readonly tied: boolean;
  /** How a layer attends. */
  attention(layer: number): Pick<LayerSpec, 'window' | 'rope'>;
  /** Names leave out `.weight` and `.bias`. */
  readonly names: Record<'embedding' | 'outputNorm' | 'output', string>;
  nameOf(layer: number, part: LayerPart): string;
  /** Matches the tensors that play no part in the layers. */
  readonly spare: RegExp;
}

/** Refuses heads that the kernels do not take. */
export function checkedHeads(sizes: Heads): Heads {
  const { heads, keyValueHeads, headSize } = sizes;
  if (headSize % 2 !== 0 || headSize > MAX_HEAD_SIZE) {
    throw unsupported('size of an attention head', headSize, [`even sizes to ${MAX_HEAD_SIZE}`]);
  }
  if (heads % keyValueHeads === 0) return sizes;
  throw malformed(`its ${heads} heads cannot share ${keyValueHeads} key and value heads evenly`);
}
