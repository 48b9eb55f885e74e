import { setTimeout } from 'node:timers/promises';
import { type Fence, openCuda, u64 } from '@warpline/cuda-core';
import { benchModule } from '../gpu/kernels/generated';
import { countPinned } from './gauges';
import { type Load, Server, type Tally } from './requests';

/** A busy kernel starts at each step and lasts for several, each on a stream of its own. */
const [STEP_MS, STEPS] = [200, 4];

/** What a thread did in one round, and what it has pinned now. */
export interface Status extends Tally {
  /** How often one of its busy kernels ended before the next had been launched. */
  gaps: number;
  pinnedBytes: number;
}

export type Order = 'serve' | 'overload' | 'keepBusy' | 'rest';

/** One thread's part in the soak. */
export class SoakThread {
  readonly cuda = openCuda();
  readonly ctx = this.cuda.device(0).primaryContext();
  readonly #pinnedBytes = countPinned(this.cuda.driver);
  readonly #busy = this.ctx.loadModule(benchModule.ptx).kernel('busy', [u64]);
  readonly #server: Server;
  #gaps = 0;
  #isBusy = false;

  constructor(load: Load) {
    this.#server = new Server(this.ctx, load);
  }

  async obey(order: Order): Promise<Status> {
    const { tally } = this.#server;
    if (order === 'serve') await this.#server.serve();
    else if (order === 'overload') await Promise.all([1, 2, 3].map(() => this.#server.serve()));
    else this.#isBusy = order === 'keepBusy';
    // This brings on the blocking frees that are due, which would else wait for another thread's kernels.
    if (order === 'rest') await this.ctx.allocPinned(u64, 1)[Symbol.asyncDispose]();
    if (order === 'keepBusy') void this.#keepBusy();
    const status = { ...tally, gaps: this.#gaps, pinnedBytes: this.#pinnedBytes() };
    tally.right = tally.aborted = this.#gaps = 0;
    return status;
  }

  /** One kernel queued behind another would hold up the streams that share its hardware queue. */
  async #keepBusy(): Promise<void> {
    const streams = Array.from({ length: STEPS + 1 }, () => this.ctx.createStream());
    let last: Fence | undefined;
    for (let step = 0; this.#isBusy; step++) {
      const stream = streams[step % streams.length];
      this.#busy.launch({ grid: 1, block: 1, stream }, STEPS * STEP_MS * 1e6);
      if (last?.done) this.#gaps++;
      last = stream.fence();
      await setTimeout(STEP_MS);
    }
    for (const stream of streams) stream.dispose();
  }
}
