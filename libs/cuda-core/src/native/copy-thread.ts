import { isMainThread } from 'node:worker_threads';
import { writeInteger64 } from '../base/integer64';
import { addressOf } from './host-memory';
import { bindProcessFunction } from './libc';

/** The start of glibc's `ucontext_t`, and room for all of it, on 64-bit Linux. A test checks them. */
export const UCONTEXT = {
  size: 8192,
  offsets: { uc_link: 8, 'uc_stack.ss_sp': 16, 'uc_stack.ss_size': 32 },
} as const;

/** Ending a thread unwinds its stack, and a profiler's signal may land on it too. */
const STACK_BYTES = 64 * 1024;
const STEP_BYTES = UCONTEXT.size + STACK_BYTES;
/** The thread's own stack, which holds its thread-local variables too, and room for `pthread_attr_t`. */
const [THREAD_BYTES, ATTRIBUTE_BYTES] = [512 * 1024, 256];
const ADDRESS = 'uintptr_t';

type Call = (...args: unknown[]) => number;

function bind() {
  const call = (name: string, ...parameters: string[]) =>
    bindProcessFunction<Call>(name, 'int', parameters);
  const find = bindProcessFunction<Call>('dlsym', ADDRESS, [ADDRESS, 'str']);
  return {
    getcontext: call('getcontext', ADDRESS),
    makecontext: call('makecontext', ADDRESS, ADDRESS, 'int', ADDRESS, ADDRESS, ADDRESS),
    initAttributes: call('pthread_attr_init', ADDRESS),
    setStack: call('pthread_attr_setstack', ADDRESS, ADDRESS, 'size_t'),
    create: call('pthread_create', 'void *', ADDRESS, ADDRESS, ADDRESS),
    join: call('pthread_join', ADDRESS, ADDRESS) as Call & { async: Call },
    tryJoin: call('pthread_tryjoin_np', ADDRESS, ADDRESS),
    setcontext: find(0, 'setcontext'),
    memcpy: find(0, 'memcpy'),
    exit: find(0, 'pthread_exit'),
  };
}

let bound: ReturnType<typeof bind> | undefined;

/**
 * Runs one `memcpy` at a time on a thread of glibc's. libuv has too few threads to fill the link, and a
 * worker takes 30 ms to start where this takes 20 µs.
 *
 * A thread's function gets one argument, and `memcpy` needs three. So the thread starts in `setcontext`,
 * with a context that `makecontext` has pointed at the call, and linked to another that ends the thread.
 */
export class CopyThread {
  readonly #calls = (bound ??= bind());
  readonly #memory = new DataView(new ArrayBuffer(2 * STEP_BYTES + ATTRIBUTE_BYTES + THREAD_BYTES));
  readonly #address = addressOf(this.#memory);
  readonly #attributes = this.#address + 2 * STEP_BYTES;
  readonly #thread = new BigUint64Array(new ArrayBuffer(8));
  #joined = true;

  constructor() {
    for (const at of [0, STEP_BYTES]) this.#calls.getcontext(this.#address + at);
    // Otherwise glibc maps and unmaps a stack for each thread, which interrupts every core.
    this.#calls.initAttributes(this.#attributes);
    this.#calls.setStack(this.#attributes, this.#attributes + ATTRIBUTE_BYTES, THREAD_BYTES);
  }

  /** Returns whether a thread could be started. The memory must stay valid until it has `ended`. */
  start(to: number, from: number, bytes: number): boolean {
    const { create, join, setcontext, memcpy, exit } = this.#calls;
    this.#prepare(STEP_BYTES, 0, exit, 0, 0, 0);
    this.#prepare(0, this.#address + STEP_BYTES, memcpy, to, from, bytes);
    if (create(this.#thread, this.#attributes, setcontext, this.#address) !== 0) return false;
    this.#joined = false;
    // Node waits for a pending call before it frees the arrays of a worker, even one that is terminated.
    if (!isMainThread) join.async(this.#thread[0], 0, () => (this.#joined = true));
    return true;
  }

  ended(): boolean {
    if (isMainThread) this.#joined ||= this.#calls.tryJoin(this.#thread[0], 0) === 0;
    return this.#joined;
  }

  #prepare(at: number, next: number, call: number, a: number, b: number, c: number): void {
    const { offsets, size } = UCONTEXT;
    writeInteger64(this.#memory, at + offsets.uc_link, next);
    writeInteger64(this.#memory, at + offsets['uc_stack.ss_sp'], this.#address + at + size);
    writeInteger64(this.#memory, at + offsets['uc_stack.ss_size'], STACK_BYTES);
    this.#calls.makecontext(this.#address + at, call, 3, a, b, c);
  }
}
