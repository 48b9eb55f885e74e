import { ncclResult_t } from '../../driver/nccl-functions';
import type { Context } from '../context';
import { newHandle } from '../handles';
import type { Pause } from '../queue/work';
import type { Mailbox } from './mailbox';

/** Work that gives up its turn while it waits for other ranks. */
export type Steps<Result = void> = Generator<Pause, Result>;

/** One rank's end of a simulated communicator. */
export class Rank {
  readonly handle = newHandle();
  /** What `ncclCommGetAsyncError` gives once it has joined. */
  result: number = ncclResult_t.ncclSuccess;
  closed = false;
  splits = 0;
  readonly #counts = new Map<string, number>();
  readonly #links = new Set<string>();
  #connecting = false;
  #joining: Steps<unknown> | undefined;

  constructor(
    readonly context: Context,
    readonly mailbox: Mailbox,
    readonly size: number,
    private readonly warn: (message: string) => void,
  ) {}

  /** Greets the other ranks. Without that, as for a split, it counts as joined at once. */
  join(): void {
    this.#joining = this.exchange('join', `a communicator of ${this.size}`, () => Buffer.of());
    this.#joining.next();
  }

  /** Notes a send or a receive. As on a GPU, the first with each peer is in progress for a while. */
  connects(link: string): boolean {
    return (this.#connecting ||= this.#links.size < this.#links.add(link).size);
  }

  get status(): number {
    if (this.#connecting) {
      this.#connecting = false;
      return ncclResult_t.ncclInProgress;
    }
    if (this.result !== 0 || !this.#joining || this.#joining.next().done) return this.result;
    return ncclResult_t.ncclInProgress;
  }

  /** A name for the next message of a series, which the other end counts in step. */
  nextTag(series: string, peer = ''): string {
    const count = (this.#counts.get(series + peer) ?? 0) + 1;
    this.#counts.set(series + peer, count);
    return `${series.replace(/^(send|receive)$/, 'message')}${count}`;
  }

  /** Waits for a condition. After an abort it gives up, as NCCL's kernels do. */
  *until<Value>(found: () => Value | undefined | false): Steps<Value | undefined> {
    while (!this.closed) {
      const value = this.result === 0 && found();
      if (value) return value;
      yield 'polling';
    }
    return undefined;
  }

  post(to: number, tag: string, call: string, bytes: Uint8Array): void {
    if (!this.closed) this.mailbox.post(to, tag, Buffer.concat([Buffer.from(`${call}\n`), bytes]));
  }

  /** Waits for a message. One from a different call, which would hang or corrupt a GPU, is an error. */
  take(from: number, tag: string, call: string): Steps<Buffer | undefined> {
    return this.until(() => {
      const message = this.mailbox.take(from, tag);
      const theirs = message?.toString('utf8', 0, message.indexOf('\n'));
      if (!message || theirs === call) return message?.subarray(call.length + 1);
      this.result = ncclResult_t.ncclInvalidUsage;
      this.warn(`Rank ${this.mailbox.rank} asked for ${call}, but rank ${from} for ${theirs}`);
      return undefined;
    });
  }

  /** Gives each rank, this one too, its part, and collects theirs. Gives nothing after an abort. */
  *exchange(
    tag: string,
    call: string,
    partFor: (rank: number) => Uint8Array,
  ): Steps<Buffer[] | undefined> {
    const parts: Buffer[] = [];
    for (let rank = 0; rank < this.size; rank++) this.post(rank, tag, call, partFor(rank));
    for (let rank = 0; rank < this.size; rank++) {
      const part = yield* this.take(rank, tag, call);
      if (!part) return undefined;
      parts.push(part);
    }
    return parts;
  }
}
