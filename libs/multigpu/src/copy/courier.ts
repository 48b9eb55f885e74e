import { AbortError, type DeviceSlice, type Stream } from '@warpline/cuda-core';
import type { Members } from '../members';
import type { Topology } from '../topology/topology';
import { checkLeg, isShared, type Leg } from './leg';
import type { CopyResult } from './options';

/**
 * Chooses the route of each copy, and queues it. Nothing here awaits before a copy is queued: that
 * is what orders it ahead of the caller's later work.
 */
export class Courier {
  constructor(
    private readonly members: Members,
    private readonly topology: Topology,
  ) {}

  /** Queues the legs, or refuses them all. */
  send(legs: readonly Leg[], signal: AbortSignal | undefined): Promise<CopyResult>[] {
    for (const leg of legs) checkLeg(leg, this.members);
    if (signal?.aborted) throw new AbortError(signal);

    // Every leg is queued before any stream is told to wait for one, so that those to or from
    // shared memory run side by side, each over its own device's link.
    const bystanders = legs.map((leg) => this.#bystanders(leg));
    const earlier = new Map([...new Set(bystanders.flat())].map((s) => [s, s.fence()]));
    const copies = legs.map(async (leg, i) => {
      for (const [stream, fence] of earlier) {
        if (bystanders[i].includes(stream)) carrierOf(leg).wait(fence);
      }
      return this.#copy(leg, signal);
    });
    const held = legs.map(async (leg, i) => {
      if (bystanders[i].length === 0) return;
      const copied = carrierOf(leg).fence();
      for (const stream of bystanders[i]) stream.wait(copied);
    });
    return copies.map(async (copy, i) => (await Promise.all([copy, held[i]]))[0]);
  }

  /** Sends the legs of a collective. A failure is put down to the member at the given end. */
  sendAll(
    legs: readonly Leg[],
    end: 'from' | 'to',
    signal: AbortSignal | undefined,
  ): Promise<CopyResult[]> {
    const settled = this.members.settle(this.send(legs, signal), (i) =>
      this.#memberOf(legs[i][end]),
    );
    return settled.catch((error: unknown) => {
      throw signal?.aborted ? new AbortError(signal) : error;
    });
  }

  async #copy(leg: Leg, signal: AbortSignal | undefined): Promise<CopyResult> {
    const { from, to } = leg;
    const stream = carrierOf(leg);
    const sourceStream = isShared(from) ? stream : leg.sourceStream;
    if (from.address === to.address) {
      // With nothing to move, the two ends are still ordered.
      stream.wait(sourceStream ?? from.context.stream);
      await stream.fence();
      return { route: 'direct', bytes: 0 };
    }
    const link = this.topology.links[this.#memberOf(from)][this.#memberOf(to)];
    const route = isShared(from) || isShared(to) ? 'direct' : link.route;
    await to.copyFromPeer(from, { stream, sourceStream, route, signal });
    return { route, bytes: to.bytes };
  }

  /** The streams at a leg's shared ends, which have to be ordered around the one that carries it. */
  #bystanders(leg: Leg): Stream[] {
    const streamsAt = (memory: DeviceSlice, named: Stream | undefined) => {
      if (!isShared(memory)) return [];
      return named ? [named] : this.members.contexts.map(({ stream }) => stream);
    };
    const streams = new Set([
      ...streamsAt(leg.from, leg.sourceStream),
      ...streamsAt(leg.to, leg.stream),
    ]);
    streams.delete(carrierOf(leg));
    return [...streams];
  }

  #memberOf(memory: DeviceSlice): number {
    return this.members.contexts.indexOf(memory.context);
  }
}

/** The stream that runs a leg. With one end shared it is the other's, so no peer link is needed. */
function carrierOf({ from, to, sourceStream, stream }: Leg): Stream {
  if (isShared(to) && !isShared(from)) return sourceStream ?? from.context.stream;
  return stream ?? to.context.stream;
}
