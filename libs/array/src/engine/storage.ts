import type { DeviceArray, DeviceSlice } from '@warpline/cuda-core';
import type { Doubt } from './index-checks';

/** Device memory, shared by the nodes that view it and freed with the last of them. */
export class Storage {
  references = 0;
  /** Whether the user may write to it at any time, so that nothing that reads it can be put off. */
  mutable = false;
  /** The checks of indices that its contents depend on. */
  doubt: Doubt | undefined;

  /** Memory with no `account` is the user's, and is never freed here. */
  constructor(
    readonly memory: DeviceSlice,
    readonly account?: { bytes: number },
  ) {
    if (account) account.bytes += memory.bytes;
  }

  release(): void {
    if (--this.references > 0 || !this.account) return;
    this.account.bytes -= this.memory.bytes;
    (this.memory as DeviceArray).dispose();
  }
}
