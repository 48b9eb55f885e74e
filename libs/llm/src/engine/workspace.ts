import { type Context, f32, i32, roundUp, u16, u32 } from '@warpline/cuda-core';
import type { LayerSpec, ModelSpec } from '../model/spec';
import { partialsLength } from './attention';
import { Batch, type BatchLimits } from './batch';
import { type Kernels, type Own, paddedHead } from './kernels';
import { isTuned, outputWidth } from './products';
import { mostUsed, routesOf } from './routing';

/** Whether one product can take a layer's gate and up projections, and combine them. */
export function fusesGate(kernels: Kernels, { gate, up }: LayerSpec): boolean {
  return (
    isTuned(kernels, gate.weight) && gate.weight.dtype === up.weight.dtype && !gate.bias && !up.bias
  );
}

/** The activations of one device, sized once for the largest step. */
export function workspaceOf(
  context: Context,
  kernels: Kernels,
  spec: ModelSpec,
  limits: BatchLimits,
  own: Own,
) {
  const { chunk, maxBatch } = limits;
  const used = mostUsed(spec);
  const widest = (widthOf: (layer: LayerSpec) => number) =>
    Math.max(0, ...spec.layers.map(widthOf));
  // Products read whole chunks of columns, and multiply the excess by zero.
  const rows = (width: number, count = chunk) => {
    const stride = roundUp(width, 256);
    return { values: own(context.zeros(u16, count * stride)), stride };
  };
  const productWidth = Math.max(
    used * spec.width,
    widest(({ mixture }) => (mixture ? outputWidth([mixture.router]) : 0)),
    widest(({ query, key, value }) => outputWidth([query.weight, key.weight, value.weight])),
    widest((layer) =>
      fusesGate(kernels, layer) ? 0 : used * outputWidth([layer.gate.weight, layer.up.weight]),
    ),
  );
  return {
    description: own(context.alloc(i32, Batch.capacity(limits))),
    /** The token last sampled for each slot. */
    latest: own(context.zeros(i32, maxBatch)),
    residual: own(context.alloc(f32, chunk * spec.width)),
    normalized: rows(spec.width),
    attended: rows(spec.heads * spec.headSize),
    hidden: rows(
      widest(({ up }) => up.weight.shape[0]),
      chunk * used,
    ),
    products: own(context.alloc(f32, Math.max(chunk, 256) * productWidth)),
    queries: own(context.alloc(u16, chunk * spec.heads * paddedHead(spec))),
    partials: own(context.alloc(f32, partialsLength(context.device, spec))),
    arrivals: own(context.zeros(u32, maxBatch * spec.keyValueHeads)),
    routes: spec.layers.some(({ mixture }) => mixture)
      ? routesOf(context, spec, chunk, own)
      : undefined,
  };
}

export type Workspace = ReturnType<typeof workspaceOf>;
