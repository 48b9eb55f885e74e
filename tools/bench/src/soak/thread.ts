import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { openCuda, ptr, u32, u64 } from '@warpline/cuda-core';
import { benchModule } from '../gpu/kernels/generated';
import { countPinned } from './gauges';
import { type Load, Server, type Tally } from './requests';

/** A resident kernel gives up after this long, which fails the soak. */
const LIMIT_SECONDS = 600;

/** What a thread has done so far, and what it has pinned now. */
export interface Status extends Tally {
  pinnedBytes: number;
}

export type Order = 'serve' | 'occupy' | 'vacate';

/** One thread's part in the soak. */
export class SoakThread {
  readonly cuda = openCuda();
  readonly ctx = this.cuda.device(0).primaryContext();
  readonly #pinnedBytes = countPinned(this.cuda.driver);
  readonly #resident = this.ctx.loadModule(benchModule.ptx).kernel('resident', [ptr(u32), u64]);
  readonly #mailbox = this.ctx.allocPinned(u32, 2);
  readonly #stream = this.ctx.createStream();
  readonly #server: Server;

  constructor(load: Load) {
    this.#server = new Server(this.ctx, load);
  }

  async obey(order: Order): Promise<Status> {
    await this[order]();
    return { ...this.#server.tally, pinnedBytes: this.#pinnedBytes() };
  }

  forgetTally(): void {
    Object.assign(this.#server.tally, { right: 0, aborted: 0 });
  }

  serve(): Promise<void> {
    return this.#server.serve();
  }

  /** Starts a kernel that runs until `vacate`. */
  async occupy(): Promise<void> {
    const flags = this.#mailbox.view.fill(0);
    const shape = { grid: 1, block: 1, stream: this.#stream };
    this.#resident.launch(shape, this.#mailbox, LIMIT_SECONDS * 1e9);
    while (flags[1] === 0) await setTimeout(1);
  }

  async vacate(): Promise<void> {
    assert.equal(this.#mailbox.view[1], 1, 'The resident kernel ended early');
    this.#mailbox.view[0] = 1;
    await this.#stream.synchronize();
  }
}
