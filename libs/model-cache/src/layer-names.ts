// llama.cpp says `blk.N`. Hugging Face says `layers.N` (Llama), `layer.N` (BERT), `h.N` (GPT-2,
// Falcon), `block.N` (T5), `blocks.N` (MPT), `resblocks.N` (CLIP) or `transformer_blocks.N`.
const LAYER = /(?:^|[._])(?:blk|layers?|h|(?:res)?blocks?)\.(\d{1,9})(?:\.|$)/;

/** The layer that a tensor's name puts it in. The outermost counts where they nest. */
export function layerOf(name: string): number | undefined {
  const match = LAYER.exec(name);
  return match ? Number(match[1]) : undefined;
}

/** The name up to the layer's number, which tells a vision tower's layers from the text model's. */
export function stackOf(name: string): string {
  const match = LAYER.exec(name);
  return match ? name.slice(0, match.index + match[0].search(/\d/) - 1) : '';
}

const OTHER_MODALITY =
  /^[av]\.|vis(?:ion|ual)|audio|speech|image|video|tower|(?:^|[._])(?:vit|vpm|apm)(?:[._]|$)/;
const ATTACHMENT =
  /(?:^|[._])(?:enc|encoder|mtp|mm|projector|connector|adapter|resampler|perceiver|qformer)(?:[._]|$)/;

/** 0 for a language model's stack, 1 for an encoder or the like, and 2 for another modality's. */
export function distanceFromLanguage(stack: string): number {
  return OTHER_MODALITY.test(stack) ? 2 : Number(ATTACHMENT.test(stack));
}

/** Whether a tensor outside the layers is used before them, as embeddings are. */
export function precedesLayers(name: string): boolean {
  return /emb(?:d|ed(?!_out))|(?:^|\.)(?:wte|wpe|shared|rope_\w+|token_types)(?:\.|$)/.test(name);
}
