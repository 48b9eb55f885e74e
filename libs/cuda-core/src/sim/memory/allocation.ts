import type { Context } from '../context';
import type { Mappings } from './mappings';
import type { Pool } from './pool';

/** What an allocation is, and whose. */
export interface AllocationTraits {
  readonly kind: 'device' | 'pinned' | 'registered' | 'managed';
  /** The context that frees it when destroyed. Pools and libraries outlive contexts. */
  readonly home?: Context;
  readonly pool?: Pool;
  /** Set when the driver made it rather than the caller, who may not free it. */
  readonly role?: 'variable' | 'heap' | 'mapping' | 'borrowed';
  /** What to call it in a report. */
  readonly label: string;
  /** The flags that it was pinned or registered with. */
  readonly flags?: number;
  readonly readOnly?: boolean;
  /** Set for reserved addresses, which can be used only where something is mapped. */
  readonly mappings?: Mappings;
}

/** A range of the simulated machine's address space. */
export interface Allocation extends AllocationTraits {
  readonly address: number;
  readonly bytes: number;
  /** Where its bytes lie. Only a mapping's is not its own address. */
  readonly native: number;
  /** The pages that were mapped for it, unless they are the caller's. */
  readonly pages: number | undefined;
  /** A byte for each of its bytes that says whether it has been written, when that is checked. */
  readonly shadow: number | undefined;
  /** Stream-ordered memory is `promised` until its stream reaches the allocation. */
  state: 'promised' | 'live' | 'freed';
  /** Whether the caller has asked to free it, which a stream may not have got to yet. */
  released: boolean;
  /** How much of it work may use: less than `bytes` in a reused block, and none of a spare one. */
  usable: number;
  /** Whether its owner has disposed it, and the allocator keeps it for another. */
  spare: boolean;
  /** Where devices see host memory, when that is not the host's address. */
  mapping?: Allocation;
}

/** Whether a kernel that runs in a context can use an allocation. */
export function canReach({ home, device }: Context, allocation: Allocation): boolean {
  const { pool, kind, home: owner } = allocation;
  if (allocation.mappings) return true;
  if (pool) return pool.device === device || pool.peers.has(device);
  if (kind === 'managed') return device.attribute('MANAGED_MEMORY') !== 0;
  if (kind !== 'device') return !allocation.mapping;
  return owner === home || (owner !== undefined && home.peers.has(owner));
}

/** The device whose memory an allocation is, if it is any device's. */
export function deviceOf({ kind, pool, home }: AllocationTraits) {
  return kind === 'device' ? (pool ?? home)?.device : undefined;
}
