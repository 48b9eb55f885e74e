import { ArgumentError } from '../base/errors';
import {
  assertDisjoint,
  prepareSpan,
  type Span,
  submitCopy,
  useSpan,
} from '../engine/memory/queued-writes';
import { choose, throwIfAborted } from '../base/checks';
import type { Timeline } from '../engine/queue/timeline';
import { Outbound, type Sink } from './outbound';
import { type Done, Transfer } from './transfer';

/** How bytes get from one context to another. More routes may be added. */
export type PeerRoute = 'direct' | 'staged';

interface Arrival {
  from: number | Uint8Array;
  offset: number;
  bytes: number;
  done: Done;
}

/** The destination's half of a staged copy: it forwards what the source's half has fetched. */
class Landing extends Transfer implements Sink {
  outbound: Outbound | undefined;
  readonly #arrived: Arrival[] = [];
  #left: number;

  constructor(
    timeline: Timeline,
    private readonly to: Span,
  ) {
    super(timeline, to.allocation.kind === 'pinned');
    this.#left = to.bytes;
  }

  drain(from: number, offset: number, bytes: number, done: Done): void {
    if (this.error) return done(this.error);
    this.#arrived.push({ from, offset, bytes, done });
    this.timeline.runtime.poller.wake();
  }

  drainSync(from: Uint8Array, offset: number): void {
    this.#arrived.push({ from, offset, bytes: from.length, done: () => undefined });
  }

  advance(): boolean {
    // Waiting for earlier work keeps the copies from blocking, and slots free to be given back.
    if (!this.stalled) this.#forward();
    return this.error !== undefined || this.#left === 0;
  }

  finishSync(): void {
    if (this.error) return;
    const { timeline: source, sequence } = this.outbound as Outbound;
    source.flushSync(sequence);
    if (source.completed < sequence) {
      source.context.call('cuEventSynchronize', source.eventFor(sequence));
    }
    source.poll();
    this.#forward();
  }

  override abandon(error: Error): true {
    super.abandon(error);
    for (const { done } of this.#arrived.splice(0)) done(error);
    return true;
  }

  #forward(): void {
    const { context, handle } = this.timeline;
    for (let arrival; !this.error && (arrival = this.#arrived.shift());) {
      const { from, offset, bytes, done } = arrival;
      this.#left -= bytes;
      this.deviceJob(
        () => context.call('cuMemcpyHtoDAsync', this.to.pointer + offset, from, bytes, handle),
        // Naming `from` here keeps ordinary memory from being collected under the copy.
        () => from && done(),
      );
    }
  }
}

type Route = (
  target: Timeline,
  to: Span,
  source: Timeline,
  from: Span,
  signal: AbortSignal | undefined,
) => Promise<void>;

const direct: Route = (target, to, source, from) => {
  target.waitFor(source, source.issued, true);
  useSpan(target, to, true);
  from.allocation.noteRead(target);
  submitCopy(target, to, from);
  source.waitFor(target, target.issued, true);
  return target.ended();
};

const staged: Route = async (target, to, source, from, signal) => {
  from.allocation.passOnDamage(source, from.offset, from.bytes);
  const landing = new Landing(target, to).writing([to]);
  const outbound = (landing.outbound = new Outbound(source, from, landing));
  outbound.onFailed = (error) => landing.abandon(error);
  landing.onFailed = (error) => outbound.abandon(error);
  const halves = await Promise.allSettled([outbound.start(signal), landing.start(undefined)]);
  for (const half of halves) if (half.status === 'rejected') throw half.reason;
};

/** @internal */
export function copyFromPeer(
  target: Timeline,
  to: Span,
  source: Timeline,
  from: Span,
  { route, signal }: { route?: PeerRoute; signal?: AbortSignal },
): Promise<void> {
  const [home, away] = [to, from].map(({ allocation }) => allocation.context.space);
  const broken = home !== away && home.device.brokenLinks.has(away.device);
  const copy = choose({ direct, staged }, route ?? (broken ? 'staged' : 'direct'), 'The route');
  throwIfAborted(signal);
  target.runtime.assertNotCapturing('copy between contexts');
  if (source.runtime !== target.runtime) {
    throw new ArgumentError('UNREACHABLE_MEMORY', 'The source belongs to another driver');
  }
  source.context.assertHealthy();
  target.context.assertHealthy();
  from.allocation.assertIntact(from.offset, from.bytes);
  prepareSpan(source, from, false);
  prepareSpan(target, to, true);
  assertDisjoint(to, from);
  useSpan(source, from, false);
  useSpan(target, to, true);
  if (to.bytes === 0) return target.ended();
  // One stream cannot run both halves of a staged copy, and has no need to.
  return (source === target ? direct : copy)(target, to, source, from, signal);
}
