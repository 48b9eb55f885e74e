import type { ContextState } from '../../engine/context/context-state';
import { allocationOf, type DeviceSlice } from './device-slice';
import { bindAio } from '../../native/aio';
import { invalid, type Size, throwIfAborted, toSize } from '../../base/checks';
import type { Runtime } from '../../engine/runtime';
import { timelineOf } from '../stream/timeline-choice';
import { useSpan } from '../../engine/memory/queued-writes';
import { AioReader } from '../../transfer/aio-reader';
import { facilitiesOf } from '../../transfer/facilities';
import { fileChunks } from '../../transfer/file-chunks';
import { type FileReader, libuvReader } from '../../transfer/file-reader';
import { Inbound } from '../../transfer/inbound';
import type { TransferOptions } from './transfer-options';

/** Bytes of a file, and the memory that they fill. */
export interface FileRange {
  /** The open file. Keep it open until the read settles. */
  fd: number;
  /** Where the bytes start in the file. */
  fileOffset: Size;
  /** Where they go. Its size says how many there are. */
  into: DeviceSlice;
}

/** Options of {@link Context.readFile}. */
export interface ReadOptions extends TransferOptions {
  /** Neighbouring ranges no more than this many bytes apart are read as one. Defaults to 4096. */
  mergeGap?: Size;
  /** Told how many bytes have reached the device so far. If it throws, the read fails. */
  onProgress?: (bytesDone: number) => void;
}

/** What a read did. */
export interface ReadResult {
  /** Bytes read from the files, counting the gaps in merged reads. */
  bytesRead: number;
}

function readerOf(runtime: Runtime): FileReader {
  const facilities = facilitiesOf(runtime);
  if (facilities.fileReader) return facilities.fileReader;
  const aio = bindAio();
  return (facilities.fileReader = aio ? new AioReader(aio, runtime.poller) : libuvReader);
}

/** Reports as a microtask, since a user's code must never run inside a poll. Gives the latest report. */
function reportProgress(transfer: Inbound, onProgress: (bytesDone: number) => void) {
  let bytesDone = 0;
  let scheduled = false;
  let latest = Promise.resolve();
  transfer.onCopied = (bytes) => {
    bytesDone += bytes;
    if (scheduled) return;
    scheduled = true;
    latest = latest.then(() => {
      scheduled = false;
      onProgress(bytesDone);
    });
    latest.catch((error: Error) => transfer.abandon(error));
  };
  return () => latest;
}

/** @internal */
export async function readFile(
  context: ContextState,
  ranges: readonly FileRange[],
  { stream, signal, mergeGap = 4096, onProgress }: ReadOptions,
): Promise<ReadResult> {
  context.assertCanCreate('read a file');
  const timeline = timelineOf(context, stream);
  throwIfAborted(signal);
  if (!Array.isArray(ranges)) throw invalid('The ranges', 'an array', ranges);
  const gap = toSize(mergeGap, 'mergeGap');
  const checked = ranges.map((range: FileRange) => {
    if (!range) throw invalid('A range', 'an object', range);
    const { fd, fileOffset, into } = range;
    allocationOf(into, "A range's destination");
    const furthest = Number.MAX_SAFE_INTEGER - into.bytes;
    const start = toSize(fileOffset, "A range's fileOffset", furthest);
    return { fd: toSize(fd, "A range's fd", 2 ** 31 - 1), fileOffset: start, into };
  });
  checked.forEach(({ into }) => useSpan(timeline, into, true));

  const totals = { bytesRead: 0 };
  const onHost = checked.some(({ into }) => into.kind === 'pinned');
  const chunks = fileChunks(checked, readerOf(context.runtime), gap, totals);
  const transfer = new Inbound(timeline, onHost, chunks);
  const lastReport = onProgress && reportProgress(transfer, onProgress);
  await transfer.start(signal);
  await lastReport?.();
  return totals;
}
