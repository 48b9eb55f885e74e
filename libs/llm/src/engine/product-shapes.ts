import type { Device } from '@warpline/cuda-core';
import type { Format } from './formats';

// How products are launched. kernels/product.cuh explains the shared memory; the rest was tuned on an H100.

/**
 * A product of `tiles` tiles of 16 rows, whose columns may be cut into up to `mostShares` runs. One of experts
 * has up to `groups` such products, each of up to `tokens`.
 */
export type ProductSize = Readonly<
  Record<'tiles' | 'columns' | 'tokens' | 'groups' | 'mostShares', number>
>;

/** What starting and ending a block costs, as a number of columns. */
const BLOCK_OVERHEAD = 384;

/** For up to 8 tokens. */
export function narrowShape(device: Device, chunk: number, chunkBytes: number, size: ProductSize) {
  const { tiles, columns, tokens, groups, mostShares } = size;
  const pitchFor = (warps: number) =>
    Math.ceil((warps * chunkBytes) / 128) * 128 + (chunk === 64 ? 64 : 32);
  const bytesFor = (warps: number) =>
    2 * (16 * pitchFor(warps) + tokens * (warps * 2 * chunk + 64));
  const [blocks, chunks] = [tiles * groups, Math.ceil(columns / chunk)];
  // Where eight warps would take a whole row in one run, four overlap two.
  const isShort = blocks > 4 * device.sms && chunks <= 8;
  const warps = Math.min(
    chunks,
    isShort || bytesFor(8) > device.limits.sharedBytesPerBlock ? 4 : 8,
  );
  // Long rows are cut until there are about four blocks for each SM.
  const wanted = chunks > 16 ? Math.min(4, Math.floor((4 * device.sms) / blocks)) : 1;
  const shares = Math.max(1, Math.min(mostShares, wanted));
  return {
    grid: [tiles, groups, shares],
    block: 32 * warps,
    sharedBytes: bytesFor(warps),
  } as const;
}

/** For more. `width` is the tokens in a block, which names the kernel. */
export function tiledShape(device: Device, { chunk, pitch }: Format, size: ProductSize) {
  const { tiles, columns, tokens, groups, mostShares } = size;
  const width = tokens <= 64 ? 32 : 128;
  const step = Math.min(8192 / width, chunk);
  const inputSlots = width === 32 ? 2 : 3;
  const weightSlots = step < chunk ? 2 : inputSlots;
  const bytesFor = (warps: number) =>
    inputSlots * width * step * 2 + warps * weightSlots * 32 * pitch;
  const blocksOnSm = (warps: number) =>
    Math.min(2, Math.floor(device.limits.sharedBytesPerSm / (bytesFor(warps) + 1024)));
  // Two blocks of four warps hide each other's barriers. Where only one fits, it had better be of eight.
  let warps = blocksOnSm(4) > 1 ? 4 : 8;
  if (width === 32 && mostShares === 1 && tiles * groups < 16 * device.sms) warps = 2;
  while (warps > 1 && (bytesFor(warps) > device.limits.sharedBytesPerBlock || warps >= tiles))
    warps /= 2;

  const across = groups * Math.ceil(tokens / width);
  const downFor = (warps: number) => Math.ceil(tiles / (2 * warps));
  const waves = (warps: number, shares = 1) =>
    Math.ceil((across * downFor(warps) * shares) / (device.sms * blocksOnSm(warps)));
  // Where columns cannot be shared, smaller blocks may fill the last wave at no cost.
  if (warps === 8 && mostShares === 1 && waves(7) === waves(8)) warps = 7;
  const chunks = Math.ceil(columns / chunk);
  const cost = (shares: number) =>
    waves(warps, shares) * (Math.ceil(chunks / shares) * chunk + BLOCK_OVERHEAD);
  let shares = 1;
  for (let more = 2; more <= Math.min(mostShares, chunks, 8); more++) {
    if (cost(more) < cost(shares)) shares = more;
  }
  return {
    width,
    grid: [across, downFor(warps), shares],
    block: 32 * warps,
    sharedBytes: bytesFor(warps),
  } as const;
}
