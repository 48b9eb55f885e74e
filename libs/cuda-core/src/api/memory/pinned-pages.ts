import { setImmediate as nextTurn } from 'node:timers/promises';
import { LimitError } from '../../base/errors';
import { CUconstants } from '../../driver/generated/enums';
import type { ContextState } from '../../engine/context/context-state';
import type { Allocation } from '../../engine/memory/allocation';
import { availableHostBytes, MADV_POPULATE_WRITE, Pages } from '../../native/pages';
import { facilitiesOf } from '../../transfer/facilities';
import { inShares } from '../../transfer/thread-pool';
import { tuning } from '../../transfer/tuning';
import { mapHost } from './allocate';

const FLAGS = CUconstants.CU_MEMHOSTREGISTER_PORTABLE | CUconstants.CU_MEMHOSTREGISTER_DEVICEMAP;

/** @internal Whether registered memory is as good as the driver's own: the same address everywhere. */
export function canPinPages({ device }: ContextState): boolean {
  return Boolean(
    device.attribute('HOST_REGISTER_SUPPORTED') &&
    device.attribute('CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM'),
  );
}

/**
 * @internal Pinned memory in huge pages. Most of what `cuMemHostAlloc` costs is faulting in small pages
 * one by one. Threads do that here, and leave the driver only the registering.
 */
export async function pinPages(context: ContextState, bytes: number): Promise<Allocation> {
  const available = availableHostBytes();
  // Linux would map more than it has, and then kill the process for touching it.
  const pages = bytes <= available ? Pages.map(bytes, 'copies') : undefined;
  if (!pages)
    throw new LimitError(`The host has ${available} bytes to pin, not ${bytes}`, bytes, available);
  const { address } = pages;
  try {
    const shares = inShares(bytes, tuning.shareBytes, (at, bytes) => ({
      bytes,
      start: (thread) => thread.advise(address + at, bytes, MADV_POPULATE_WRITE),
      // Registering faults in whatever is left, as it does before Linux 5.14.
      runHere: () => undefined,
    }));
    await new Promise((resolve) =>
      facilitiesOf(context.runtime).memoryThreads.run(shares, resolve),
    );
    await nextTurn();
    context.assertUsable();
    context.call('cuMemHostRegister', address, bytes, FLAGS);
  } catch (error) {
    pages.unmap();
    throw error;
  }
  // Pages that the driver still has pinned must never be handed out again.
  const release = () => context.undo('cuMemHostUnregister', address) && pages.unmap();
  return mapHost(context, 'pinned', address, bytes, { release });
}
