import type { Context } from '../context';
import { CUfunction_attribute as Attribute } from '../../driver/generated/enums';
import { LimitError } from '../../base/errors';
import { toSize } from '../../base/checks';
import { checkBlockLimits } from './block-limits';

/** What a compiled kernel uses and allows. */
export interface KernelAttributes {
  /** Registers for each thread. */
  readonly registers: number;
  /** Bytes of local memory for each thread. */
  readonly localBytes: number;
  /** Bytes of shared memory that it declares itself. */
  readonly staticSharedBytes: number;
  /** Bytes of constant memory. */
  readonly constantBytes: number;
  /** The largest block that it can run with. */
  readonly maxThreadsPerBlock: number;
  /** The dynamic shared memory that it is opted in to so far. Launches raise it as needed. */
  readonly maxDynamicSharedBytes: number;
}

/** @internal Checks blocks against one kernel, and opts it in to the shared memory that they need. */
export class KernelLimits {
  #threads = 0;
  #sharedBytes = 0;

  constructor(
    private readonly context: Context,
    private readonly name: string,
    private readonly handle: number,
  ) {
    this.read();
  }

  read(): KernelAttributes {
    const get = (id: number) => this.context.state.getInt('cuFuncGetAttribute', id, this.handle);
    const attributes = {
      registers: get(Attribute.CU_FUNC_ATTRIBUTE_NUM_REGS),
      localBytes: get(Attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
      staticSharedBytes: get(Attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
      constantBytes: get(Attribute.CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES),
      maxThreadsPerBlock: get(Attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      maxDynamicSharedBytes: get(Attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
    };
    this.#threads = attributes.maxThreadsPerBlock;
    this.#sharedBytes = attributes.maxDynamicSharedBytes;
    return attributes;
  }

  /** Hot path. */
  admit(threads: number, shared: number): void {
    const known =
      typeof shared === 'number' && shared >>> 0 === shared && shared <= this.#sharedBytes;
    if (!known || threads > this.#threads) this.#widen(threads, toSize(shared, 'sharedBytes'));
  }

  #widen(threads: number, shared: number): void {
    const { name, context } = this;
    // Read afresh: another binding of this kernel may have opted in to more, which must stand.
    const { registers, staticSharedBytes, maxThreadsPerBlock, maxDynamicSharedBytes } = this.read();
    const needs = { threads, sharedBytes: staticSharedBytes + shared };
    checkBlockLimits(name, needs, context.device.limits);
    if (threads > maxThreadsPerBlock) {
      const message =
        `Kernel ${name} uses ${registers} registers a thread and allows ${maxThreadsPerBlock} ` +
        `threads in a block, not ${threads}`;
      throw new LimitError(message, threads, maxThreadsPerBlock);
    }
    if (shared <= maxDynamicSharedBytes) return;
    const id = Attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    context.state.call('cuFuncSetAttribute', this.handle, id, shared);
    this.#sharedBytes = shared;
  }
}
