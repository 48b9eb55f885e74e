import type { Checks } from '../launch';
import { accessFault } from './access-faults';
import { AccessOrder } from './access-order';
import type { Block } from './block';
import { RESERVED_SHARED_BYTES } from './grid';
import type { AccessSite } from './site';
import type { Thread } from './thread';

/** One remembered access for each byte. */
class AccessLog {
  readonly times: Float64Array;
  readonly threads: Uint16Array;
  readonly sites: (AccessSite | undefined)[];

  constructor(bytes: number) {
    this.times = new Float64Array(bytes);
    this.threads = new Uint16Array(bytes);
    this.sites = new Array<AccessSite | undefined>(bytes);
  }

  record(byte: number, thread: Thread, site: AccessSite, time: number): void {
    this.times[byte] = time;
    this.threads[byte] = thread.index;
    this.sites[byte] = site;
  }
}

/** Finds races and reads of unwritten bytes in one block's shared memory. */
export class SharedChecker {
  readonly order: AccessOrder;
  private startedAt = 0;
  private readonly writes: AccessLog;
  /** Two readers are kept, so that one is always another thread than the next writer. */
  private readonly reads: AccessLog;
  private readonly otherReads: AccessLog;

  constructor(
    private readonly block: Block,
    private readonly checks: Checks,
  ) {
    this.order = new AccessOrder(block);
    this.writes = new AccessLog(block.shared.end);
    this.reads = new AccessLog(checks.races ? block.shared.end : 0);
    this.otherReads = new AccessLog(checks.races ? block.shared.end : 0);
  }

  reset(): void {
    this.order.everyone();
    this.startedAt = this.order.now;
  }

  check(thread: Thread, site: AccessSite, offset: number, size = site.size): void {
    if (offset < RESERVED_SHARED_BYTES) return;
    const { reads, writes } = site.kind;
    // Accesses from other blocks of a cluster count as writes, but are not checked for races.
    const isOwn = thread.block === this.block;
    const time = isOwn ? this.order.now : this.startedAt;
    for (let byte = offset; byte < offset + size; byte++) {
      if (reads && this.checks.uninitialised && this.writes.times[byte] < this.startedAt) {
        throw accessFault(
          thread,
          site,
          'uninitialised',
          'shared',
          offset,
          'nothing has written it',
        );
      }
      if (this.checks.races && isOwn) this.checkRace(thread, site, byte);
      if (!writes) continue;
      this.writes.record(byte, thread, site, time);
      if (!isOwn) this.writes.sites[byte] = undefined;
    }
  }

  private checkRace(thread: Thread, site: AccessSite, byte: number): void {
    const { reads, otherReads } = this;
    this.compare(this.writes, thread, site, byte);
    if (site.kind.writes) {
      this.compare(reads, thread, site, byte);
      this.compare(otherReads, thread, site, byte);
    } else {
      const isReplaced = this.order.isBefore(reads.threads[byte], reads.times[byte], thread);
      (isReplaced ? reads : otherReads).record(byte, thread, site, this.order.now);
    }
  }

  private compare(log: AccessLog, thread: Thread, site: AccessSite, byte: number): void {
    const earlier = log.sites[byte];
    if (!earlier || (earlier.kind.strong && site.kind.strong)) return;
    if (this.order.isBefore(log.threads[byte], log.times[byte], thread)) return;
    const { x, y, z } = this.block.threads[log.threads[byte]];
    const did = earlier.kind.writes ? 'wrote' : 'read';
    const source = earlier.source ? ` (${earlier.source.file}:${earlier.source.line})` : '';
    const detail = `thread (${x},${y},${z}) ${did} it on PTX line ${earlier.line}${source}, with no barrier between`;
    throw accessFault(thread, site, 'race', 'shared', byte, detail);
  }
}

export function noteRelease(thread: Thread): void {
  thread.block.checker?.order.release(thread);
}

export function noteAcquire(thread: Thread): void {
  thread.block.checker?.order.acquire(thread);
}
