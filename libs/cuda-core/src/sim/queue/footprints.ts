import type { Footprint } from '@warpline/ptx';
import { libc } from '../../native/libc';
import { hex, refuse } from '../refusal';
import type { GraphNode } from './graph';
import { type Marker, reached } from './stream';
import type { Span, Work } from './work';

// As `Footprint` lays a page out.
const PAGE_BYTES = 4096;
const WRITTEN = PAGE_BYTES / 32;

/** Older work is forgotten, so that a race with it is missed. */
const REMEMBERED_WORK = 256;
const REMEMBERED_PAGES = 2 ** 15;

/** Where a piece of work stands in the order that the program asked for. */
export interface Standing {
  /** The end of its operation, which has all that the operation waits for. */
  readonly marker: Marker;
  /** How many times the host had looked at the device when it was queued. */
  readonly queuedAt: number;
  readonly node?: GraphNode;
}

function covers({ stream, count, clock }: Marker, other: Marker): boolean {
  return other.count <= (other.stream === stream ? count : (clock?.get(other.stream) ?? 0));
}

/** Calls `visit` with each word of a page's bitmap that a span reaches, and the bits in it. */
function forEachWord(span: Span, page: number, visit: (word: number, bits: number) => void): void {
  const end = Math.min(span.address + span.bytes - page, PAGE_BYTES);
  for (let at = Math.max(span.address - page, 0); at < end; at = (at | 31) + 1) {
    visit(at >> 5, (-1 >>> (32 - Math.min(end - at, 32))) << at);
  }
}

let slab = new Int32Array(0);
let slabUsed = 0;

/** Bitmaps are cut from slabs, since a buffer of their own takes ten times as long to make. */
function newBitmap(): Int32Array {
  if (slabUsed === slab.length) [slab, slabUsed] = [new Int32Array(32 * 2 * WRITTEN), 0];
  return slab.subarray(slabUsed, (slabUsed += 2 * WRITTEN));
}

/** The memory that one kernel, copy or fill has used. */
class Trace implements Footprint {
  readonly pages = new Map<number, Int32Array>();
  /** The work that nothing orders it with. */
  opponents: Trace[] = [];
  /** When the host first knew that it had ended. */
  seenAt = Infinity;
  private isPublished = false;

  constructor(
    readonly standing: Standing,
    readonly work: Work,
  ) {}

  follows({ standing: { marker, node }, seenAt }: Trace): boolean {
    const own = this.standing;
    if (marker === own.marker) return !node || node.index < (own.node?.clock.get(node.lane) ?? 0);
    return seenAt <= own.queuedAt || covers(own.marker, marker);
  }

  used(page: number): Int32Array {
    const words = this.pages.get(page) ?? newBitmap();
    if (!this.isPublished) this.pages.set(page, words);
    return words;
  }

  /** The host may then act on a flag in mapped memory, which cannot be seen from here. */
  publish(): void {
    this.isPublished = true;
    this.pages.clear();
  }

  rivals(page: number): Int32Array | undefined {
    let barred: Int32Array | undefined;
    const bar = (word: number, bits: number, wrote: boolean) => {
      barred ??= new Int32Array(2 * WRITTEN);
      barred[WRITTEN + word] |= bits;
      if (wrote) barred[word] |= bits;
    };
    for (const { pages, work } of this.opponents) {
      pages.get(page)?.forEach((bits, word) => bar(word % WRITTEN, bits, word >= WRITTEN));
      for (const span of work.spans ?? []) {
        forEachWord(span, page, (word, bits) => bar(word, bits, span.writes));
      }
    }
    return barred;
  }

  blame(address: number, bytes: number, writes: boolean): string {
    for (const opponent of this.opponents) {
      const did = opponent.clashWith({ address, bytes, writes });
      if (!did || (writes && this.repeats(opponent))) continue;
      const { name, caller } = opponent.work;
      const who = `${name}${caller ? `, launched at ${caller},` : ''}`;
      return `${who} ${did} it on another stream, with no event or wait between`;
    }
    return '';
  }

  /** Two copies that put the same bytes in the same place give one result in either order. */
  private repeats(other: Trace): boolean {
    const [mine, theirs] = [this.work.spans?.[0], other.work.spans?.[0]];
    if (!mine?.ends || !theirs?.ends) return false;
    if (mine.address !== theirs.address || mine.bytes !== theirs.bytes) return false;
    const [to, from] = mine.ends();
    const written = reached(other.standing.marker) ? to : theirs.ends()[1];
    return libc().memcmp(from, written, mine.bytes) === 0;
  }

  /** What it did to a span's bytes, if that races with what is done to the span. */
  private clashWith(span: Span): 'wrote' | 'read' | undefined {
    const overlaps = ({ address, bytes }: Span) =>
      address < span.address + span.bytes && span.address < address + bytes;
    const met = this.work.spans?.filter(overlaps) ?? [];
    let [read, wrote] = [met.length > 0, met.some(({ writes }) => writes)];
    for (const [page, words] of this.pages) {
      if (!overlaps({ address: page, bytes: PAGE_BYTES, writes: false })) continue;
      forEachWord(span, page, (word, bits) => {
        read ||= (words[word] & bits) !== 0;
        wrote ||= (words[WRITTEN + word] & bits) !== 0;
      });
    }
    return wrote ? 'wrote' : read && span.writes ? 'read' : undefined;
  }
}

/** Finds races between streams, by keeping the footprints of work that later work may not follow. */
export class Footprints {
  /** How many times the host has looked at the device. */
  looks = 0;
  private traces: Trace[] = [];

  /** Starts to follow a piece of work. A copy or fill that races is refused at once. */
  begin(standing: Standing, work: Work): Footprint {
    const trace = new Trace(standing, work);
    let pages = this.traces.reduce((sum, { pages }) => sum + pages.size, 0);
    while (this.traces.length >= REMEMBERED_WORK || pages > REMEMBERED_PAGES) {
      const oldest = this.traces.shift() as Trace;
      pages -= oldest.pages.size;
      oldest.pages.clear();
      oldest.opponents = [];
    }
    trace.opponents = this.traces.filter((earlier) => !trace.follows(earlier));
    for (const { opponents } of trace.opponents) opponents.push(trace);
    this.traces.push(trace);
    for (const { address, bytes, writes } of work.spans ?? []) {
      const cause = trace.blame(address, bytes, writes);
      if (!cause) continue;
      const what = `${work.name} that ${writes ? 'writes' : 'reads'} ${bytes} bytes at ${hex(address)}`;
      const details = { kind: 'race', space: 'global', address: BigInt(address) };
      refuse('LAUNCH_FAILED', `Race in ${what}: ${cause}`, details);
    }
    return trace;
  }

  /**
   * The host has learnt that a point was reached, or with none, that all that has ended has. What
   * it queues from now on follows that work.
   */
  see(marker: Marker | undefined, isIdle: boolean): void {
    this.looks++;
    for (const trace of this.traces) {
      const own = trace.standing.marker;
      if (trace.seenAt > this.looks && (marker ? covers(marker, own) : reached(own))) {
        trace.seenAt = this.looks;
      }
    }
    if (isIdle) this.traces = this.traces.filter(({ seenAt }) => seenAt === Infinity);
    if (!marker) return;
    for (const [stream, count] of [
      [marker.stream, marker.count] as const,
      ...(marker.clock ?? []),
    ]) {
      stream.seen = Math.max(stream.seen, count);
    }
  }
}
