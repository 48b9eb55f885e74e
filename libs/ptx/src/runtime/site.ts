import type { SourceLocation } from '../errors';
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
  /** Takes a generic address, which may point into any state space. */
  readonly generic?: boolean;
  /**
   * A bit for each byte that a vector load puts in a register which nothing reads. Compilers widen
   * three neighbouring loads to four, and the source is not to blame for the fourth.
   */
  readonly unusedBytes?: number;
}

export function isUnused({ unusedBytes = 0 }: AccessKind, byte: number): boolean {
  return ((unusedBytes >> byte) & 1) !== 0;
}

/** Marks the bytes that an access writes. False if `checkReads` and it reads an unwritten one. */
export function useBytes(
  written: Uint8Array,
  start: number,
  kind: AccessKind,
  checkReads: boolean,
): boolean {
  for (let byte = 0; byte < kind.size; byte++) {
    if (written[start + byte] !== 0) continue;
    if (checkReads && kind.reads && !isUnused(kind, byte)) return false;
    if (kind.writes) written[start + byte] = 1;
  }
  return true;
}

/** An instruction that accesses memory. It remembers the window that it last used. */
export class AccessSite implements Site {
  readonly line: number;
  readonly source: SourceLocation | undefined;
  readonly size: number;
  readonly alignMask: number;
  window: Window = NO_MEMORY;
  /** The offsets from `base`, `first` to `last`, that can be used with no further check. */
  base = 0.5;
  first = 0;
  last = -1;
  /** Whether it is on the list of sites to reset when the slice ends. */
  listed = false;

  constructor(
    site: Site,
    readonly kind: AccessKind,
  ) {
    this.line = site.line;
    this.source = site.source;
    this.size = kind.size;
    this.alignMask = kind.size - 1;
  }

  forget(): void {
    this.window = NO_MEMORY;
    this.last = -1;
    this.listed = false;
  }
}
