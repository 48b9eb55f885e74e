import type { FaultKind, KernelFault } from '../errors';
import type { AllocationInfo } from '../launch';
import type { SharedVariable } from './grid';
import type { AccessSite } from './site';
import type { Thread } from './thread';

type Space = NonNullable<KernelFault['space']>;

const HEADLINES: Partial<Record<FaultKind, string>> = {
  'out-of-bounds': 'Out-of-bounds',
  'use-after-free': 'Use after free in a',
  misaligned: 'Misaligned',
  'read-only': 'Read-only memory in a',
  uninitialised: 'Uninitialised',
  race: 'Race in a',
};

export function accessFault(
  thread: Thread,
  site: AccessSite,
  kind: FaultKind,
  space: Space,
  where: number | bigint,
  detail?: string,
  allocation?: AllocationInfo,
): KernelFault {
  const { reads, writes } = site.kind;
  const address = BigInt.asUintN(space === 'global' ? 64 : 32, BigInt(where));
  const verb = reads && writes ? 'atomic update' : writes ? 'write' : 'read';
  const what = `${space} ${verb} of ${bytes(site.size)} at 0x${address.toString(16)}`;
  const problem = `${HEADLINES[kind]} ${what}${detail ? `: ${detail}` : ''}`;
  return thread.fault(site, kind, problem, { space, address, allocation });
}

/** A fault in global memory, told relative to the nearest allocation. */
export function globalFault(
  thread: Thread,
  site: AccessSite,
  kind: FaultKind,
  where: bigint,
  cause?: string,
): KernelFault {
  const address = BigInt.asUintN(64, where);
  const allocation = thread.grid.options.memory.nearest(Number(address));
  if (!allocation) return accessFault(thread, site, kind, 'global', address, cause);
  const { base, length, freed, label = 'allocation' } = allocation;
  const offset = address - BigInt(base);
  if (freed && kind === 'out-of-bounds' && offset >= 0 && offset < length) kind = 'use-after-free';
  const place = `${describePlace(offset, length)} the ${freed ? 'freed ' : ''}${label} of ${bytes(length)} at 0x${base.toString(16)}`;
  const detail = cause ? `${place}; ${cause}` : place;
  return accessFault(thread, site, kind, 'global', address, detail, allocation);
}

/** A fault in shared memory, told relative to the nearest variable. */
export function sharedFault(
  thread: Thread,
  site: AccessSite,
  kind: FaultKind,
  offset: number,
  cause?: string,
): KernelFault {
  const distance = ({ start, end }: SharedVariable) => Math.max(start - offset, offset - end);
  const [nearest] = thread.grid.sharedVariables.toSorted((a, b) => distance(a) - distance(b));
  let place = 'the block has no shared memory';
  if (nearest) {
    const { label, start, end } = nearest;
    place = `${describePlace(BigInt(offset - start), end - start)} the ${label} of ${bytes(end - start)}`;
  }
  return accessFault(thread, site, kind, 'shared', offset, cause ? `${place}; ${cause}` : place);
}

function describePlace(offset: bigint, length: number): string {
  if (offset < 0) return `${bytes(-offset)} before`;
  if (offset >= length) return `${bytes(offset - BigInt(length))} past the end of`;
  return `${bytes(offset)} into`;
}

export function bytes(count: number | bigint): string {
  return `${count} ${Number(count) === 1 ? 'byte' : 'bytes'}`;
}
