import { getSystemErrorName } from 'node:util';
import { type Aio, ControlBlock, EINPROGRESS } from '../native/aio';
import type { Interest, Pollable, Poller } from '../runtime/poller';
import { type FileReader, type Read, readFailure, remainderOf } from './file-reader';
import type { Done } from './transfer';
import { tuning } from './tuning';

interface Batch {
  left: number;
  error: Error | undefined;
  done: Done;
}

/** A descriptor of its own for a file. glibc runs one thread for each, taking its reads in order. */
interface Lane {
  file: number;
  fd: number;
  bytes: number;
  requests: { control: ControlBlock; read: Read; batch: Batch }[];
}

/** Reads on glibc's threads, of which there are more than libuv's four, and polls for the results. */
export class AioReader implements FileReader, Pollable {
  readonly #lanes = new Set<Lane>();
  readonly #spare: ControlBlock[] = [];
  #warm = false;

  constructor(
    private readonly aio: Aio,
    private readonly poller: Poller,
  ) {}

  get interest(): Interest {
    return this.#lanes.size > 0 ? 'foreground' : 'none';
  }

  read(reads: readonly Read[], done: Done): void {
    if (!this.#warm && reads[0].bytes > tuning.smallSlotBytes) this.#startThreads(reads[0]);
    const lane = this.#laneFor(reads[0]);
    // One more than the reads, so that a failure to start cannot end the batch early.
    const batch: Batch = { left: 1, error: undefined, done };
    for (const read of reads) this.#start(lane, read, batch);
    this.poller.watch(this);
    this.#finishOne(batch);
  }

  poll(): void {
    for (const lane of this.#lanes) {
      for (let request; (request = lane.requests[0])?.control.looksFinished;) {
        const { control, read, batch } = request;
        const errno = this.aio.error(control.address);
        if (errno === EINPROGRESS) break;
        const count = this.aio.result(control.address);
        lane.requests.shift();
        lane.bytes -= read.bytes;
        this.#spare.push(control);
        try {
          if (errno !== 0) throw readFailure(read, getSystemErrorName(-errno));
          const rest = remainderOf(read, count);
          if (rest) this.#start(lane, rest, batch);
        } catch (error) {
          batch.error ??= error as Error;
        }
        this.#finishOne(batch);
      }
      if (lane.requests.length > 0) continue;
      this.aio.close(lane.fd);
      this.#lanes.delete(lane);
    }
  }

  /** Starting a thread waits for page faults under way, so empty reads start them all beforehand. */
  #startThreads({ fd: file, address }: Read): void {
    this.#warm = true;
    if (this.#lanes.size > 0) return;
    const fds = Array.from({ length: tuning.readers }, () => this.aio.duplicate(file));
    const controls = fds.map((fd) => {
      const control = new ControlBlock();
      control.describe(fd, 0, 0, address);
      return control;
    });
    this.aio.readAll(controls);
    for (const fd of fds) this.aio.close(fd);
    this.#spare.push(...controls);
  }

  #laneFor(read: Read): Lane {
    let best: Lane | undefined;
    for (const lane of this.#lanes) {
      if (lane.file === read.fd && (!best || lane.bytes < best.bytes)) best = lane;
    }
    if (best && this.#lanes.size >= tuning.readers) return best;
    const fd = this.aio.duplicate(read.fd);
    if (fd < 0 && best) return best;
    if (fd < 0) throw this.#lastError(read);
    const lane = { file: read.fd, fd, bytes: 0, requests: [] };
    this.#lanes.add(lane);
    return lane;
  }

  #start(lane: Lane, read: Read, batch: Batch): void {
    const control = this.#spare.pop() ?? new ControlBlock();
    control.describe(lane.fd, read.fileOffset, read.bytes, read.address);
    if (this.aio.read(control.address) === 0) {
      lane.requests.push({ control, read, batch });
      lane.bytes += read.bytes;
      batch.left++;
    } else {
      batch.error ??= this.#lastError(read);
      this.#spare.push(control);
    }
  }

  #finishOne(batch: Batch): void {
    if (--batch.left === 0) batch.done(batch.error);
  }

  #lastError(read: Read): Error {
    return readFailure(read, getSystemErrorName(-this.aio.errno()));
  }
}
