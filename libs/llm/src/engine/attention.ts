import type { Device, DeviceSlice } from '@warpline/cuda-core';
import type { ModelSpec } from '../model/spec';
import type { Batch } from './batch';
import { type Kernels, type PaddedHead, paddedHead } from './kernels';
import type { Queue } from './products';

/** The rows of tokens and heads in a block of the prompt kernel. */
const TILE_ROWS = 128;
/** The most query heads to a KV head that tensor cores take. */
const MAX_GROUP = 16;

type Arguments = Parameters<ReturnType<Kernels['portable']>['attend']['launch']>[1];

/** Whether tensor cores can take a model's heads. */
export function hasTunedAttention(
  kernels: Kernels,
  shape: Pick<ModelSpec, 'heads' | 'keyValueHeads'>,
): boolean {
  return kernels.hasTensorCores && shape.heads <= MAX_GROUP * shape.keyValueHeads;
}

/** The most tokens of a prompt that one block attends for. */
export function tileTokens({ heads, keyValueHeads }: ModelSpec): number {
  return Math.max(1, Math.floor((TILE_ROWS * keyValueHeads) / heads));
}

/** How many blocks may share the keys of one token and KV head. */
function blocksFor(device: Device, units: number): number {
  return Math.max(1, Math.min(16, Math.floor((2 * device.sms) / units)));
}

/** The float32 values that blocks sharing keys pass to each other. */
export function partialsLength(device: Device, spec: ModelSpec): number {
  return 2 * device.sms * (spec.heads / spec.keyValueHeads) * paddedHead(spec) * 2;
}

/** Attends for every token of a batch. `arrivals` has a zero for each sequence and KV head. */
export function attend(
  { kernels, device, order }: Queue,
  batch: Batch,
  attention: Arguments,
  scratch: { description: DeviceSlice; partials: DeviceSlice<'f32'>; arrivals: DeviceSlice<'u32'> },
): void {
  const { heads, keyValueHeads, padded } = attention.cache;
  if (!hasTunedAttention(kernels, attention.cache)) {
    return kernels
      .portable()
      .attend.launch({ grid: [batch.tokens, heads], block: 32, ...order }, attention);
  }
  const { prompt, token } = kernels.attention(padded as PaddedHead);
  const keyBytes = 2 * padded * 2;
  if (batch.tiles > 0) {
    const sharedBytes = 2 * (padded > 128 ? 32 : 64) * keyBytes;
    const shape = {
      grid: [keyValueHeads, batch.tiles],
      block: 256,
      sharedBytes,
      ...order,
    } as const;
    prompt.launch(shape, attention, scratch.description.slice(batch.tilesAt));
  }
  if (batch.singles > 0) {
    const warps = padded > 128 ? 4 : 8;
    const grid = [
      blocksFor(device, batch.singles * keyValueHeads),
      keyValueHeads,
      batch.singles,
    ] as const;
    const shape = { grid, block: 32 * warps, sharedBytes: warps * 16 * keyBytes, ...order };
    token.launch(shape, attention, scratch.partials, scratch.arrivals);
  }
}
