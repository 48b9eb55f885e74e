import type { Device } from '../device';
import { newHandle } from '../handles';
import { refuse } from '../refusal';

/** A simulated `CUmemoryPool`. It belongs to a device, and keeps what is freed until trimmed. */
export class Pool {
  readonly handle = newHandle();
  /** The other devices that have been given access. */
  readonly peers = new Set<Device>();
  usedBytes = 0;
  reservedBytes = 0;
  /** What it may keep across a synchronisation. */
  releaseThreshold = 0n;
  destroyed = false;

  constructor(
    readonly device: Device,
    private readonly maxBytes = Infinity,
  ) {}

  take(bytes: number): void {
    const needed = this.usedBytes + bytes;
    if (needed > this.maxBytes) refuse('OUT_OF_MEMORY', `The pool is limited to ${this.maxBytes}`);
    if (needed > this.reservedBytes) {
      this.trimTo(0);
      this.device.take(bytes);
      this.reservedBytes = needed;
    }
    this.usedBytes = needed;
  }

  giveBack(bytes: number): void {
    this.usedBytes -= bytes;
    if (this.destroyed) this.trimTo(0);
  }

  trimTo(bytes: number): void {
    const kept = Math.min(this.reservedBytes, Math.max(this.usedBytes, bytes));
    this.device.giveBack(this.reservedBytes - kept);
    this.reservedBytes = kept;
  }
}
