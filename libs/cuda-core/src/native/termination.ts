import * as threads from 'node:worker_threads';
import { sleepSync } from '../base/sleep-sync';

/**
 * What a worker inherits. A key names one cause of its being stopped: its own termination, or the
 * termination or exit of a thread above it.
 */
interface Lineage {
  /**
   * Two words for each key: how many threads are in `uninterrupted`, and the last key to be stopped.
   * Keys that share them only make a termination wait for more threads than it must.
   */
  table: Int32Array;
  /** The thread's exit, its termination, and then the keys of the threads above it. */
  keys: number[];
  thread: number;
}

const NAME = 'warpline-termination-1';
/** The main thread answers at once, unless it is in a native call that may be waiting for this worker. */
const ANSWER_MS = 1000;

/**
 * Makes this thread wait for `uninterrupted` before it stops a worker, for which Node has no hook.
 * It is also sent to the main thread as text. It must therefore use nothing outside itself, and declare
 * no named functions, around which bundlers put helpers.
 */
/* istanbul ignore next */
function guardStops(node: typeof threads, name: string, above?: Lineage): Lineage {
  const thread = node.threadId;
  // Another copy of this module, or another worker, may have done this already.
  if (above?.thread === thread) return above;
  const table = above?.table ?? new Int32Array(new SharedArrayBuffer(2 ** 19));
  const stops = {
    prepare(key: number): void {
      const at = (2 * key) % table.length;
      Atomics.store(table, at + 1, key);
      // A worker that ran out of heap in `uninterrupted` never leaves it.
      for (let inside; (inside = Atomics.load(table, at)) > 0;) {
        if (Atomics.wait(table, at, inside, 5000) === 'timed-out') return;
      }
    },
  };
  const exit = 2 * thread + 2;
  if ((process as { _exiting?: boolean })._exiting) stops.prepare(exit);
  else process.on('exit', () => stops.prepare(exit));
  const { terminate } = node.Worker.prototype;
  node.Worker.prototype.terminate = function (this: threads.Worker, ...args) {
    if (this.threadId > 0) stops.prepare(2 * this.threadId + 1);
    return terminate.apply(this, args);
  };
  const lineage = { table, keys: [exit, 2 * thread + 1, ...(above?.keys ?? [])], thread };
  node.setEnvironmentData(name, lineage);
  return lineage;
}

/**
 * Has a main thread that did not import Warpline run `guardStops`. A worker cannot put off being stopped,
 * and an inspector session, which opens no port, is its one way to run code on another thread.
 */
function guardMainThread(): Lineage | undefined {
  const expression = `((guard, node, name) => {
    const lineage = guard(node, name, node.getEnvironmentData(name));
    const channel = new node.BroadcastChannel(name);
    channel.postMessage(lineage);
    channel.close();
  })(${guardStops}, process.getBuiltinModule('node:worker_threads'), '${NAME}')`;
  try {
    const session = new (process.getBuiltinModule('node:inspector').Session)();
    session.connectToMainThread();
    const channel = new threads.BroadcastChannel(NAME);
    session.post('Runtime.evaluate', { expression, silent: true });
    // A process that exits waits for open sessions.
    session.disconnect();
    let answer;
    for (let waited = 0; !answer && waited < ANSWER_MS; waited++) {
      sleepSync(1);
      answer = threads.receiveMessageOnPort(channel as never);
    }
    channel.close();
    return answer?.message;
  } catch {
    // Node was built without the inspector, or its permission model forbids it.
    return undefined;
  }
}

const inherited = threads.getEnvironmentData(NAME) as Lineage | undefined;
const own = guardStops(
  threads,
  NAME,
  inherited ?? (threads.isMainThread ? undefined : guardMainThread()),
);
const keys = own.keys.slice(1);
let entered = false;

/** The nearest key is taken first and left last, so a thread that dies here holds no survivor's key. */
function holding<T>([key, ...others]: readonly number[], work: () => T): T | undefined {
  if (key === undefined) return work();
  const { table } = own;
  const at = (2 * key) % table.length;
  Atomics.add(table, at, 1);
  try {
    return Atomics.load(table, at + 1) === key ? undefined : holding(others, work);
  } finally {
    Atomics.sub(table, at, 1);
    Atomics.notify(table, at);
  }
}

/**
 * Runs brief work during which this worker must not be stopped. If it is about to be, it waits here
 * for that instead.
 */
export function uninterrupted<T>(work: () => T): T {
  if (own.thread === 0 || entered) return work();
  entered = true;
  try {
    const done = holding(keys, () => ({ result: work() }));
    if (done) return done.result;
  } finally {
    entered = false;
  }
  for (;;) sleepSync();
}
