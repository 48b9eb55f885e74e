import type { DeviceArray } from '@warpline/cuda-core';
import { type ByteRange, endOf, padded } from '../range';
import type { DeviceBytes, Piece } from '../sources/storage';
import type { Flight } from './flight';
import type { Shell } from './shell';
import type { Slab } from './slabs';

/** A part of a slab that can be invalidated by itself, and knows whether queued work uses it. */
export type Window = DeviceArray<'u8'>;

/**
 * A range that is resident or loading on one device. It either has memory of its own, or is a guest:
 * a pinned range that lies aligned inside a host, and shares the host's memory.
 */
export class Entry implements Piece {
  readonly offset: number;
  readonly bytes: number;
  /** Set while its bytes are on their way. */
  flight: Flight | undefined = undefined;
  /** Whether it is in the list of what may be evicted. */
  idle = false;
  slab!: Slab;
  /** What lookups slice. It is made by the first one, since most ranges are never looked up. */
  window: Window | undefined = undefined;
  older: Entry | undefined = undefined;
  newer: Entry | undefined = undefined;
  /** The memory that it covers. */
  readonly size: number;
  /** When it was listed, or for a guest its host. It copies only from those listed earlier. */
  serial = 0;
  /** False if no entry that was listed before it can share a byte with it. */
  mayOverlap = true;
  /**
   * Where it starts on the line that all slabs lie on. Starting as a small integer would make V8
   * rebuild every entry when the first position passes 2^31.
   */
  position = NaN;
  /** The requests, leases and copies that need it. */
  holds = 0;
  /** The loads that have not been released. */
  pins = 0;
  /** Whether it stays, until evicted, when nothing needs it. */
  cached = false;
  /** Prefetched and not yet asked for. */
  awaitingUse = false;
  /** Whether it is in the index. One that is not lives on only for its guests or for queued work. */
  listed = false;
  host: Entry | undefined = undefined;
  guests: Set<Entry> | undefined = undefined;
  /** Set once a host has given up the memory that its guests do not cover. */
  shell: Shell | undefined = undefined;

  constructor({ offset, bytes }: ByteRange) {
    this.offset = offset;
    this.bytes = bytes;
    this.size = padded(bytes);
  }

  get pinned(): boolean {
    return this.pins > 0;
  }

  get memory(): DeviceBytes {
    return this.slab.memory;
  }

  /** Where it starts in its slab. */
  get at(): number {
    return this.position - this.slab.base;
  }

  /** A new entry over a part of this one's memory. */
  part(range: ByteRange): Entry {
    const part = new Entry(range);
    part.slab = this.slab;
    part.position = this.position + range.offset - this.offset;
    return part;
  }

  /** A new window on a range inside it. */
  borrow(range: ByteRange): Window {
    const shift = this.at - this.offset;
    return this.slab.memory.borrow(range.offset + shift, endOf(range) + shift);
  }
}

/** Whether an entry's bytes have arrived. */
export function isResident(entry: Entry): boolean {
  return entry.flight === undefined;
}
