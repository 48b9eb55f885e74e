import { randomBytes } from 'node:crypto';
import { type Context, type DeviceArray, type Stream, u8 } from '@warpline/cuda-core';

/** A page, which keeps a station within the smallest staging buffer. */
const PATTERN_BYTES = 4096;

/**
 * One member's part in a probe: a box for each member, of which its own holds the pattern that it
 * sends. It has a stream of its own, so that the probe waits behind nobody's work.
 */
export class Station {
  /** Random, so that neither stale memory nor a lost copy can match a pattern. */
  readonly #initial: Buffer;
  readonly #stream: Stream;
  readonly #boxes: DeviceArray<'u8'>;

  constructor(
    readonly context: Context,
    readonly member: number,
    groupSize: number,
  ) {
    this.#initial = randomBytes(groupSize * PATTERN_BYTES);
    this.#stream = context.createStream();
    try {
      this.#boxes = context.alloc(u8, this.#initial.length);
    } catch (error) {
      this.#stream.dispose();
      throw error;
    }
  }

  prepare(): Promise<void> {
    return this.#boxes.upload(this.#initial, { stream: this.#stream });
  }

  /** Turns on peer access to the sender's memory, unless it is on or not needed. Says if it did. */
  map(sender: Station): boolean {
    const { context } = this;
    if (context.device === sender.context.device || context.canReach(sender.#boxes)) return false;
    context.enablePeerAccess(sender.context);
    return true;
  }

  /** Copies in the sender's pattern, just as a user's direct copy would go. */
  fetch(sender: Station): Promise<void> {
    const [from, to] = [sender, this].map((station) => station.#boxes.slice(...boxOf(sender)));
    const streams = { stream: this.#stream, sourceStream: sender.#stream };
    return to.copyFromPeer(from, { ...streams, route: 'direct' });
  }

  /** The senders whose patterns are not here. */
  async missing(senders: readonly Station[]): Promise<Station[]> {
    const boxes = await this.#boxes.download({ stream: this.#stream });
    return senders.filter((sender) => {
      const box = boxOf(sender);
      return !sender.#initial.subarray(...box).equals(boxes.subarray(...box));
    });
  }

  /** It does not wait for the memory to be freed, which takes an idle device. */
  dispose(): void {
    this.#boxes.dispose();
    this.#stream.dispose();
  }
}

function boxOf({ member }: Station): [start: number, end: number] {
  return [member * PATTERN_BYTES, (member + 1) * PATTERN_BYTES];
}
