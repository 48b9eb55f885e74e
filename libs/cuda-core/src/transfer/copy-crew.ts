import * as timers from 'node:timers';
import { Worker } from 'node:worker_threads';
import type { Interest, Pollable, Poller } from '../engine/poller';

const { setTimeout } = timers;

const IDLE_MS = 30_000;
/** Copies that a thread is given at once, so that it has the next when it ends one. */
const DEPTH = 3;
/** Words of a mailbox: copies sent, and on another cache line copies done, which is -1 at first. */
const [SENT, DONE] = [0, 16];
/** The word that says how far a thread has got with loading koffi. */
const START = 1;
const [UNSTARTED, BINDING, SETTLED] = [0, 1, 2];
const JOBS_START = 128;

/** Source text rather than a file, so that it survives bundling. */
const THREAD = `
  const { mailbox, koffi } = require('node:worker_threads').workerData;
  const counts = new Int32Array(mailbox);
  if (Atomics.compareExchange(counts, ${START}, ${UNSTARTED}, ${BINDING}) !== ${UNSTARTED}) process.exit();
  let memcpy;
  try {
    memcpy = require(koffi).load(null).func('memcpy', 'void', ['uintptr_t', 'uintptr_t', 'size_t']);
  } finally {
    Atomics.store(counts, ${START}, ${SETTLED});
    Atomics.notify(counts, ${START});
  }
  const jobs = new Float64Array(mailbox, ${JOBS_START});
  for (let done = 0; ; done++) {
    Atomics.store(counts, ${DONE}, done);
    while (Atomics.load(counts, ${SENT}) === done) Atomics.wait(counts, ${SENT}, done);
    const job = (done % ${DEPTH}) * 3;
    memcpy(jobs[job], jobs[job + 1], jobs[job + 2]);
  }`;

class Member {
  readonly pending: (() => void)[] = [];
  readonly worker: Worker;
  readonly #counts: Int32Array;
  readonly #jobs: Float64Array;
  #sent = 0;

  constructor() {
    const mailbox = new SharedArrayBuffer(JOBS_START + DEPTH * 24);
    this.#counts = new Int32Array(mailbox);
    this.#counts[DONE] = -1;
    this.#jobs = new Float64Array(mailbox, JOBS_START);
    const workerData = { mailbox, koffi: require.resolve('koffi') };
    this.worker = new Worker(THREAD, { eval: true, workerData, execArgv: [], env: {} });
    // One that cannot start never reports ready, and so is never given a copy.
    this.worker.on('error', () => undefined).unref();
  }

  get ready(): boolean {
    return Atomics.load(this.#counts, DONE) >= 0;
  }

  /** Stopping a thread while koffi loads aborts the process, so this forestalls that or waits it out. */
  settle(): void {
    Atomics.compareExchange(this.#counts, START, UNSTARTED, SETTLED);
    Atomics.wait(this.#counts, START, BINDING, 5000);
  }

  send(job: number[], done: () => void): void {
    this.#jobs.set(job, (this.#sent % DEPTH) * 3);
    this.pending.push(done);
    Atomics.store(this.#counts, SENT, ++this.#sent);
    Atomics.notify(this.#counts, SENT);
  }

  poll(): void {
    const { pending } = this;
    while (pending.length > 0 && Atomics.load(this.#counts, DONE) > this.#sent - pending.length) {
      pending.shift()?.();
    }
  }
}

/** Worker threads that copy host memory. libuv's four threads manage about half of the link. */
export class CopyCrew implements Pollable {
  #members: Member[] = [];
  #idle: NodeJS.Timeout | undefined;

  constructor(private readonly poller: Poller) {}

  get interest(): Interest {
    return this.#members.some(({ pending }) => pending.length > 0) ? 'foreground' : 'none';
  }

  /** Whether every thread has started. */
  get ready(): boolean {
    return this.#members.length > 0 && this.#members.every(({ ready }) => ready);
  }

  get hasRoom(): boolean {
    return this.#members.some(({ pending }) => pending.length < DEPTH);
  }

  /** Starts the threads unless they are running. They end by themselves after a time without work. */
  muster(size: number): void {
    if (this.#idle || size === 0) return;
    this.#idle = setTimeout(() => this.dismiss(), IDLE_MS).unref();
    process.on('exit', this.#settle);
    try {
      while (this.#members.length < size) this.#members.push(new Member());
    } catch {
      // Node's permission model can forbid workers. libuv then does all the copying.
    }
  }

  readonly #settle = (): void => this.#members.forEach((member) => member.settle());

  /** For a crew that is ready and has room. The memory must stay valid until `done`. */
  copy(to: number, from: number, bytes: number, done: () => void): void {
    const least = this.#members.reduce((a, b) => (b.pending.length < a.pending.length ? b : a));
    least.send([to, from, bytes], done);
    this.#idle?.refresh();
    this.poller.watch(this);
  }

  poll(): void {
    for (const member of this.#members) member.poll();
  }

  dismiss(): void {
    if (this.interest !== 'none') return void this.#idle?.refresh();
    this.#settle();
    process.off('exit', this.#settle);
    for (const { worker } of this.#members.splice(0)) void worker.terminate();
    this.#idle = undefined;
  }
}
