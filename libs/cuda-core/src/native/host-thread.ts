import { isMainThread } from 'node:worker_threads';
import { writeInteger64 } from '../base/integer64';
import { viewAt } from './host-memory';
import { PagePool } from './pages';
import { leftovers } from './leftovers';
import { bindProcessFunction, hasGlibc, libc } from './libc';
import { uninterrupted } from './termination';

/** Where glibc's `ucontext_t` has the fields that we set, on 64-bit Linux. A test checks this. */
export const UCONTEXT = { uc_link: 8, 'uc_stack.ss_sp': 16, 'uc_stack.ss_size': 32 } as const;

/** Room for each C type on every 64-bit Linux. The same test checks this. */
export const ROOM = {
  ucontext_t: 8192,
  pthread_attr_t: 128,
  sem_t: 64,
  sigset_t: 128,
  uv_fs_t: 1024,
} as const;
export const SIG_SETMASK = 2;

/** Bounds the calls that one thread may have waiting. */
export const MAX_CALLS = 8;
/** One more step waits for the next call, and the thread may not yet have left the last that ended. */
const STEPS = MAX_CALLS + 2;
/** Ending a thread unwinds its stack, from a signal's handler. */
const CONTEXT_STACK_BYTES = 34 * 1024;
const CONTEXT_BYTES = CONTEXT_STACK_BYTES + ROOM.ucontext_t + 2 * ROOM.uv_fs_t;

// A step is three contexts. Each lies just above its stack, so that making it faults in one page.
// A read's `uv_buf_t` and request follow the last.
const [WAIT, CALL, REPORT] = [0, 1, 2].map((i) => i * CONTEXT_BYTES + CONTEXT_STACK_BYTES);
const BUFFER = REPORT + ROOM.ucontext_t;
const REQUEST = BUFFER + 16;
const STEP_BYTES = 3 * CONTEXT_BYTES;

// A thread's memory: its handle, attributes and two semaphores, its steps, and its first stack.
const ATTRIBUTES = 64;
const QUEUED = ATTRIBUTES + ROOM.pthread_attr_t;
const ENDED = QUEUED + ROOM.sem_t;
const FIRST_STEP = 4096;
const STACK = FIRST_STEP + STEPS * STEP_BYTES;
/** It holds the thread-local variables of every library too. */
const STACK_BYTES = 512 * 1024;

const pages = new PagePool(STACK + STACK_BYTES, 16, 'stacks');
const ADDRESS = 'uintptr_t';

type Call = ((...args: unknown[]) => number) & { async(...args: unknown[]): void };

interface Stack {
  address: number;
  bytes: number;
}

function bind() {
  const call = (name: string, ...parameters: string[]) =>
    bindProcessFunction<Call>(name, 'int', parameters);
  const dlsym = bindProcessFunction<Call>('dlsym', ADDRESS, [ADDRESS, 'str']);
  const find = (name: string) => dlsym(0, name);
  return {
    getcontext: call('getcontext', ADDRESS),
    makecontext: call('makecontext', ADDRESS, ADDRESS, 'int', ...Array<string>(7).fill('int64_t')),
    makeUnary: call('makecontext', ADDRESS, ADDRESS, 'int', ADDRESS),
    maskSignals: call('pthread_sigmask', 'int', 'void *', 'void *'),
    initAttributes: call('pthread_attr_init', ADDRESS),
    setStack: call('pthread_attr_setstack', ADDRESS, ADDRESS, 'size_t'),
    create: call('pthread_create', ADDRESS, ADDRESS, ADDRESS, ADDRESS),
    cancel: call('pthread_cancel', ADDRESS),
    tryJoin: call('pthread_tryjoin_np', ADDRESS, ADDRESS),
    initSemaphore: call('sem_init', ADDRESS, 'int', 'uint'),
    post: call('sem_post', ADDRESS),
    wait: call('sem_wait', ADDRESS),
    tryWait: call('sem_trywait', ADDRESS),
    valueOf: call('sem_getvalue', ADDRESS, 'void *'),
    resultOf: bindProcessFunction<Call>('uv_fs_get_result', 'intptr_t', [ADDRESS]),
    entries: {
      start: find('setcontext'),
      wait: find('sem_wait'),
      post: find('sem_post'),
      memcpy: find('memcpy'),
      madvise: find('madvise'),
      read: find('uv_fs_read'),
    },
  };
}

let bound: ReturnType<typeof bind> | undefined;
const system = () => (bound ??= bind());

/**
 * A thread of glibc's that makes C calls in the order given. libuv has too few threads to fill the
 * link, and a worker takes 30 ms to start where this takes 50 µs.
 *
 * Warpline has no native code of its own, so the thread's program is a chain of `ucontext_t`, each of which
 * `makecontext` has pointed at one function and linked to the next. Three make a step: wait on a semaphore
 * until the call is ready, make it, and post to another. The last step always waits, and a new call fills it in.
 */
export class HostThread {
  readonly #address: number;
  readonly #memory: DataView;
  /** Steps that may be used again. The latest are taken first, so that most are never touched. */
  readonly #spare: number[] = [];
  #stepsMade = 0;
  /** The steps of the calls that have not been collected, oldest first. */
  readonly #queued: number[] = [];
  #waiting: number;
  #lastEnded: number | undefined;
  /** Calls whose end one of libuv's threads waits for, and those whose end it has seen. */
  #awaited = 0;
  #seen = 0;

  /** Gives nothing without glibc, or when the process may start no more threads. */
  static start(): HostThread | undefined {
    const address = hasGlibc() && pages.take();
    if (!address) return undefined;
    const thread = new HostThread(address);
    const { create, entries } = system();
    const first = address + thread.#waiting + WAIT;
    leftovers.add('thread', address);
    if (withoutSignals(() => create(address, address + ATTRIBUTES, entries.start, first)) === 0)
      return thread;
    thread.#free();
    return undefined;
  }

  private constructor(address: number) {
    const { initAttributes, setStack, initSemaphore } = system();
    this.#address = address;
    this.#memory = new DataView(viewAt(address, STACK));
    // Otherwise glibc maps a stack, which waits for the page faults of every other thread.
    initAttributes(address + ATTRIBUTES);
    setStack(address + ATTRIBUTES, address + STACK, STACK_BYTES);
    for (const semaphore of [QUEUED, ENDED]) initSemaphore(address + semaphore, 0, 0);
    this.#waiting = this.#waitingStep();
  }

  /** Queues a `pread`. It goes through libuv, which keeps the count or the error for {@link bytesRead}. */
  read(fd: number, fileOffset: number, bytes: number, to: number): void {
    const step = this.#waiting;
    const at = this.#address + step;
    writeInteger64(this.#memory, step + BUFFER, to);
    writeInteger64(this.#memory, step + BUFFER + 8, bytes);
    this.#queue(system().entries.read, [0, at + REQUEST, fd, at + BUFFER, 1, fileOffset, 0]);
  }

  /**
   * Queues a `memcpy`, which may be of a JavaScript array. Node waits for a pending call before it frees
   * a worker's arrays, even when the worker is terminated, so there one waits for the copy.
   */
  copy(to: number, from: number, bytes: number): void {
    uninterrupted(() => {
      this.#queue(system().entries.memcpy, [to, from, bytes]);
      if (isMainThread) return;
      // Calls end in order, so those before it are waited for too.
      for (; this.#awaited + this.#seen < this.#queued.length; this.#awaited++)
        system().wait.async(this.#address + ENDED, () => (this.#awaited--, this.#seen++));
    });
  }

  advise(address: number, bytes: number, advice: number): void {
    this.#queue(system().entries.madvise, [address, bytes, advice]);
  }

  /** Queues a call of any function, on a stack that no other queued call has. Its result is lost. */
  call(entry: number, args: number[], stack: Stack): void {
    const at = this.#waiting + CALL;
    this.#setStack(at, stack);
    this.#queue(entry, args);
    this.#setStack(at);
  }

  /** Takes the oldest call off the queue if it has ended. */
  collect(): boolean {
    if (this.#seen > 0) this.#seen--;
    else if (this.#awaited > 0 || system().tryWait(this.#address + ENDED) !== 0) return false;
    if (this.#lastEnded !== undefined) this.#spare.push(this.#lastEnded);
    this.#lastEnded = this.#queued.shift();
    return true;
  }

  /** What the read just collected gave: its count, or minus its `errno`. */
  get bytesRead(): number {
    return system().resultOf(this.#address + (this.#lastEnded as number) + REQUEST);
  }

  /** Tells an idle thread to end. Call it until it says that it has, and its memory has been freed. */
  stop(): boolean {
    const stopped = stopThread(this.#address);
    if (stopped) this.#free();
    return stopped;
  }

  #free(): void {
    leftovers.delete('thread', this.#address);
    pages.giveBack(this.#address);
  }

  /** Hot path. */
  #queue(entry: number, args: number[]): void {
    const { entries, makecontext, makeUnary, post } = system();
    const address = this.#address;
    const step = this.#waiting;
    // An array pattern would iterate, which costs more than the call until V8 has optimised it.
    const { 0: a = 0, 1: b = 0, 2: c = 0, 3: d = 0, 4: e = 0, 5: f = 0, 6: g = 0 } = args;
    makecontext(address + step + CALL, entry, args.length, a, b, c, d, e, f, g);
    this.#waiting = this.#waitingStep();
    this.#link(step + REPORT, this.#waiting + WAIT);
    makeUnary(address + step + REPORT, entries.post, 1, address + ENDED);
    this.#queued.push(step);
    post(address + QUEUED);
  }

  /** Running a context spoils its stack, so even one that is always the same is made anew. */
  #waitingStep(): number {
    const { entries, makeUnary } = system();
    const step = this.#spare.pop() ?? this.#newStep();
    makeUnary(this.#address + step + WAIT, entries.wait, 1, this.#address + QUEUED);
    return step;
  }

  #newStep(): number {
    const step = FIRST_STEP + this.#stepsMade++ * STEP_BYTES;
    withoutSignals(() => {
      for (const part of [WAIT, CALL, REPORT]) {
        system().getcontext(this.#address + step + part);
        this.#setStack(step + part);
      }
    });
    this.#link(step + WAIT, step + CALL);
    this.#link(step + CALL, step + REPORT);
    return step;
  }

  /** Says where a context goes when its function returns. It holds from the next `makecontext`. */
  #link(at: number, next: number): void {
    writeInteger64(this.#memory, at + UCONTEXT.uc_link, this.#address + next);
  }

  /** Gives a context its own stack, or another. It holds from the next `makecontext`. */
  #setStack(at: number, stack?: Stack): void {
    const own = this.#address + at - CONTEXT_STACK_BYTES;
    const { address, bytes } = stack ?? { address: own, bytes: CONTEXT_STACK_BYTES };
    writeInteger64(this.#memory, at + UCONTEXT['uc_stack.ss_sp'], address);
    writeInteger64(this.#memory, at + UCONTEXT['uc_stack.ss_size'], bytes);
  }
}

const ALL_SIGNALS = new Uint8Array(ROOM.sigset_t).fill(0xff);
const ownMask = new Uint8Array(ROOM.sigset_t);

/** Threads and contexts take their maker's mask. A signal would end a wait before its call was ready. */
function withoutSignals<T>(make: () => T): T {
  const { maskSignals } = system();
  maskSignals(SIG_SETMASK, ALL_SIGNALS, ownMask);
  const made = make();
  maskSignals(SIG_SETMASK, ownMask, null);
  return made;
}

/**
 * Ends the thread whose memory is at `address` once it has made its calls, and says whether it has
 * ended. Any thread may call it, any number of times: joining overwrites the handle with -1.
 */
export function stopThread(address: number): boolean {
  const { valueOf, cancel, tryJoin } = system();
  const [handle, queued] = [new BigInt64Array(1), new Int32Array(1)];
  libc().memcpy(handle, address, handle.byteLength);
  if (handle[0] <= 0) return true;
  valueOf(address + QUEUED, queued);
  if (queued[0] > 0) return false;
  cancel(handle[0]);
  return tryJoin(handle[0], address) === 0;
}
