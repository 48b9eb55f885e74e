import { type Module, ptr, type Stream, throwIfAborted, u32, u64 } from '@warpline/cuda-core';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { DeviceCache } from '../cache/device-cache';
import type { Entry } from '../cache/entry';
import type { LoadOptions } from '../cache/options';
import { VerificationError } from '../errors';
import type { Model } from '../model';
import { type ByteRange, describeRange, endOf, outermostFirst, sumOf } from '../range';
import { checksum } from './checksum';
import { checksumModule } from './kernels/generated';

/** One block sums this much, so a large tensor keeps every SM busy. */
const SEGMENT_BYTES = 2 ** 20;
const BLOCK_THREADS = 128;

/** The model is read through two buffers of this size: one fills while the other is summed. */
const BUFFER_BYTES = 4 * SEGMENT_BYTES;
/** Segments this close are read together. */
const MERGE_GAP = 16 * 1024;

/** A range, and where one device holds it. */
export interface Target {
  readonly device: DeviceCache;
  readonly range: ByteRange;
  readonly entry: Entry;
}

interface Segment extends ByteRange {
  readonly target: Target;
}

/** Compares checksums of each device's memory with those of the model's own bytes. */
export async function verifyRanges(
  model: Model,
  targets: Target[],
  options: LoadOptions,
): Promise<void> {
  throwIfAborted(options.signal);
  const segments = targets.flatMap(segmentsOf).sort(outermostFirst);
  const actual = new Uint32Array(2 * segments.length);
  const devices = new Set(segments.map(({ target }) => target.device));
  const onDevices = Promise.allSettled(
    Array.from(devices, (device) => sumOnDevice(device, segments, actual, options.signal)),
  );
  const expected = await sumOnHost(model, segments, options).finally(() => onDevices);
  for (const outcome of await onDevices) if (outcome.status === 'rejected') throw outcome.reason;

  const wrong = segments.filter(
    (_, i) => actual[2 * i] !== expected[2 * i] || actual[2 * i + 1] !== expected[2 * i + 1],
  );
  if (wrong.length === 0) return;
  const ranges = [...new Set(wrong.map(({ target }) => target.range))];
  const { device, range } = wrong[0].target;
  const others = ranges.length > 1 ? `, and so do ${ranges.length - 1} more` : '';
  const message = `On device ${device.context.device.ordinal}, the checksum of ${describeRange(range)} differs from the model's${others}`;
  throw new VerificationError(message, ranges);
}

function segmentsOf(target: Target): Segment[] {
  const segments = [];
  const end = endOf(target.range);
  for (let offset = target.range.offset; offset < end; offset += SEGMENT_BYTES) {
    segments.push({ target, offset, bytes: Math.min(SEGMENT_BYTES, end - offset) });
  }
  return segments;
}

/** Fills in `sums` for the segments that are on this device. */
async function sumOnDevice(
  device: DeviceCache,
  all: Segment[],
  sums: Uint32Array,
  signal?: AbortSignal,
) {
  const { context } = device;
  const slots = [...all.keys()].filter((slot) => all[slot].target.device === device);
  const segments = slots.map((slot) => all[slot]);
  // On a busy device, loading the kernel would block the thread until every running one had ended.
  if (context.device.idle) device.checksumModule ??= context.loadModule(checksumModule.ptx);
  const module = device.checksumModule;
  const running = device.loader.onOwnStream((stream) =>
    module ? sumByKernel(module, segments, stream) : sumByDownload(segments, stream, signal),
  );
  device.holdDuring(
    segments.map(({ target }) => target.entry),
    running,
  );
  const result = await running;
  slots.forEach((slot, row) => sums.set(result.subarray(2 * row, 2 * row + 2), 2 * slot));
}

async function sumByKernel(module: Module, segments: Segment[], stream: Stream) {
  const table = new BigUint64Array(2 * segments.length);
  segments.forEach(({ offset, bytes, target: { entry } }, row) => {
    table[2 * row] = entry.address + BigInt(offset - entry.offset);
    table[2 * row + 1] = BigInt(bytes);
  });
  const kernel = module.kernel('checksum', [ptr(u64), ptr(u32)]);
  using deviceTable = stream.context.alloc(u64, table.length);
  using sums = stream.context.alloc(u32, table.length);
  await deviceTable.upload(table, { stream });
  sums.fill(0, { stream });
  kernel.launch({ grid: segments.length, block: BLOCK_THREADS, stream }, deviceTable, sums);
  return await sums.download({ stream });
}

async function sumByDownload(segments: Segment[], stream: Stream, signal?: AbortSignal) {
  const sums = new Uint32Array(2 * segments.length);
  const buffer = new Uint8Array(SEGMENT_BYTES);
  for (const [row, segment] of segments.entries()) {
    using memory = segment.target.entry.borrow(segment);
    await memory.download({ into: buffer.subarray(0, segment.bytes), stream, signal });
    checksum(new DataView(buffer.buffer), 0, segment.bytes, sums, row);
  }
  return sums;
}

async function sumOnHost(model: Model, segments: Segment[], { signal, onProgress }: LoadOptions) {
  const sums = new Uint32Array(2 * segments.length);
  const bytesTotal = sumOf(segments, ({ bytes }) => bytes);
  let bytesDone = 0;
  let next = 0;
  const work = async (): Promise<void> => {
    const buffer = new Uint8Array(Math.min(BUFFER_BYTES, model.bytes));
    const view = new DataView(buffer.buffer);
    while (next < segments.length) {
      throwIfAborted(signal);
      const first = next;
      const start = segments[first].offset;
      let end = start;
      for (; next < segments.length; next++) {
        const segment = segments[next];
        if (segment.offset > end + MERGE_GAP || endOf(segment) > start + buffer.length) break;
        end = Math.max(end, endOf(segment));
      }
      const last = next;
      // A model in memory is read with no turn of the event loop, which a signal needs.
      await Promise.all([model.storage.read(start, buffer.subarray(0, end - start)), nextTurn()]);
      for (let slot = first; slot < last; slot++) {
        checksum(view, segments[slot].offset - start, segments[slot].bytes, sums, slot);
        bytesDone += segments[slot].bytes;
      }
      onProgress?.({ bytesDone, bytesTotal });
    }
  };
  try {
    await Promise.all([work(), work()]);
  } finally {
    next = segments.length;
  }
  return sums;
}
