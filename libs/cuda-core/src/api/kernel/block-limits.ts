import { LimitError } from '../../base/errors';
import { invalid, toSize } from '../../base/checks';
import { roundUp } from '../../base/round-up';

const WARP_THREADS = 32;
const MAX_REGISTERS_PER_THREAD = 255;
/** Registers are given out 8 a thread at a time, from four files that each serve every fourth warp. */
const REGISTER_STEP = 8;
const WARP_STEP = 4;

/**
 * The most registers that a thread may use if a block of `warps` is to launch, for `maxRegisters`.
 * Gives undefined when no kernel could use too many.
 */
export function registerCap(warps: number, registersPerBlock: number): number | undefined {
  if (!Number.isInteger(warps) || warps < 1) throw invalid('warps', 'a positive integer', warps);
  const threads = roundUp(warps, WARP_STEP) * WARP_THREADS;
  const cap =
    Math.floor(toSize(registersPerBlock, 'registersPerBlock') / threads / REGISTER_STEP) *
    REGISTER_STEP;
  return cap >= MAX_REGISTERS_PER_THREAD ? undefined : cap;
}

/** What one block needs. */
export interface BlockNeeds {
  /** Its threads. */
  threads: number;
  /** Its shared memory, static and dynamic. */
  sharedBytes: number;
}

/**
 * Refuses a block that a device cannot run, before there is a kernel to ask.
 *
 * @param kernel The kernel's name, for the message.
 * @param limits A device's {@link Device.limits}, or figures of your own.
 * @throws {@link LimitError} with the figure and the limit.
 */
export function checkBlockLimits(
  kernel: string,
  needs: BlockNeeds,
  limits: { readonly threadsPerBlock: number; readonly sharedBytesPerBlock: number },
): void {
  const check = (value: number, limit: number, what: string) => {
    if (toSize(value, `The ${what}`) <= toSize(limit, `The limit on ${what}`)) return;
    const message = `Kernel ${kernel} asks for ${value} ${what} in a block, but the limit is ${limit}`;
    throw new LimitError(message, value, limit);
  };
  check(needs?.threads, limits?.threadsPerBlock, 'threads');
  check(needs.sharedBytes, limits.sharedBytesPerBlock, 'bytes of shared memory');
}
