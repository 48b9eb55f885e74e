import { DriverError } from '@warpline/cuda-core';
import type { Members } from '../members';
import { Station } from './station';

/** Two members whose link is to be tried, and afterwards what was wrong with it. */
export interface Pair {
  readonly a: number;
  readonly b: number;
  fault?: string;
}

/** One way over a pair's link. */
interface Crossing {
  readonly pair: Pair;
  readonly from: Station;
  readonly to: Station;
  /** Whether it was this probe that turned peer access on. */
  mapped?: boolean;
}

/**
 * Copies a pattern each way between the members of each pair, and notes the faults. It throws when
 * it could not find out.
 */
export async function probe(members: Members, pairs: readonly Pair[]): Promise<void> {
  const { contexts } = members;
  const involved = [...new Set(pairs.flatMap(({ a, b }) => [a, b]))];
  const stations: Station[] = [];
  let crossings: Crossing[] = [];
  let finished = false;
  const everyone = (step: (member: number) => Promise<void>) =>
    members.settle(involved.map(step), (i) => involved[i]);

  try {
    await everyone(async (member) => {
      stations[member] = new Station(contexts[member], member, contexts.length);
      await stations[member].prepare();
    });
    crossings = pairs.flatMap((pair): Crossing[] => [
      { pair, from: stations[pair.a], to: stations[pair.b] },
      { pair, from: stations[pair.b], to: stations[pair.a] },
    ]);
    const into = (member: number) => crossings.filter(({ to }) => to.member === member);

    // All mappings come first: the driver may use either device's for a copy in one direction.
    await everyone((member) => attempt(into(member), map));
    await everyone((member) => attempt(into(member), ({ from, to }) => to.fetch(from)));
    await everyone((member) => checkArrivals(stations[member], into(member)));
    finished = true;
  } finally {
    stations.forEach((station) => station.dispose());
    crossings.filter(({ pair }) => !finished || pair.fault !== undefined).forEach(unmap);
  }
}

function map(crossing: Crossing): void {
  crossing.mapped = crossing.to.map(crossing.from);
}

/** Left on, peer access would let kernels use a link that loses their bytes, rather than refuse. */
function unmap({ from, to, mapped }: Crossing): void {
  try {
    if (mapped) to.context.disablePeerAccess(from.context);
  } catch {
    // The context has faulted or been disposed, and this must not hide the error that says so.
  }
}

/** Takes a step over each link that is still thought sound. If the driver refuses it, it is not. */
async function attempt(
  crossings: readonly Crossing[],
  step: (crossing: Crossing) => Promise<void> | void,
): Promise<void> {
  for (const crossing of crossings) {
    try {
      if (crossing.pair.fault === undefined) await step(crossing);
    } catch (error) {
      if (!(error instanceof DriverError) || error.fatal) throw error;
      crossing.pair.fault = error.message;
    }
  }
}

async function checkArrivals(station: Station, crossings: readonly Crossing[]): Promise<void> {
  const missing = await station.missing(crossings.map(({ from }) => from));
  for (const { pair, from, to } of crossings) {
    if (!missing.includes(from)) continue;
    const [source, target] = [from, to].map(({ context }) => context.device.ordinal);
    pair.fault ??= `A direct copy from device ${source} to device ${target} reported success, but its bytes did not arrive`;
  }
}
