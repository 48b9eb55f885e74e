import { ArgumentError } from '../../base/errors';
import { invalid } from '../../base/checks';
import type { Timeline } from '../queue/timeline';
import type { Allocation } from './allocation';

/** Part of an allocation. */
export interface Span {
  readonly allocation: Allocation;
  readonly pointer: number;
  /** From the start of the allocation's root. */
  readonly offset: number;
  readonly bytes: number;
}

export function assertDisjoint(to: Span, from: Span): void {
  if (to.pointer < from.pointer + from.bytes && from.pointer < to.pointer + to.bytes) {
    throw new ArgumentError('INVALID_ARGUMENT', "A copy's source and destination must not overlap");
  }
}

/** Notes that the next operation copies or fills a span, and refuses one that cannot take that. */
export function useSpan(timeline: Timeline, span: Span, written: boolean): void {
  span.allocation.access(timeline, span.offset, span.bytes, written);
}

/** Comes first where an operation has several spans, so that nothing is noted of one that is refused. */
export function prepareSpan(timeline: Timeline, span: Span, written: boolean): void {
  span.allocation.prepare(timeline, span.offset, span.bytes, written);
}

const spoiler =
  ({ allocation, offset, bytes }: Span) =>
  (error: Error) =>
    allocation.spoil(offset, bytes, error, true);

export function queueCopy(timeline: Timeline, to: Span, from: Span): void {
  prepareSpan(timeline, to, true);
  prepareSpan(timeline, from, false);
  assertDisjoint(to, from);
  useSpan(timeline, to, true);
  useSpan(timeline, from, false);
  if (to.bytes > 0) submitCopy(timeline, to, from);
}

/** The copy itself, for a caller that has checked both ends and noted their use. */
export function submitCopy(timeline: Timeline, to: Span, from: Span): void {
  const { context, handle } = timeline;
  const { pointer, bytes } = to;
  const source = from.pointer;
  from.allocation.passOnDamage(timeline, from.offset, bytes);
  if (from.allocation.isReachableFrom(context)) {
    const copy = () => context.call('cuMemcpyAsync', pointer, source, bytes, handle);
    // The driver does a copy between host memories itself, blocking until the stream is there.
    const onHost = to.allocation.kind === 'pinned' && from.allocation.kind === 'pinned';
    return onHost ? timeline.submitWhenReached(copy) : timeline.submit(copy, spoiler(to));
  }
  const [toSpace, fromSpace] = [to, from].map((end) => end.allocation.context.space.handle);
  timeline.submit(
    () => context.call('cuMemcpyPeerAsync', pointer, toSpace, source, fromSpace, bytes, handle),
    spoiler(to),
  );
}

/** What a fill needs to know of an element type. */
interface ElementType {
  readonly name: string;
  readonly bytes: number;
  write(to: DataView, offset: number, value: unknown): string | undefined;
}

export function queueFill(timeline: Timeline, to: Span, type: ElementType, value: unknown): void {
  const element = new DataView(new ArrayBuffer(8));
  const expected = type.write(element, 0, value);
  if (expected) throw invalid(`The value to fill ${type.name} memory with`, expected, value);
  useSpan(timeline, to, true);
  const { pointer, bytes } = to;
  if (bytes === 0) return;
  const { context, handle } = timeline;
  const [low, high] = [element.getUint32(0, true), element.getUint32(4, true)];
  if (type.bytes < 8 || low === high) {
    const width = Math.min(type.bytes, 4);
    const call =
      width === 1 ? 'cuMemsetD8Async' : width === 2 ? 'cuMemsetD16Async' : 'cuMemsetD32Async';
    return timeline.submit(
      () => context.call(call, pointer, low, bytes / width, handle),
      spoiler(to),
    );
  }
  // The driver has no 64-bit fill: write one element, then keep doubling what is written.
  // Each call is an operation of its own, so that the driver's queue is not overfilled.
  const step = (call: () => void) => {
    useSpan(timeline, to, true);
    timeline.submit(call, spoiler(to));
  };
  step(() => context.call('cuMemsetD32Async', pointer, low, 1, handle));
  step(() => context.call('cuMemsetD32Async', pointer + 4, high, 1, handle));
  const part = (from: number, length: number): Span => {
    return {
      allocation: to.allocation,
      pointer: pointer + from,
      offset: to.offset + from,
      bytes: length,
    };
  };
  for (let filled = 8; filled < bytes; filled *= 2) {
    const length = Math.min(filled, bytes - filled);
    useSpan(timeline, part(filled, length), true);
    submitCopy(timeline, part(filled, length), part(0, length));
  }
}
