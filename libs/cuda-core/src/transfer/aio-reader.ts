import { getSystemErrorName } from 'node:util';
import { type Aio, ControlBlock, EINPROGRESS } from '../native/aio';
import type { Interest, Pollable, Poller } from '../engine/poller';
import { Batch } from './batch';
import { type FileReader, type Read, readFailure, remainderOf } from './file-reader';
import type { Done } from './transfer';
import { tuning } from './tuning';

/** Where reads are small, it is their number that takes the time. */
const READS_PER_SHARE = 16;

/** The reads of a batch that one thread does in a row. */
interface Share {
  batch: Batch;
  reads: readonly Read[];
  controls: ControlBlock[];
}

/** A descriptor of its own for a file. glibc runs one thread for each, taking its reads in order. */
interface Lane {
  file: number;
  fd: number;
  shares: Share[];
}

const isUnderWay = ({ status }: ControlBlock) => status === EINPROGRESS;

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
    this.#start(reads, new Batch(done));
    this.poller.watch(this);
  }

  poll(): void {
    for (const lane of this.#lanes) {
      const { shares } = lane;
      while (shares.length > 0 && !shares[0].controls.some(isUnderWay)) {
        this.#finish(shares.shift() as Share);
      }
      if (shares.length > 0) continue;
      if (lane.fd !== lane.file) this.aio.close(lane.fd);
      this.#lanes.delete(lane);
    }
  }

  /** Starting a thread waits for page faults under way, so empty reads start them all beforehand. */
  #startThreads({ fd: file, address }: Read): void {
    this.#warm = true;
    if (this.#lanes.size > 0) return;
    const fds = Array.from({ length: tuning.threads }, () => this.aio.duplicate(file));
    const controls = fds.map((fd) => new ControlBlock().describe(fd, 0, 0, address));
    this.aio.readAll(controls);
    for (const fd of fds) this.aio.close(fd);
    this.#spare.push(...controls);
  }

  /** Only finding the first lane can throw: the rest can have the same one. */
  #start(all: readonly Read[], batch: Batch): void {
    const starting: ControlBlock[] = [];
    for (const reads of inShares(all)) {
      const lane = this.#laneFor(reads[0]);
      const controls = reads.map(({ fileOffset, bytes, address }) =>
        (this.#spare.pop() ?? new ControlBlock()).describe(lane.fd, fileOffset, bytes, address),
      );
      lane.shares.push({ batch, reads, controls });
      starting.push(...controls);
      batch.addShare();
    }
    this.aio.start(starting);
  }

  #finish({ batch, reads, controls }: Share): void {
    this.aio.error(controls[0].address);
    let failure: Error | undefined;
    try {
      const rest: Read[] = [];
      controls.forEach(({ status, address }, i) => {
        if (status !== 0) throw readFailure(reads[i], getSystemErrorName(-status));
        const remainder = remainderOf(reads[i], this.aio.result(address));
        if (remainder) rest.push(remainder);
      });
      if (rest.length > 0) this.#start(rest, batch);
    } catch (error) {
      failure = error as Error;
    }
    this.#spare.push(...controls);
    batch.endShare(failure);
  }

  #laneFor(read: Read): Lane {
    let best: Lane | undefined;
    for (const lane of this.#lanes) {
      if (lane.file === read.fd && (!best || lane.shares.length < best.shares.length)) best = lane;
    }
    if (best && this.#lanes.size >= tuning.threads) return best;
    const fd = this.aio.duplicate(read.fd);
    if (fd < 0 && best) return best;
    const failure = fd < 0 && getSystemErrorName(-this.aio.errno());
    if (failure && failure !== 'EMFILE') throw readFailure(read, failure);
    // With no descriptor to spare, the caller's own does for one thread.
    const lane = { file: read.fd, fd: failure ? read.fd : fd, shares: [] };
    this.#lanes.add(lane);
    return lane;
  }
}

/** Cuts large reads and groups small ones, so that several threads fill one slot. */
function inShares(reads: readonly Read[]): Read[][] {
  const shares: Read[][] = [];
  let room = 0;
  for (const { fd, fileOffset, bytes, address } of reads) {
    for (let at = 0, size; at < bytes; at += size) {
      size = Math.min(bytes - at, tuning.shareBytes);
      if (size > room || shares[shares.length - 1].length === READS_PER_SHARE) {
        shares.push([]);
        room = tuning.shareBytes;
      }
      const part = { fd, fileOffset: fileOffset + at, bytes: size, address: address + at };
      shares[shares.length - 1].push(part);
      room -= size;
    }
  }
  return shares;
}
