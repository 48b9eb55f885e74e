import { LimitError } from '../base/errors';
import { CUconstants, CUresult } from '../driver/generated/enums';
import type { ContextState } from '../engine/context/context-state';
import type { PagePool } from '../native/pages';

/**
 * Host memory that any context can copy through, and that dies with the one that made it. It is pinned
 * only once it has been filled: most of the cost of pinning is faulting the pages in, which the threads
 * that fill it then do side by side.
 */
export class StagingBuffer {
  readonly address: number;
  pinned = false;

  constructor(
    readonly owner: ContextState,
    private readonly pages: PagePool,
  ) {
    const address = pages.take();
    if (!address)
      throw new LimitError('The host has no memory for a staging buffer', pages.bytes, 0);
    this.address = address;
  }

  /** Where the system will pin no more, as on WSL, the driver copies ordinary memory more slowly. */
  pin(): void {
    const { owner, address, pages } = this;
    if (this.pinned) return;
    const flags = CUconstants.CU_MEMHOSTREGISTER_PORTABLE;
    this.pinned =
      owner.attempt('cuMemHostRegister', address, pages.bytes, flags) === CUresult.CUDA_SUCCESS;
  }

  free(): void {
    // Pages that the driver still has pinned must never be handed out again.
    if (!this.pinned || this.owner.undo('cuMemHostUnregister', this.address))
      this.pages.giveBack(this.address);
  }
}
