import { StateError } from '../base/errors';
import { HostViews } from '../engine/memory/host-views';
import { queueCopy, type Span, useSpan } from '../engine/memory/queued-writes';
import { addressOf } from '../native/host-memory';
import { libc } from '../native/libc';
import { throwIfAborted } from '../base/checks';
import type { Timeline } from '../engine/queue/timeline';
import { facilitiesOf } from './facilities';
import { type Chunk, Inbound } from './inbound';
import { Outbound } from './outbound';
import { hostAddressOf, PinnedFill } from './pinned-fill';
import { inShares, type Queued, type Share } from './thread-pool';
import { type Done, type Transfer } from './transfer';
import { tuning } from './tuning';

type Direction = 'upload' | 'download';

/** Queues the copy as one DMA if the array is page-locked. Returns whether no staging is needed. */
function queueDirect(
  timeline: Timeline,
  memory: Span,
  array: ArrayBufferView,
  direction: Direction,
): boolean {
  timeline.runtime.assertNotCapturing(direction);
  const host = HostViews.locate(array);
  if (!host) {
    useSpan(timeline, memory, direction === 'upload');
    return memory.bytes === 0;
  }
  if (
    direction === 'download' &&
    timeline.runtime.exclusiveViews.has(host.allocation.views as HostViews)
  ) {
    const message =
      'This system lacks concurrent managed access, so a download would detach the view that it fills. ' +
      "Use the managed memory's copyFrom, and view it afterwards";
    throw new StateError('INVALID_STATE', message);
  }
  if (direction === 'upload') queueCopy(timeline, memory, host);
  else queueCopy(timeline, host, memory);
  return true;
}

/** The address of part of a user's array, which may have been detached or shrunk since the start. */
function addressWithin(array: ArrayBufferView, offset: number, bytes: number): number {
  if (offset + bytes <= array.byteLength) return addressOf(array) + offset;
  throw new StateError('INVALID_STATE', 'The typed array was detached or shrunk during the copy');
}

/** Asked as each share starts, so that it can notice a buffer that has gone. */
type Ends = () => [to: number, from: number];

function sharesOfCopy(ends: Ends, bytes: number): Share[] {
  return inShares(bytes, tuning.shareBytes, (at, bytes) => ({
    bytes,
    start(thread) {
      const [to, from] = ends();
      thread.copy(to + at, from + at, bytes);
    },
    runHere() {
      const [to, from] = ends();
      libc().memcpy(to + at, from + at, bytes);
    },
  }));
}

function copyOnHost(
  { runtime }: Timeline,
  ends: Ends,
  bytes: number,
  done: Done,
): Queued | undefined {
  if (bytes > tuning.inlineCopyBytes)
    return facilitiesOf(runtime).memoryThreads.run(sharesOfCopy(ends, bytes), done);
  libc().memcpy(...ends(), bytes);
  done();
  return undefined;
}

function transferOf(timeline: Timeline, to: Span, source: ArrayBufferView): Transfer {
  if (to.allocation.kind !== 'pinned')
    return new Inbound(timeline, false, chunksOf(source, to, timeline));
  const ends: Ends = () => [hostAddressOf(to), addressWithin(source, 0, to.bytes)];
  const { memoryThreads } = facilitiesOf(timeline.runtime);
  return new PinnedFill(timeline, [to], memoryThreads, sharesOfCopy(ends, to.bytes));
}

function* chunksOf(
  source: ArrayBufferView,
  to: Span,
  timeline: Timeline,
): Generator<Chunk, undefined> {
  for (let offset = 0; offset < to.bytes; offset += tuning.slotBytes) {
    const bytes = Math.min(tuning.slotBytes, to.bytes - offset);
    const from = () => addressWithin(source, offset, bytes);
    yield {
      bytes,
      copies: [{ at: 0, pointer: to.pointer + offset, bytes }],
      fill: (address, done) => copyOnHost(timeline, () => [address, from()], bytes, done),
      fillSync: (address) => libc().memcpy(address, from(), bytes),
    };
  }
}

export function upload(
  timeline: Timeline,
  to: Span,
  source: ArrayBufferView,
  signal: AbortSignal | undefined,
): Promise<void> {
  throwIfAborted(signal);
  if (queueDirect(timeline, to, source, 'upload')) return timeline.ended();
  return transferOf(timeline, to, source).writing([to]).start(signal);
}

export function download(
  timeline: Timeline,
  from: Span,
  into: ArrayBufferView,
  signal: AbortSignal | undefined,
): Promise<void> {
  throwIfAborted(signal);
  if (queueDirect(timeline, from, into, 'download')) return timeline.ended();
  return new Outbound(timeline, from, {
    drain: (address, offset, bytes, done) =>
      copyOnHost(timeline, () => [addressWithin(into, offset, bytes), address], bytes, done),
    drainSync: (bytes, offset) =>
      libc().memcpy(addressWithin(into, offset, bytes.length), bytes, bytes.length),
  }).start(signal);
}

/** Where blocking is allowed, the driver can stage ordinary memory itself. */
export function copyHostSync(
  timeline: Timeline,
  memory: Span,
  array: ArrayBufferView,
  direction: Direction,
): void {
  if (!queueDirect(timeline, memory, array, direction)) {
    const { context, handle } = timeline;
    const { pointer, bytes } = memory;
    // The driver refuses an array that is pinned only in part.
    const plain = HostViews.isPinnedAnywhere(array) ? Buffer.allocUnsafeSlow(bytes) : array;
    timeline.waitSync();
    if (plain !== array && direction === 'upload') libc().memcpy(plain, array, bytes);
    timeline.submit(() =>
      direction === 'upload'
        ? context.call('cuMemcpyHtoDAsync', pointer, plain, bytes, handle)
        : context.call('cuMemcpyDtoHAsync', plain, pointer, bytes, handle),
    );
    timeline.waitSync();
    if (plain !== array && direction === 'download') libc().memcpy(array, plain, bytes);
  } else timeline.waitSync();
}
