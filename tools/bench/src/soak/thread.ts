import { openCuda, u64 } from '@warpline/cuda-core';
import { benchModule } from '../gpu/kernels/generated';
import { countPinned } from './gauges';
import { type Load, Server, type Tally } from './requests';

/** Together, how long a thread can be held up before its stream runs dry. */
const [BUSY_KERNELS, BUSY_MS] = [30, 5];

/** What a thread did in one round, and what it has pinned now. */
export interface Status extends Tally {
  /** How often its busy stream ran out of kernels. */
  gaps: number;
  pinnedBytes: number;
}

export type Order = 'serve' | 'keepBusy';

/** One thread's part in the soak. */
export class SoakThread {
  readonly cuda = openCuda();
  readonly ctx = this.cuda.device(0).primaryContext();
  readonly #pinnedBytes = countPinned(this.cuda.driver);
  readonly #busy = this.ctx.loadModule(benchModule.ptx).kernel('busy', [u64]);
  readonly #server: Server;
  #gaps = 0;

  constructor(load: Load) {
    this.#server = new Server(this.ctx, load);
  }

  async obey(order: Order): Promise<Status> {
    const { tally } = this.#server;
    if (order === 'serve') await this.#server.serve();
    else void this.#keepBusy();
    const status = { ...tally, gaps: this.#gaps, pinnedBytes: this.#pinnedBytes() };
    tally.right = tally.aborted = this.#gaps = 0;
    return status;
  }

  /** Keeps kernels queued for as long as the context lasts. */
  async #keepBusy(): Promise<void> {
    const shape = { grid: 1, block: 1, stream: this.ctx.createStream() };
    const launch = () => (this.#busy.launch(shape, BUSY_MS * 1e6), shape.stream.fence());
    const fences = Array.from({ length: BUSY_KERNELS }, launch);
    for (await fences.shift(); !this.ctx.disposed; await fences.shift()) {
      fences.push(launch());
      if (fences.at(-2)?.done) this.#gaps++;
    }
  }
}
