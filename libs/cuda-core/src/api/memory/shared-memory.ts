import { types } from 'node:util';
import { isMainThread } from 'node:worker_threads';
import { invalid } from '../../base/checks';
import { ArgumentError, LimitError, StateError, UnsupportedError } from '../../base/errors';
import type { Backend } from '../../driver/seam';
import { Allocation } from '../../engine/memory/allocation';
import type { Pollable } from '../../engine/poller';
import { sweepAfterWorkers } from '../../engine/worker-exit';
import { leftoverLists, leftovers } from '../../native/leftovers';
import { isThreadAlive, isThreadRunning, ownThread } from '../../native/threads';
import type { Context } from '../context';
import { Resource } from '../resource';
import { assertScalarType, type ScalarName, type ScalarType } from '../types/scalar';
import type { DeviceSlice } from './device-slice';

/** Options of {@link DeviceSlice.share}. */
export interface ShareOptions {
  /** Refuse the borrowers' copies and fills into it. A typed kernel takes it only as a pointer to `const`. */
  readOnly?: boolean;
}

/** Names shared memory. It survives `postMessage` and `workerData`, but not another process. */
export interface SharedHandle {
  /** The type of its elements. */
  readonly type: ScalarName;
  /** Its size. */
  readonly bytes: number;
  /** The UUID of its device. */
  readonly device: string;
  /** Whether that device is real or simulated. */
  readonly backend: Backend;
  /** Whether borrowers may only read it. */
  readonly readOnly: boolean;
  /** Its address, and who holds it. Leave it alone. */
  readonly state: SharedArrayBuffer;
}

const MAX_HOLDERS = 1024;

/** The address, then the lender's thread for as long as it lends, then each holder's thread, negated once it has disposed. */
const fieldsOf = (state: SharedArrayBuffer) => ({
  address: new Float64Array(state, 0, 1),
  lender: new Int32Array(state, 8, 1),
  holders: new Int32Array(state, 12),
});

/**
 * A loan of device memory to other threads. Disposing it, its array or a mapping under it stops further threads from
 * opening it. The memory stays allocated until those that did have disposed theirs, or ended.
 */
export class SharedMemory extends Resource {
  /** What to post to a worker. */
  readonly handle: SharedHandle;
  /** @internal Keeps the array from being collected. */
  readonly memory: DeviceSlice;

  /** @internal */
  constructor(memory: DeviceSlice, readOnly: boolean) {
    const { allocation, offset, bytes, kind, context } = memory;
    if (process.platform !== 'linux') throw new UnsupportedError('sharing', 'Sharing needs Linux');
    if (kind !== 'device') throw invalid('Memory to share', 'device memory', memory);
    const state = new SharedArrayBuffer(12 + 4 * MAX_HOLDERS);
    const { address, lender } = fieldsOf(state);
    address[0] = Number(memory.address);
    allocation.root.assertAccessible(offset, bytes, !readOnly);
    lender[0] = ownThread();
    const part = new Allocation(context.state, { kind, pointer: offset, bytes }, {}, allocation);
    holdWhileBorrowed(part, state);
    super(part);
    const { uuid: device, backend } = context.device;
    this.handle = { type: memory.type.name, bytes, device, backend, readOnly, state };
    this.memory = memory;
  }

  /** The same as {@link SharedMemory.dispose}. It does not wait for the borrowers. */
  override [Symbol.asyncDispose](): Promise<void> {
    this.dispose();
    return Promise.resolve();
  }
}

/** A worker's kernels outlive it, and its loans are struck from its leftovers only once they have ended. */
function mayStillUse(holder: number, slot: number, holders: Int32Array): boolean {
  const thread = Math.abs(holder);
  if (thread === 0 || isThreadAlive(thread)) return thread !== 0;
  sweepAfterWorkers();
  const lists = leftoverLists().filter(({ owner }) => owner === thread);
  if (lists.some((list) => list.all('loan').length > 0)) return true;
  Atomics.compareExchange(holders, slot, holder, 0);
  return false;
}

/** A borrower does not keep the process alive, but one that has just ended may have freed what it awaits. */
const lastLooks = new Set<() => void>();
process.on('beforeExit', () => lastLooks.forEach((look) => look()));

function holdWhileBorrowed(part: Allocation, state: SharedArrayBuffer): void {
  const { lender, holders } = fieldsOf(state);
  const isBorrowed = () => holders.some((holder) => holder > 0 && isThreadRunning(holder));
  let held = true;
  const watcher: Pollable = {
    get interest() {
      if (!held) return 'none';
      return isMainThread && isBorrowed() ? 'background' : part.runtime.reaper.urgency;
    },
    poll() {
      if (!held || part.runtime.capture || holders.some(mayStillUse)) return;
      held = false;
      lastLooks.delete(look);
      part.letGo();
    },
  };
  const look = () => {
    watcher.poll();
    part.runtime.poller.watch(watcher);
  };
  part.hold();
  const loans = (part.root.loans ??= new Set()).add(part);
  part.whenReleased(() => loans.delete(part));
  part.cleanup.isBorrowed = isBorrowed;
  part.cleanup.invalidate = () => {
    Atomics.store(lender, 0, 0);
    lastLooks.add(look);
    look();
  };
}

/** @internal */
export function openShared(owner: Context, type: ScalarType, handle: SharedHandle): Allocation {
  const { state: context, device } = owner;
  assertScalarType(type);
  context.assertCanCreate('open shared memory');
  if (!types.isSharedArrayBuffer(handle?.state)) {
    throw invalid('The handle', 'that of shared memory, from a thread of this process', handle);
  }
  if (handle.type !== type.name) throw invalid('The type', `${handle.type}, as shared`, type.name);
  if (handle.device !== device.uuid || handle.backend !== device.backend) {
    const message = `The memory is on ${handle.device}, but the context on ${device.uuid}`;
    throw new ArgumentError('UNREACHABLE_MEMORY', message, handle);
  }
  const { address, lender, holders } = fieldsOf(handle.state);
  const slot = holders.findIndex((thread, i) => {
    return (
      !mayStillUse(thread, i, holders) && Atomics.compareExchange(holders, i, 0, ownThread()) === 0
    );
  });
  if (slot < 0) {
    const message = `Shared memory can be open ${MAX_HOLDERS} times at once`;
    throw new LimitError(message, MAX_HOLDERS + 1, MAX_HOLDERS);
  }
  // The lender closes the loan and then looks for holders, so one of the two sees the other.
  const thread = Atomics.load(lender, 0);
  leftovers.add('loan', thread);
  if (!isThreadAlive(thread)) {
    leftovers.delete('loan', thread);
    Atomics.store(holders, slot, 0);
    throw new StateError('DISPOSED', 'The shared memory has been disposed');
  }
  const [pointer, { bytes }] = [address[0], handle];
  const note = (what: 'borrowed' | 'returned') =>
    context.driver.noteMemory?.(what, pointer, bytes, context.timeline.handle);
  note('borrowed');
  const release = () => {
    note('returned');
    leftovers.delete('loan', thread);
    Atomics.store(holders, slot, 0);
  };
  const allocation = new Allocation(context, { kind: 'device', pointer, bytes }, { release });
  allocation.cleanup.invalidate = () => {
    if (allocation.graphs === 0) Atomics.store(holders, slot, -ownThread());
  };
  allocation.readOnly = handle.readOnly;
  return allocation;
}
