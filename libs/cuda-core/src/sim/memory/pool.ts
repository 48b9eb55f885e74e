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
  readonly #frees = new Set<{ stream: object; bytes: number }>();

  constructor(
    readonly device: Device,
    private readonly maxBytes = Infinity,
  ) {}

  /** What streams have yet to free counts as used, so see {@link Pool.reclaim} first. */
  take(bytes: number): void {
    const needed = this.#busyBytes + bytes;
    if (needed > this.maxBytes) refuse('OUT_OF_MEMORY', `The pool is limited to ${this.maxBytes}`);
    if (needed > this.reservedBytes) {
      this.trimTo(0);
      this.device.take(bytes);
      this.reservedBytes = needed;
    }
    this.usedBytes += bytes;
  }

  giveBack(bytes: number): void {
    this.usedBytes -= bytes;
    if (this.destroyed) this.trimTo(0);
  }

  /** Keeps bytes for one stream until it gets to their free. Call the result then. */
  freeLater(stream: object, bytes: number): () => void {
    const free = { stream, bytes };
    this.#frees.add(free);
    return () => {
      this.#frees.delete(free);
      this.giveBack(0);
    };
  }

  /** Runs an allocation that may have what its own stream has yet to free. */
  reclaim<T>(stream: object, bytes: number, allocate: () => T): T {
    const own = [...this.#frees].filter((free) => free.stream === stream);
    const before = own.map((free) => free.bytes);
    for (const free of own) {
      const taken = Math.min(bytes, free.bytes);
      free.bytes -= taken;
      bytes -= taken;
    }
    try {
      return allocate();
    } catch (error) {
      own.forEach((free, i) => (free.bytes = before[i]));
      this.device.usedBytes += Math.max(0, this.#busyBytes - this.reservedBytes);
      this.reservedBytes = Math.max(this.reservedBytes, this.#busyBytes);
      throw error;
    }
  }

  trimTo(bytes: number): void {
    const kept = Math.min(this.reservedBytes, Math.max(this.#busyBytes, bytes));
    this.device.giveBack(this.reservedBytes - kept);
    this.reservedBytes = kept;
  }

  get #busyBytes(): number {
    let bytes = this.usedBytes;
    if (!this.destroyed) for (const free of this.#frees) bytes += free.bytes;
    return bytes;
  }
}
