import * as timers from 'node:timers';
import { isMainThread } from 'node:worker_threads';
import { sleepSync } from '../base/sleep-sync';
import type { DeviceState } from './context/device-state';
import { CUresult } from '../driver/generated/enums';
import { leftovers } from '../native/leftovers';
import { sweepEnded, sweepList } from '../native/sweep';
import type { Lifetime } from './lifetime';
import { now } from './poller';

/** How long an ending worker waits for running kernels. One that waits for the worker never ends. */
const PATIENCE_MS = 2000;
const READ_PATIENCE_MS = 200;
const RETRY_MS = 100;

const { setTimeout } = timers;
let retry: NodeJS.Timeout | undefined;

/** The thread's contexts and libraries that have not been released. */
const roots = new Set<Lifetime>();
let listening = false;
let awaitsQuiet = false;

/** The end of a process frees everything, but the end of a worker does not. */
export function freeWhenWorkerEnds(root: Lifetime): void {
  roots.add(root);
  if (listening || isMainThread) return;
  listening = true;
  process.on('exit', freeAll);
  // The program's own listeners may still use the GPU, so this one stays last.
  process.on('newListener', (event, listener) => {
    if (event !== 'exit' || listener === freeAll) return;
    queueMicrotask(() => process.off('exit', freeAll).on('exit', freeAll));
  });
}

export function forgetRoot(root: Lifetime): void {
  roots.delete(root);
}

/** Asks the driver, since asking a timeline would send it the work that is still on the host. */
function isRunning({ busy, driver }: DeviceState): boolean {
  const { CUDA_ERROR_NOT_READY } = CUresult;
  return [...busy].some(({ handle }) => driver.cuStreamQuery(handle) === CUDA_ERROR_NOT_READY);
}

function freeAll(): void {
  const runtimes = new Set([...roots].map(({ runtime }) => runtime));
  const devices = [...runtimes].flatMap((runtime) => [...runtime.devices.values()]);
  const deadline = now() + PATIENCE_MS;
  while (devices.some(isRunning) && now() < deadline) sleepSync(1);
  for (const device of devices) {
    if (isRunning(device)) continue;
    // The event loop will not turn again, so work that is still on the host is dropped, as by a fault.
    device.fault ??= device.failure(CUresult.CUDA_ERROR_DEINITIALIZED, 'The worker');
    for (const timeline of device.busy) timeline.poll();
  }
  for (const root of roots) root.dispose();
  // What transfers still hold is freed too, once their reads have ended.
  const { list } = leftovers;
  if (!list || devices.some(isRunning)) return;
  const patience = now() + READ_PATIENCE_MS;
  while (!sweepList(list, () => true) && now() < patience) sleepSync(1);
}

/** Frees that would wait for this thread's kernels are put off until a quiet moment. */
function mayBlock(): boolean {
  const busy = [...roots].find(
    ({ runtime }) => runtime.driver.backend === 'cuda' && !runtime.isQuiet(),
  );
  if (!busy || awaitsQuiet) return !busy;
  awaitsQuiet = true;
  busy.runtime.whenQuiet(() => {
    awaitsQuiet = false;
    sweepEnded(() => true);
  });
  return false;
}

/** Frees what ended workers left. */
export function sweepAfterWorkers(): void {
  if (sweepEnded(mayBlock) || retry) return;
  retry = setTimeout(() => {
    retry = undefined;
    sweepAfterWorkers();
  }, RETRY_MS).unref();
}

process.on('worker', (worker) =>
  worker.once('exit', () => {
    sweepAfterWorkers();
    // Linux may list a thread for a moment after it has been joined.
    setTimeout(sweepAfterWorkers, RETRY_MS).unref();
  }),
);
