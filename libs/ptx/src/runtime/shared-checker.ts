import type { Checks } from '../launch';
import { sharedFault } from './access-faults';
import { AccessOrder } from './access-order';
import type { Block } from './block';
import { RESERVED_SHARED_BYTES } from './grid';
import { type AccessKind, type AccessSite, isUnused, useBytes } from './site';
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

/**
 * The accesses of one kind. Kinds are kept apart so that, say, an atomic update does not hide the
 * plain write before it. Two are kept for each byte, so that one is always by another thread.
 */
interface History {
  readonly writes: boolean;
  readonly strong: boolean;
  readonly first: AccessLog;
  readonly second: AccessLog;
}

/** Finds races and reads of unwritten bytes in one block's shared memory. */
export class SharedChecker {
  readonly order: AccessOrder;
  private readonly written: Uint8Array;
  private readonly histories: History[] = [];

  constructor(
    private readonly block: Block,
    private readonly checks: Checks,
  ) {
    this.order = new AccessOrder(block);
    this.written = new Uint8Array(block.shared.end);
  }

  reset(): void {
    this.order.everyone();
    this.written.fill(0);
  }

  check(thread: Thread, site: AccessSite, offset: number): void {
    if (offset < RESERVED_SHARED_BYTES) return;
    if (this.checks.uninitialised && !useBytes(this.written, offset, site.kind, true)) {
      throw sharedFault(thread, site, 'uninitialised', offset, 'nothing has written it');
    }
    // Accesses from other blocks of a cluster are not checked for races.
    if (this.checks.races && thread.block === this.block) this.checkRace(thread, site, offset);
  }

  private checkRace(thread: Thread, site: AccessSite, offset: number): void {
    const { order } = this;
    const own = this.historyOf(site.kind);
    for (let byte = offset; byte < offset + site.size; byte++) {
      if (isUnused(site.kind, byte - offset)) continue;
      for (const { writes, strong, first, second } of this.histories) {
        if (!(writes || own.writes) || (strong && own.strong)) continue;
        this.compare(first, thread, site, byte);
        this.compare(second, thread, site, byte);
      }
      const isReplaced = order.isBefore(own.first.threads[byte], own.first.times[byte], thread);
      (isReplaced ? own.first : own.second).record(byte, thread, site, order.now);
    }
  }

  private historyOf({ writes, strong = false }: AccessKind): History {
    const known = this.histories.find((kind) => kind.writes === writes && kind.strong === strong);
    if (known) return known;
    const { length } = this.written;
    const history = { writes, strong, first: new AccessLog(length), second: new AccessLog(length) };
    this.histories.push(history);
    return history;
  }

  private compare(log: AccessLog, thread: Thread, site: AccessSite, byte: number): void {
    const earlier = log.sites[byte];
    if (!earlier || this.order.isBefore(log.threads[byte], log.times[byte], thread)) return;
    const { x, y, z } = this.block.threads[log.threads[byte]];
    const did = earlier.kind.writes ? 'wrote' : 'read';
    const source = earlier.source ? ` (${earlier.source.file}:${earlier.source.line})` : '';
    const detail = `thread (${x},${y},${z}) ${did} it on PTX line ${earlier.line}${source}, with no barrier between`;
    throw sharedFault(thread, site, 'race', byte, detail);
  }
}

export function noteRelease(thread: Thread): void {
  thread.block.checker?.order.release(thread);
}

export function noteAcquire(thread: Thread): void {
  thread.block.checker?.order.acquire(thread);
}
