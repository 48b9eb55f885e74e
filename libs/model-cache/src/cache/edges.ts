import { sumOf } from '../range';
import type { Entry } from './entry';
import type { Purpose } from './fitting';
import type { Residency } from './residency';
import type { Slab } from './slabs';

/** A range over this share of an arena cannot be sure of room beside another that lies in its middle. */
const LARGE_SHARE = 1 / 3;

/** A place at one end of an arena, and the idle entries that are in the way. */
export interface Edge {
  readonly position: number;
  readonly occupants: Entry[];
  /** How many idle entries are no newer than its newest occupant. */
  recency: number;
}

/**
 * The ends of the arena where a batch had better go, the cheapest first. Ranges never move, so one in
 * the middle cuts the free space in two: a pin for good, and a large lease for just as long as its
 * holder waits for the next. Pins gather at the top. Other batches get no advice.
 */
export function edgesFor(residency: Residency, entries: Entry[], purpose: Purpose): Edge[] {
  const { arena, free, room } = residency.slabs;
  if (!arena) return [];
  const needed = sumOf(entries, ({ size }) => size);
  const isLarge = entries.some(({ size }) => size > arena.memory.bytes * LARGE_SHARE);
  if (needed <= room || !(isLarge || purpose === 'load')) return [];
  const hole = free.bestFit(needed);
  if (hole && !isIn(arena, hole.start)) return [];

  const idle = residency.idle.toArray().filter(({ slab }) => slab === arena);
  const top = topOf(arena, residency, idle);
  const onlyPinsAbove = arena.base + arena.memory.bytes - top <= arena.pinned;
  const positions =
    purpose === 'load' ? [top - needed] : [arena.base, ...(onlyPinsAbove ? [top - needed] : [])];
  return positions
    .filter((position) => position >= arena.base)
    .map((position) => edgeAt(position, needed, idle))
    .sort((a, b) => a.recency - b.recency);
}

function isIn({ base, memory }: Slab, position: number): boolean {
  return position >= base && position < base + memory.bytes;
}

/** The end of the highest bytes that are free or idle. */
function topOf(arena: Slab, { slabs }: Residency, idle: Entry[]): number {
  const hole = slabs.free.atOrBefore(arena.base + arena.memory.bytes);
  const freeTop = Math.max(arena.base, hole ? hole.start + hole.bytes : 0);
  return idle.reduce((top, { position, size }) => Math.max(top, position + size), freeTop);
}

function edgeAt(position: number, bytes: number, idle: Entry[]): Edge {
  const edge: Edge = { position, occupants: [], recency: 0 };
  idle.forEach((entry, index) => {
    if (entry.position >= position + bytes || entry.position + entry.size <= position) return;
    edge.occupants.push(entry);
    edge.recency = index + 1;
  });
  return edge;
}

/** The longest run of a budget that pins leave. A slab with none can be traded for a larger one. */
export function widestGapBetween(pins: Entry[], budget: number): number {
  const endsBySlab = new Map<Slab, number>();
  let widest = 0;
  for (const { slab, at, size } of pins.sort((a, b) => a.position - b.position)) {
    const end = endsBySlab.get(slab) ?? 0;
    widest = Math.max(widest, at - end);
    endsBySlab.set(slab, Math.max(end, at + size));
  }
  for (const [{ memory }, end] of endsBySlab) widest = Math.max(widest, memory.bytes - end);
  return Math.max(widest, budget - sumOf([...endsBySlab.keys()], ({ memory }) => memory.bytes));
}
