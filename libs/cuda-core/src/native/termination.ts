import { getEnvironmentData, setEnvironmentData, threadId, Worker } from 'node:worker_threads';

/**
 * What a worker inherits. A key names one cause of its being stopped: its own termination, or the
 * termination or exit of a thread above it.
 */
interface Lineage {
  /** For each key, how many threads are in `uninterrupted`, and the last key to be stopped. */
  table: Int32Array;
  /** The nearest thread's come first. */
  keys: number[];
  thread: number;
}

const NAME = 'warpline-termination-1';
/** Keys that share a slot only make a termination wait for more threads than it must. */
const SLOTS = 2 ** 16;
/** A worker that ran out of heap in `uninterrupted` never leaves it. */
const PATIENCE_MS = 5000;

const terminationOf = (thread: number) => 2 * thread + 1;
const exitOf = (thread: number) => 2 * thread + 2;
const insideAt = (key: number) => 2 * (key % SLOTS);
const stoppedAt = (key: number) => insideAt(key) + 1;

const inherited = getEnvironmentData(NAME) as Lineage | undefined;
const table = inherited?.table ?? new Int32Array(new SharedArrayBuffer(8 * SLOTS));
const keys =
  inherited?.thread === threadId
    ? inherited.keys.slice(1)
    : [terminationOf(threadId), ...(inherited?.keys ?? [])];
let entered = false;

/** The nearest key is taken first and left last, so a thread that dies here holds no survivor's key. */
function holding<T>([key, ...others]: readonly number[], work: () => T): T | undefined {
  if (key === undefined) return work();
  Atomics.add(table, insideAt(key), 1);
  try {
    return Atomics.load(table, stoppedAt(key)) === key ? undefined : holding(others, work);
  } finally {
    Atomics.sub(table, insideAt(key), 1);
    Atomics.notify(table, insideAt(key));
  }
}

/**
 * Runs brief work during which this worker must not be stopped. If it is about to be, it waits here
 * for that instead.
 */
export function uninterrupted<T>(work: () => T): T {
  if (threadId === 0 || entered) return work();
  entered = true;
  try {
    const done = holding(keys, () => ({ result: work() }));
    if (done) return done.result;
  } finally {
    entered = false;
  }
  for (const sleeper = new Int32Array(new SharedArrayBuffer(4)); ;) Atomics.wait(sleeper, 0, 0);
}

function prepareToStop(key: number): void {
  Atomics.store(table, stoppedAt(key), key);
  for (let inside; (inside = Atomics.load(table, insideAt(key))) > 0;) {
    if (Atomics.wait(table, insideAt(key), inside, PATIENCE_MS) === 'timed-out') return;
  }
}

// Node has no hook before it stops a worker. Another copy of this module may have done this already.
if (inherited?.thread !== threadId) {
  const lineage: Lineage = { table, keys: [exitOf(threadId), ...keys], thread: threadId };
  setEnvironmentData(NAME, lineage);
  process.on('exit', () => prepareToStop(exitOf(threadId)));
  const { terminate } = Worker.prototype;
  Worker.prototype.terminate = function (this: Worker, ...args) {
    if (this.threadId > 0) prepareToStop(terminationOf(this.threadId));
    return terminate.apply(this, args);
  };
}
