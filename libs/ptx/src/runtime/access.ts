// Each locate function checks one access and returns its offset in a window. These run for every
// load and store, so their common paths are short and allocate nothing.
import type { FaultKind } from '../errors';
import { floor, toBigInt } from '../numeric/globals';
import { accessFault, bytes, globalFault, sharedFault } from './access-faults';
import { type Block, RANK_SHIFT } from './block';
import type { SharedVariable } from './grid';
import { type AccessSite, useBytes } from './site';
import { STACK_START, type Thread } from './thread';
import { Segment, type Window } from './window';

const TWO_32 = 2 ** 32;

/** For a global or generic address. The window is `site.window`. */
export function locate(
  thread: Thread,
  site: AccessSite,
  low: number,
  high: number,
  displacement: number,
): number {
  const offset = high * TWO_32 + (low >>> 0) + displacement - site.base;
  if (offset >= site.first && offset <= site.last) {
    if (((low + displacement) & site.alignMask) === 0) return offset | 0;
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
  site.last = -1;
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
  const { readOnly, initialised } = window.region;
  if (readOnly && site.kind.writes) return 'read-only';
  site.window = window;
  const checkReads = thread.grid.options.checks?.uninitialised ?? false;
  if (initialised && (site.kind.writes || checkReads)) {
    const isSound = useBytes(initialised, offset - window.first, site.kind, checkReads);
    return isSound ? undefined : 'uninitialised';
  }
  site.base = window.base;
  site.first = window.first;
  site.last = window.end - site.size;
  return undefined;
}

/** For the block's own shared memory. The window is `thread.block.shared`. */
export function locateShared(thread: Thread, site: AccessSite, address: number): number {
  const { block } = thread;
  const offset = (address - block.sharedBase) | 0;
  if (offset >= site.first && offset <= site.last && (offset & site.alignMask) === 0) return offset;
  return locateSharedAfresh(thread, site, offset);
}

function locateSharedAfresh(thread: Thread, site: AccessSite, offset: number): number {
  const { start, end } = checkShared(thread, site, thread.block, offset);
  if (!thread.block.checker) {
    thread.grid.track(site);
    site.first = start;
    site.last = end - site.size;
  }
  return offset;
}

/** For the shared memory of any block in the cluster. The window is `site.window`. */
export function locateInCluster(thread: Thread, site: AccessSite, address: number): number {
  const block = thread.cluster.blocks[address >>> RANK_SHIFT] ?? thread.block;
  const offset = (address - block.sharedBase) | 0;
  if (block.liveWarps === 0) {
    const detail = `block ${block.rank} of the cluster has exited`;
    throw accessFault(thread, site, 'use-after-free', 'shared', address, detail);
  }
  thread.grid.track(site);
  site.window = block.shared;
  checkShared(thread, site, block, offset);
  return offset;
}

/** Returns the variable that holds the access. */
function checkShared(
  thread: Thread,
  site: AccessSite,
  block: Block,
  offset: number,
): SharedVariable {
  for (const variable of thread.grid.sharedVariables) {
    if (offset < variable.start || offset + site.size > variable.end) continue;
    if (offset & site.alignMask) throw sharedFault(thread, site, 'misaligned', offset);
    block.checker?.check(thread, site, offset);
    return variable;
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
