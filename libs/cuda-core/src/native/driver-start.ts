import { setTimeout } from 'node:timers/promises';
import { sleepSync } from '../base/sleep-sync';
import type { Driver } from '../driver/seam';
import { HostThread } from './host-thread';
import { leftovers } from './leftovers';
import { libc } from './libc';
import { Pages } from './pages';

/** As much as a thread has by default, which is what the driver can expect. */
const STACK_BYTES = 8 * 2 ** 20;

type Entry = (name: 'cuInit' | 'cuDevicePrimaryCtxRetain') => number;

const starting = new Map<number, Promise<unknown>>();

/**
 * Initialises the driver and makes a device's primary context on another thread, with no trip to
 * JavaScript in between. Failures are left for the same calls on this thread to find.
 *
 * @returns A function that lets go of the context.
 */
export function startInBackground(
  driver: Driver,
  entry: Entry,
  device: number,
): Promise<() => void> {
  const earlier = starting.get(device);
  if (earlier) return earlier.then(() => () => undefined);
  const started = start(driver, entry, device).finally(() => starting.delete(device));
  starting.set(device, started);
  return started;
}

async function start(driver: Driver, entry: Entry, device: number): Promise<() => void> {
  const pages = Pages.map(2 * STACK_BYTES + 8, 'stacks');
  const thread = pages && HostThread.start();
  if (!thread) return () => pages?.unmap();
  const stack = (i: number) => ({ address: pages.address + i * STACK_BYTES, bytes: STACK_BYTES });
  const result = pages.address + 2 * STACK_BYTES;
  leftovers.add('cuDevicePrimaryCtxRelease', device);
  thread.call(entry('cuInit'), [0], stack(0));
  thread.call(entry('cuDevicePrimaryCtxRetain'), [result, device], stack(1));
  // A terminated worker's thread is cancelled once it has no call left to start, which must not be in the driver.
  thread.advise(result, 0, 0);

  let pending = 3;
  const hasEnded = () => {
    while (pending > 0 && thread.collect()) pending--;
    return pending === 0;
  };
  // The driver's exit handlers must not run while it is starting.
  const finish = () => {
    while (!hasEnded()) sleepSync(1);
  };
  process.prependListener('exit', finish);
  while (!hasEnded()) await setTimeout(1);
  process.off('exit', finish);

  const context = new BigUint64Array(1);
  libc().memcpy(context, result, context.byteLength);
  pages.unmap();
  void (async () => {
    while (!thread.stop()) await setTimeout(1, undefined, { ref: false });
  })();
  return () => {
    leftovers.delete('cuDevicePrimaryCtxRelease', device);
    if (context[0] !== 0n) driver.cuDevicePrimaryCtxRelease(device);
  };
}
