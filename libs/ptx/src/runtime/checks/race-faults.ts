import { describeSource, type KernelFault } from '../../errors';
import { globalFault, sharedFault } from '../access-faults';
import { placeOfBlock } from '../cluster';
import type { AccessSite } from '../site';
import type { Thread } from '../thread';
import type { AccessOrder } from './access-order';
import type { Shadow } from './checker';

/** An access that was remembered. */
export interface Earlier {
  readonly time: number;
  /** The thread's rank in its cluster. */
  readonly id: number;
  readonly wrote: boolean;
  readonly site: AccessSite | undefined;
}

export function checkFault(
  thread: Thread,
  site: AccessSite,
  kind: 'race' | 'uninitialised',
  { space, window }: Shadow,
  offset: number,
  cause: string,
): KernelFault {
  return space === 'shared'
    ? sharedFault(thread, site, kind, offset, cause)
    : globalFault(thread, site, kind, BigInt(window.base + offset), cause);
}

export function describeRace(thread: Thread, order: AccessOrder, earlier: Earlier): string {
  const { time, id, wrote, site } = earlier;
  const { x, y, z, block } = thread.cluster.threads[id];
  const rank = order.rankAt(time);
  const isOwn = rank === thread.cluster.rank && block === thread.block;
  const of = isOwn ? '' : ` of block (${placeOfBlock(thread.grid, rank, block.rank)})`;
  const where = site ? ` on PTX line ${site.line}${describeSource(site.source)}` : '';
  const missing = isOwn ? 'barrier' : 'fence and atomic';
  return `thread (${x},${y},${z})${of} ${wrote ? 'wrote' : 'read'} it${where}, with no ${missing} between`;
}
