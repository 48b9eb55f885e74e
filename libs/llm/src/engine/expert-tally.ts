import { type DeviceArray, type PinnedArray, type Stream, u64 } from '@warpline/cuda-core';
import type { Own } from './kernels';

/** How experts that do not all fit have been found. A step counts once each expert that it uses. */
export interface ExpertStats {
  /** Experts that were on the device. */
  readonly expertHits: number;
  /** Experts that had to cross the link. */
  readonly expertMisses: number;
  /** The bytes of those. */
  readonly expertBytesMissed: number;
}

/** One device's counts: those of the route kernel, and those of the host where it fetches the experts. */
export class ExpertTally {
  readonly #onHost = [0, 0, 0];
  #memory: { counts: DeviceArray<'u64'>; copy: PinnedArray<'u64'> } | undefined;

  constructor(
    private readonly stream: Stream,
    private readonly own: Own,
  ) {}

  static sum(tallies: readonly ExpertTally[]): ExpertStats {
    const [expertHits, expertMisses, expertBytesMissed] = [0, 1, 2].map((i) =>
      tallies.reduce((sum, tally) => sum + tally.#onHost[i] + tally.#copied(i), 0),
    );
    return { expertHits, expertMisses, expertBytesMissed };
  }

  /** Where the route kernel counts. */
  get onDevice(): DeviceArray<'u64'> {
    const { stream, own } = this;
    if (!this.#memory) {
      const copy = own(stream.context.allocPinned(u64, 3));
      copy.view.fill(0n);
      this.#memory = { copy, counts: own(stream.context.zeros(u64, 3, { stream })) };
    }
    return this.#memory.counts;
  }

  /** Counts an expert that the host has looked for. */
  count(missedBytes: number): void {
    this.#onHost[missedBytes ? 1 : 0]++;
    this.#onHost[2] += missedBytes;
  }

  /** Queues a copy of the kernel's counts. */
  collect(): void {
    this.#memory?.copy.copyFrom(this.#memory.counts, { stream: this.stream });
  }

  #copied(index: number): number {
    const copy = this.#memory?.copy;
    return copy && !copy.disposed ? Number(copy.view[index]) : 0;
  }
}
