// Each locate function checks one access and returns its offset in a window. These run for every
// load and store, so their common paths are short and allocate nothing.
import type { FaultKind } from '../errors';
import { floor, max, min, toBigInt } from '../numeric/globals';
import { accessFault, bytes, globalFault, sharedFault } from './access-faults';
import { RANK_SHIFT } from './block';
import type { AccessSite } from './site';
import { STACK_START, type Thread } from './thread';
import { Segment, type Window } from './window';

const TWO_31 = 2 ** 31;
const TWO_32 = 2 ** 32;
const SHARED = Segment.shared;

/** For a global or generic address, and a displacement of 31 bits. The window is `site.window`. */
export function locate(
  thread: Thread,
  site: AccessSite,
  low: number,
  high: number,
  displacement: number,
): number {
  const at = (low + displacement) | 0;
  const past = (at - site.first) | 0;
  // A carry into the high word would change the sign.
  if (high === site.high && (at ^ low) >= 0 && past >>> 0 < site.count >>> 0) {
    if ((at & site.alignMask) === 0) return (past + site.skip) | 0;
  }
  return locateAfresh(thread, site, low, high, displacement) | 0;
}

function locateAfresh(
  thread: Thread,
  site: AccessSite,
  low: number,
  high: number,
  displacement: number,
): number {
  const address = high * TWO_32 + (low >>> 0) + displacement;
  site.count = 0;
  site.shadow = undefined;
  thread.grid.track(site);
  const segment = site.kind.generic ? floor(address / TWO_32) : 0;
  if (segment === Segment.shared) return locateInCluster(thread, site, address | 0);
  if (segment === Segment.local) {
    site.window = thread.local;
    return locateLocal(thread, site, address | 0);
  }
  if (segment === Segment.param) {
    site.window = thread.params;
    return locateParam(thread, site, address | 0);
  }
  const problem = checkGlobal(thread, site, thread.grid.find(address), address);
  if (!problem) return address - site.window.base;
  const exact = (toBigInt(high) << 32n) + toBigInt((low >>> 0) + displacement);
  throw globalFault(thread, site, problem, exact);
}

/** Points the site at the window, unless something is wrong with the access. */
function checkGlobal(
  thread: Thread,
  site: AccessSite,
  window: Window | undefined,
  address: number,
): FaultKind | undefined {
  if (!window) return 'out-of-bounds';
  if ((address & site.alignMask) !== 0) return 'misaligned';
  const offset = address - window.base;
  if (offset + site.size > window.end) return 'out-of-bounds';
  if (window.region.readOnly && site.writes) return 'read-only';
  site.window = window;
  site.shadow = thread.checker?.shadowOfGlobal(window);
  // The site keeps the part of the window in which low words have the sign of this one.
  const half = floor(address / TWO_31) * TWO_31;
  site.high = (address / TWO_32) | 0;
  const first = max(window.base + window.first, half);
  site.first = first | 0;
  site.count = (min(window.base + window.end - site.size + 1, half + TWO_31) - first) | 0;
  site.skip = (first - window.base) | 0;
  return undefined;
}

/** As {@link locate}, for any displacement, and quicker for an address in shared memory. */
export function locateGeneric(
  thread: Thread,
  site: AccessSite,
  low: number,
  high: number,
  displacement: number,
): number {
  if ((displacement | 0) !== displacement) {
    const address = high * TWO_32 + (low >>> 0) + displacement;
    return locateGeneric(thread, site, address | 0, floor(address / TWO_32) | 0, 0);
  }
  if (high !== SHARED) return locate(thread, site, low, high, displacement);
  site.count = 0;
  return locateInCluster(thread, site, (low + displacement) | 0);
}

/** For the shared memory of any block in the cluster. The window is `site.window`. */
export function locateInCluster(thread: Thread, site: AccessSite, address: number): number {
  const block = thread.cluster.blocks[address >>> RANK_SHIFT] ?? thread.block;
  const offset = (address - block.sharedBase) | 0;
  if (block.liveWarps === 0) {
    const detail = `block ${block.rank} of the cluster has exited`;
    throw accessFault(thread, site, 'use-after-free', 'shared', address, detail);
  }
  if (!site.listed) thread.grid.track(site);
  site.window = block.shared;
  site.shadow = block.shadow;
  const isPlain = site.size <= 16 && (offset & site.alignMask) === 0;
  if (!isPlain || thread.sharedMap[offset >> 4] !== 1) checkShared(thread, site, offset);
  return offset;
}

/** The full check of an offset in a block's shared memory, for what `sharedMap` does not settle. */
export function checkShared(thread: Thread, site: AccessSite, offset: number): void {
  for (const { start, end } of thread.grid.sharedVariables) {
    if (offset < start || offset + site.size > end) continue;
    if (offset & site.alignMask) throw sharedFault(thread, site, 'misaligned', offset);
    return;
  }
  throw sharedFault(thread, site, 'out-of-bounds', offset);
}

/** The window is `thread.local`. */
export function locateLocal(thread: Thread, site: AccessSite, address: number): number {
  const inside = address >= STACK_START && address <= thread.stackTop - site.size;
  if (inside && (address & site.alignMask) === 0) return address;
  const size = bytes(thread.stackTop - STACK_START);
  const detail = `offset ${address - STACK_START} in the thread's ${size}`;
  throw accessFault(
    thread,
    site,
    inside ? 'misaligned' : 'out-of-bounds',
    'local',
    address,
    detail,
  );
}

/** For the kernel's parameters. The window is `thread.params`. */
export function locateParam(thread: Thread, site: AccessSite, address: number): number {
  const inside = address >= 0 && address <= thread.params.end - site.size;
  if (inside && (address & site.alignMask) === 0 && !site.kind.writes) return address;
  const kind = !inside ? 'out-of-bounds' : site.kind.writes ? 'read-only' : 'misaligned';
  throw accessFault(thread, site, kind, 'param', address);
}
