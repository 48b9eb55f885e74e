import { StateError } from '@warpline/cuda-core';
import { type DescriptorServer, serveDescriptors } from '@warpline/cuda-core/linux';
import { randomUUID } from 'node:crypto';
import { accept } from '../cache/cancellable';
import type { DeviceCache } from '../cache/device-cache';
import type { Block } from '../cache/device-heap';
import type { Entry } from '../cache/entry';
import type { ShareOptions } from '../cache/options';
import type { RangeClaim } from '../cache/range-claim';
import { SharingError } from '../errors';
import type { ByteRange } from '../range';
import { type Manifest, type SharedRange, socketName } from './manifest';

/** Ranges that others can attach to. Make one with {@link ModelCache.share}. */
export interface WeightsOffer extends Disposable {
  /** What to pass to {@link attachWeights}. */
  readonly name: string;
  /** Withdraws it. Those who have attached keep the memory. */
  dispose(): void;
}

export async function offerWeights(
  cache: DeviceCache,
  given: ByteRange[],
  { name = randomUUID(), signal, onProgress }: ShareOptions,
): Promise<WeightsOffer> {
  const socket = socketName(name);
  const ranges = given.map((range: SharedRange) => {
    const { name, dtype, shape, offset, bytes } = range;
    const isSlice = name && cache.model.has(name) && cache.model.tensor(name).bytes !== bytes;
    return { name, dtype, shape, offset, bytes, ...(isSlice && { isSlice }) };
  });
  let server: DescriptorServer | undefined;
  const options = { signal, onProgress, label: `shared as ${name}` };
  const claim = accept(await cache.request(given, 'load', options));
  const dispose = () => {
    server?.close();
    if (!claim.handle) return;
    claim.handle = undefined;
    claim.end();
  };
  const offer = { name, dispose, [Symbol.dispose]: dispose };
  claim.handle = offer;
  try {
    const { blocks, manifest } = layOut(claim, ranges);
    server = await serveDescriptors(socket, JSON.stringify(manifest), exported(cache, blocks));
    if (claim.handle) return offer;
    throw new StateError('DISPOSED', 'The model cache has been disposed');
  } catch (cause) {
    offer.dispose();
    if ((cause as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw cause;
    throw new SharingError('NAME_TAKEN', name, 'another offer has this name', { cause });
  }
}

/** Leaves out the addresses between the blocks. Those that one range spans stay side by side. */
function layOut({ cache, entries }: RangeClaim, ranges: SharedRange[]) {
  const blocks = [...new Set(entries.flatMap((entry) => entry.blocks))];
  blocks.sort((a, b) => a.position - b.position);
  let end = 0;
  const starts = new Map(blocks.map((block) => [block, (end += block.bytes) - block.bytes]));
  const startOf = ({ blocks: [first], position }: Entry) =>
    (starts.get(first) as number) + position - first.position;
  const manifest: Manifest = {
    device: cache.context.device.uuid,
    modelId: cache.model.id,
    blocks: blocks.map(({ bytes }) => bytes),
    ranges: ranges.map((range) => {
      const entry = range.bytes > 0 && cache.entryWith(range.offset, range.bytes);
      return { ...range, at: entry ? startOf(entry) : 0 };
    }),
  };
  return { blocks, manifest };
}

/** Exporting a block takes a millisecond, so it is done once, and not for each that attaches. */
function* exported({ heap }: DeviceCache, blocks: Block[]): Generator<number> {
  for (const block of blocks) {
    heap.markExported(block);
    yield block.physical.export();
  }
}
