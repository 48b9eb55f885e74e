import { LIMITS } from '../limits';
import { max } from '../numeric/globals';
import type { Site } from './site';
import { STACK_START, type Thread } from './thread';
import { GARBAGE, Window } from './window';

/** Makes a function's frame in local memory, and returns its address. */
export function enterFrame(thread: Thread, site: Site, size: number, align: number): number {
  thread.callDepth++;
  return reserveStack(thread, site, size, align);
}

/** `alloca`. The space is given back when the function returns. */
export function reserveStack(thread: Thread, site: Site, size: number, align: number): number {
  const frame = (thread.stackTop + align - 1) & -align;
  const top = frame + size;
  if (thread.callDepth > LIMITS.callDepth || top - STACK_START > LIMITS.localBytes) {
    const problem = `Stack overflow: ${top - STACK_START} bytes in ${thread.callDepth} calls, where the limits are ${LIMITS.localBytes} and ${LIMITS.callDepth}`;
    throw thread.fault(site, 'stack-overflow', problem);
  }
  thread.site = site;
  thread.stackTop = top;
  if (top > thread.local.end) grow(thread, top);
  return frame;
}

function grow(thread: Thread, needed: number): void {
  const { grid, local } = thread;
  if (grid.hasDefect('local-memory-shared-between-threads')) {
    thread.local = grid.leakedLocal ??= Window.allocate(STACK_START + LIMITS.localBytes);
    return;
  }
  thread.local = Window.allocate((max(needed, local.end * 2) + 15) & -16);
  thread.local.u8.fill(GARBAGE).set(local.u8);
}

/** The address of a device function: small and never null, as on hardware. */
export function functionAddress(index: number): number {
  return (index + 1) * 16;
}

type DeviceFunction = (thread: Thread, ...slots: number[]) => Iterator<void>;

/** The target of an indirect call that passes and returns `slots` values in all. */
export function findFunction(
  thread: Thread,
  site: Site,
  functions: ReadonlyMap<number, DeviceFunction>,
  slots: number,
  low: number,
  high = 0,
): DeviceFunction {
  const found = high === 0 ? functions.get(low) : undefined;
  if (found?.length === slots + 1) return found;
  const address = ((BigInt(high >>> 0) << 32n) | BigInt(low >>> 0)).toString(16);
  const problem = `Call through 0x${address}, which is not a function of that signature`;
  throw thread.fault(site, 'illegal-instruction', problem);
}
