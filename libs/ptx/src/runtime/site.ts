import type { SourceLocation } from '../errors';
import type { Shadow } from './checks/checker';
import { NO_MEMORY, type Window } from './window';

/** An instruction that can fault or wait, as a report names it. */
export interface Site {
  readonly line: number;
  readonly source: SourceLocation | undefined;
}

export interface AccessKind {
  readonly size: number;
  readonly reads: boolean;
  readonly writes: boolean;
  /** Atomic, volatile or ordered, and so meant to be seen by other threads at any time. */
  readonly strong?: boolean;
  /** Races by design, as a compare-and-swap does with the read that guesses its value. */
  readonly tentative?: boolean;
  /** Set on a load and the store that follows it to the same place, which is then checked for both. */
  readonly paired?: boolean;
  /** Takes a generic address, which may point into any state space. */
  readonly generic?: boolean;
  /**
   * A bit for each byte that a vector load puts in a register which nothing reads. Compilers widen
   * three neighbouring loads to four, and the source is not to blame for the fourth.
   */
  readonly unusedBytes?: number;
  /** The size of the parts that are each written or not; by default, all of it. */
  readonly elementBytes?: number;
  /** Set if what it reads may be a fault to use. `needed` has a bit for each part that surely is. */
  readonly traced?: { readonly needed: number };
}

/** How the race check remembers who made an access, in one word. `filled` is a write of values. */
export const Stamp = {
  threadMask: 0x3fff,
  bytesShift: 14,
  strong: 1 << 18,
  filled: 1 << 19,
  siteShift: 20,
} as const;
export const NUMBERED_SITES = 2 ** (32 - Stamp.siteShift);

/** An instruction that accesses memory. It remembers the window that it last used. */
export class AccessSite implements Site {
  readonly line: number;
  readonly source: SourceLocation | undefined;
  readonly size: number;
  readonly alignMask: number;
  readonly writes: boolean;
  window: Window = NO_MEMORY;
  shadow: Shadow | undefined = undefined;
  /** With this high word, `count` low words from `first` on need no further check. */
  high = 0;
  first = 0;
  count = 0;
  /** The offset of `first` in the window. */
  skip = 0;
  /** Whether it is on the list of sites to reset when the slice ends. */
  listed = false;

  // What the checks need of `kind`, in one shape.
  readonly mayRace: boolean;
  readonly usedBytes: number;
  readonly elementShift: number;
  readonly needed: number;
  readonly stamp: number;

  constructor(
    site: Site,
    readonly kind: AccessKind,
    /** Its place among the program's sites, or 0. */
    number = 0,
  ) {
    this.line = site.line;
    this.source = site.source;
    this.size = kind.size;
    this.alignMask = kind.size - 1;
    this.writes = kind.writes;
    this.mayRace = !kind.tentative && (kind.writes || !kind.paired);
    this.usedBytes = (-1 >>> (32 - kind.size)) & ~(kind.unusedBytes ?? 0);
    this.elementShift = 31 - Math.clz32(kind.elementBytes ?? kind.size);
    this.needed = kind.traced?.needed ?? 0;
    this.stamp = (number << Stamp.siteShift) | (kind.strong ? Stamp.strong : 0);
  }

  forget(): void {
    this.window = NO_MEMORY;
    this.shadow = undefined;
    this.count = 0;
    this.listed = false;
  }
}
