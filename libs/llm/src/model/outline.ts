import { malformed, unsupported } from '../errors';
import type { Architecture } from './architectures';
import { type LayerSpec, MAX_EXPERTS, MAX_HEAD_SIZE, type Mixture, type ModelSpec } from './spec';

/** The tensors of a layer, by their roles. */
export type LayerPart = Exclude<keyof LayerSpec, 'window' | 'rope' | 'mixture'>;

/** The matrices of an expert, by their roles. */
export type ExpertPart = 'gate' | 'up' | 'down';

/** What a format's settings say of a model's experts, and what it calls them. */
export interface ExpertsOutline extends Pick<Mixture, 'used' | 'normalizes'> {
  readonly count: number;
  /** A layer that has no router is a plain one. */
  routerOf(layer: number): string;
  nameOf(layer: number, part: ExpertPart, expert: number): string;
  /** The tensor that may hold a matrix of every expert instead. Where gate and up have one, gate's rows are first. */
  stackOf(layer: number, part: ExpertPart): string;
}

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
  readonly experts?: ExpertsOutline;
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

/** Refuses experts that the kernels do not take. */
export function checkedExperts(experts: ExpertsOutline): ExpertsOutline {
  const { count, used } = experts;
  if (count > MAX_EXPERTS) throw unsupported('number of experts', count, [`up to ${MAX_EXPERTS}`]);
  if (used <= count) return experts;
  throw malformed(`a token cannot use ${used} of its ${count} experts`);
}
