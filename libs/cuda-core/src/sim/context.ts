import { CUlimit } from '../driver/generated/enums';
import type { Device } from './device';
import { newHandle } from './handles';
import { Stream } from './queue/stream';
import { refuse } from './refusal';

const DEFAULT_LIMITS = new Map<number, number>([
  [CUlimit.CU_LIMIT_STACK_SIZE, 1024],
  [CUlimit.CU_LIMIT_PRINTF_FIFO_SIZE, 2 ** 20],
  [CUlimit.CU_LIMIT_MALLOC_HEAP_SIZE, 8 * 2 ** 20],
  [CUlimit.CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT, 2048],
  [CUlimit.CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 64],
  [CUlimit.CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 0],
]);

/** A simulated `CUcontext`. */
export class Context {
  readonly handle = newHandle();
  /** The context that holds this one's memory and modules: a green context uses the primary's. */
  readonly home: Context;
  /** The homes whose memory this one has been given access to. */
  readonly peers = new Set<Context>();
  /** Limits that have been set, by `CUlimit`. */
  readonly limits = new Map<number, number>();
  /** Those that can no longer be set, since a kernel has used what they size. */
  readonly fixedLimits = new Set<number>();
  /** Bytes that kernels have taken with `malloc`. */
  heapBytes = 0;
  readonly nullStream: Stream = new Stream(this, { blocking: true, priority: 0 });

  constructor(
    readonly device: Device,
    readonly kind: 'primary' | 'own' | 'green',
    readonly smIds: readonly number[] = device.smIds,
  ) {
    this.home = kind === 'green' ? device.primary : this;
  }

  limit(limit: number): number {
    const value = this.home.limits.get(limit) ?? DEFAULT_LIMITS.get(limit);
    if (value !== undefined) return value;
    const known = limit >= 0 && limit < CUlimit.CU_LIMIT_MAX;
    return refuse(known ? 'UNSUPPORTED_LIMIT' : 'INVALID_VALUE', `There is no limit ${limit}`);
  }
}
