import type { FaultKind, KernelFault } from '../errors';
import type { AllocationInfo } from '../launch';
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
): KernelFault {
  const address = BigInt.asUintN(64, where);
  const allocation = thread.grid.options.memory.nearest(Number(address));
  if (!allocation) return accessFault(thread, site, kind, 'global', address);
  const { base, length, freed, label = 'allocation' } = allocation;
  const offset = address - BigInt(base);
  let place = `${bytes(offset)} into`;
  if (offset < 0) place = `${bytes(-offset)} before`;
  else if (offset >= length) place = `${bytes(offset - BigInt(length))} past the end of`;
  else if (freed && kind === 'out-of-bounds') kind = 'use-after-free';
  const detail = `${place} the ${freed ? 'freed ' : ''}${label} of ${bytes(length)} at 0x${base.toString(16)}`;
  return accessFault(thread, site, kind, 'global', address, detail, allocation);
}

export function bytes(count: number | bigint): string {
  return `${count} ${Number(count) === 1 ? 'byte' : 'bytes'}`;
}
