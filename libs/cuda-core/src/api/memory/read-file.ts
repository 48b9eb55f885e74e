import { closeSync, openSync } from 'node:fs';
import type { ContextState } from '../../engine/context/context-state';
import { allocationOf, type DeviceSlice } from './device-slice';
import { FileReadError } from '../../base/errors';
import { isDirect } from '../../native/descriptors';
import { invalid, type Size, throwIfAborted, toSize } from '../../base/checks';
import type { Timeline } from '../../engine/queue/timeline';
import { timelineOf } from '../stream/timeline-choice';
import { prepareSpan, useSpan } from '../../engine/memory/queued-writes';
import { facilitiesOf } from '../../transfer/facilities';
import { type CheckedRange, fileChunks } from '../../transfer/file-chunks';
import { readFailure, sharesOf } from '../../transfer/file-reader';
import { Inbound } from '../../transfer/inbound';
import { hostAddressOf, PinnedFill } from '../../transfer/pinned-fill';
import type { Transfer } from '../../transfer/transfer';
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

/** Reports as a microtask, since a user's code must never run inside a poll. Gives the latest report. */
function reportProgress(transfer: Transfer, onProgress: (bytesDone: number) => void) {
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
  const reopened = new Map<number, number>();
  try {
    for (const range of checked) range.fd = readable(range, reopened);
    const targets = checked.map(({ into }) => into);
    for (const into of targets) prepareSpan(timeline, into, true);
    for (const into of targets) useSpan(timeline, into, true);
    const totals = { bytesRead: 0 };
    const transfer = transferOf(timeline, checked, gap, totals).writing(targets);
    const lastReport = onProgress && reportProgress(transfer, onProgress);
    await transfer.start(signal);
    await lastReport?.();
    return totals;
  } catch (error) {
    const given = error instanceof FileReadError && [...reopened].find(([, fd]) => fd === error.fd);
    throw given ? Object.assign(error, { fd: given[0] }) : error;
  } finally {
    for (const [given, fd] of reopened) if (fd !== given) closeSync(fd);
  }
}

function transferOf(
  timeline: Timeline,
  ranges: CheckedRange[],
  mergeGap: number,
  totals: ReadResult,
): Transfer {
  const { fileThreads } = facilitiesOf(timeline.runtime);
  const targets = ranges.map(({ into }) => into);
  const pinned = targets.filter(({ allocation }) => allocation.kind === 'pinned').length;
  if (pinned < ranges.length)
    return new Inbound(timeline, pinned > 0, fileChunks(ranges, fileThreads, mergeGap, totals));
  const reads = ranges.map(({ fd, fileOffset, into }) => {
    totals.bytesRead += into.bytes;
    return { fd, fileOffset, bytes: into.bytes, address: hostAddressOf(into) };
  });
  return new PinnedFill(timeline, targets, fileThreads, sharesOf(reads));
}

/** A descriptor of the range's file that can be read anywhere. */
function readable({ fd, fileOffset, into }: CheckedRange, known: Map<number, number>): number {
  if (known.has(fd)) return known.get(fd) as number;
  const read = { fd, fileOffset, bytes: into.bytes, address: 0 };
  try {
    known.set(fd, isDirect(fd) ? openSync(`/proc/self/fd/${fd}`, 'r') : fd);
  } catch (error) {
    throw readFailure(read, (error as NodeJS.ErrnoException).code);
  }
  return known.get(fd) as number;
}
