import type { Context, PeerRoute } from '@warpline/cuda-core';
import type { Members } from '../members';
import { type Pair, probe } from './probe';

/**
 * What is known of the link between two members. More may be added.
 *
 * - `shared`: they have one address space, so there is nothing to cross.
 * - `working`: a probe's bytes arrived, both ways.
 * - `unprobed`: it may work, but has not been tried.
 * - `unavailable`: the driver offers no peer access between their devices.
 * - `broken`: it is offered, but failed the probe.
 */
export type LinkStatus = 'shared' | 'working' | 'unprobed' | 'unavailable' | 'broken';

/** How two members of a group are connected. */
export interface Link {
  /** What is known of it. */
  readonly status: LinkStatus;
  /** How a copy of device memory goes between them now. */
  readonly route: PeerRoute;
  /** What the probe saw, when it is broken. */
  readonly reason?: string;
}

function link(status: LinkStatus, reason?: string): Link {
  const route = status === 'shared' || status === 'working' ? 'direct' : 'staged';
  return Object.freeze(reason === undefined ? { status, route } : { status, route, reason });
}

function statusBeforeProbe(a: Context, b: Context): LinkStatus {
  if (a.device === b.device) {
    return a === b || (a.kind !== 'own' && b.kind !== 'own') ? 'shared' : 'unprobed';
  }
  const offered = a.device.canAccessPeer(b.device) && b.device.canAccessPeer(a.device);
  return offered ? 'unprobed' : 'unavailable';
}

/** The links between all pairs of members. */
export class Topology {
  /** Replaced whole, never changed, so that users can be handed it. */
  links: readonly (readonly Link[])[];
  #probing: Promise<void> | undefined;

  constructor(private readonly members: Members) {
    const { contexts } = members;
    this.links = frozen(contexts.map((a) => contexts.map((b) => link(statusBeforeProbe(a, b)))));
  }

  /** Probes the pairs that have not been. Callers that overlap share one round. */
  probe(): Promise<void> {
    return (this.#probing ??= this.#probeAll().finally(() => (this.#probing = undefined)));
  }

  async #probeAll(): Promise<void> {
    const links = this.links.map((row) => [...row]);
    const pairs = links.flatMap((row, a) =>
      row.flatMap(({ status }, b): Pair[] => (a < b && status === 'unprobed' ? [{ a, b }] : [])),
    );
    await probe(this.members, pairs);
    for (const { a, b, fault } of pairs) {
      links[a][b] = links[b][a] = link(fault === undefined ? 'working' : 'broken', fault);
      const [one, other] = [a, b].map((member) => this.members.contexts[member].device);
      if (fault !== undefined) one.markLinkBroken(other);
    }
    this.links = frozen(links);
  }
}

function frozen(links: Link[][]): readonly (readonly Link[])[] {
  return Object.freeze(links.map((row) => Object.freeze(row)));
}
