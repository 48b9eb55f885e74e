import type { ContextState } from '../engine/context/context-state';
import { CUconstants } from '../driver/generated/enums';
import { HugePages } from '../native/huge-pages';
import { tuning } from './tuning';

const SUBJECT = 'a staging buffer';
const pages = new HugePages(tuning.slotBytes, tuning.slots);

/** Host memory that any context can copy through, and that dies with the one that made it. */
export interface StagingBuffer {
  readonly address: number;
  readonly owner: ContextState;
  pinned: boolean;
  /** Must be called before the device touches the memory. The host may fill it first. */
  pin(): void;
  free(): void;
}

export function driverBuffer(owner: ContextState, bytes: number): StagingBuffer {
  const flags = CUconstants.CU_MEMHOSTALLOC_PORTABLE;
  const address = owner.getFor(SUBJECT, 'cuMemHostAlloc', bytes, flags);
  const free = () => void owner.attempt('cuMemFreeHost', address);
  return { address, owner, pinned: true, pin: () => undefined, free };
}

/**
 * A large buffer that is pinned only once it has been filled. Most of the cost of pinning is faulting the
 * pages in, which the threads that fill the ring then do side by side.
 */
export function latePinnedBuffer(owner: ContextState): StagingBuffer {
  const { bytes } = pages;
  const address = owner.device.attribute('HOST_REGISTER_SUPPORTED') && pages.take();
  if (!address) return driverBuffer(owner, bytes);
  return {
    address,
    owner,
    pinned: false,
    pin() {
      if (this.pinned) return;
      const flags = CUconstants.CU_MEMHOSTREGISTER_PORTABLE;
      const result = owner.attempt('cuMemHostRegister', address, bytes, flags);
      owner.check(result, 'cuMemHostRegister', { subject: SUBJECT });
      this.pinned = true;
    },
    free() {
      // Pages that the driver still has pinned must never be handed out again.
      if (!this.pinned || owner.attempt('cuMemHostUnregister', address) === 0)
        pages.giveBack(address);
    },
  };
}
