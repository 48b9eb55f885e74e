import type { Context } from '../context';
import type { ContextState } from '../../engine/context/context-state';
import { CUconstants, CUmemAttach_flags } from '../../driver/generated/enums';
import { DriverError, LimitError, UnsupportedError } from '../../base/errors';
import { addressOf } from '../../native/host-memory';
import { invalid, type Size, toSize } from '../../base/checks';
import { Fence } from '../../engine/queue/fence';
import type { Stream } from '../stream/stream';
import type { Timeline } from '../../engine/queue/timeline';
import { ownTimeline } from '../stream/timeline-choice';
import { assertScalarType, type ScalarType } from '../types/scalar';
import { Allocation, type MemoryKind } from '../../engine/memory/allocation';
import { HostViews } from '../../engine/memory/host-views';
import { Reservation } from '../../engine/memory/reservation';
import { MemoryPool } from '../../engine/memory/memory-pool';

/** Options of {@link Context.allocPinned}: the driver's flags. */
export interface PinnedOptions {
  /** Pinned for every context. Defaults to true. */
  portable?: boolean;
  /** Mapped for kernels to use. Defaults to true. */
  mapped?: boolean;
  /** Bypasses the CPU's cache: quick for a GPU to read, very slow for the host to. */
  writeCombined?: boolean;
}

/** Options of {@link Context.allocManaged}. */
export interface ManagedOptions {
  /** Allow more than the device has free. Pages then move on demand, which can stall the GPU. */
  oversubscribe?: boolean;
}

/** Options of {@link Context.wrap}. */
export interface WrapOptions {
  /**
   * Called once, with the context current, after the array is disposed and no queued work or graph
   * uses it. If it throws, the error becomes a process warning.
   */
  release?: () => void;
}

function prepare(context: ContextState, type: ScalarType, length: Size): number {
  assertScalarType(type);
  const most = Math.floor(Number.MAX_SAFE_INTEGER / type.bytes);
  const bytes = toSize(length, 'The length', most) * type.bytes;
  context.assertCanCreate('allocate memory');
  // A loop that never yields would otherwise pile up what it has disposed.
  context.runtime.reaper.poll();
  return bytes;
}

/** The driver refuses to allocate no bytes. */
function empty(context: ContextState, kind: MemoryKind): Allocation {
  const allocation = new Allocation(context, { kind, pointer: 0, bytes: 0 });
  if (kind !== 'device') new HostViews(allocation, 0);
  return allocation;
}

/** @internal */
export function allocateDevice(
  context: ContextState,
  type: ScalarType,
  length: Size,
  stream: Stream | undefined,
): Allocation {
  const timeline = stream === undefined ? undefined : ownTimeline(context, stream, 'allocation');
  const bytes = prepare(context, type, length);
  if (bytes === 0) return empty(context, 'device');
  if (timeline) return allocateInOrder(context, bytes, timeline);
  const { device, runtime, name } = context;
  const reuseKey = `${bytes} bytes in ${name}`;
  const reused = runtime.reaper.reuse(device, reuseKey) as Allocation | undefined;
  const pointer = reused?.pointer ?? allocatePlain(context, bytes);
  const release = () => context.undo('cuMemFree', pointer);
  const cleanup = { release, blocksOn: device, reuseKey };
  return new Allocation(context, { kind: 'device', pointer, bytes }, cleanup);
}

/** @internal The address of new device memory, which the caller must free. */
export function allocatePlain(context: ContextState, bytes: number): number {
  return withRoom(context, () =>
    context.getFor(`${bytes} bytes in ${context.name}`, 'cuMemAlloc', bytes),
  );
}

/** @internal */
export function withRoom(context: ContextState, allocate: () => number, mayTrim = true): number {
  try {
    return allocate();
  } catch (error) {
    if (!(error instanceof DriverError) || error.code !== 'OUT_OF_MEMORY') throw error;
    const { pools } = context.space;
    if (mayTrim && pools.size > 0) {
      pools.forEach((pool) => pool.trim());
      return withRoom(context, allocate, false);
    }
    const waiting = unfreedBytes(context);
    if (waiting > 0)
      error.message += `\n${waiting} disposed bytes will be freed once the device is idle and no graph uses them`;
    throw error;
  }
}

function unfreedBytes({ lifetime }: ContextState): number {
  let bytes = 0;
  for (const child of lifetime.children ?? []) {
    if (child.disposed && child instanceof Allocation && child.kind === 'device')
      bytes += child.bytes;
  }
  return bytes;
}

function allocateInOrder(context: ContextState, bytes: number, timeline: Timeline): Allocation {
  const pool = (context.pool ??= new MemoryPool(context));
  const subject = `${bytes} bytes in ${context.name}`;
  // The address is needed now, so the call goes ahead of work that is still on the host. That is
  // harmless, and this gives it a number behind them.
  timeline.submit(() => undefined);
  const pointer = context.getFor(
    subject,
    'cuMemAllocFromPoolAsync',
    bytes,
    pool.handle,
    timeline.handle,
  );
  const freeOn = (last: Timeline): true => {
    try {
      last.submit(() => context.call('cuMemFreeAsync', pointer, last.handle));
    } catch {
      // Disposal never throws. After a sticky fault nothing runs, so a plain free cannot block.
      if (context.device.fault) context.undo('cuMemFree', pointer);
    }
    return true;
  };
  const allocation = new Allocation(
    context,
    { kind: 'device', pointer, bytes },
    {
      releaseAfter: (last) => last.context === context && last.open && freeOn(last),
      release: () => freeOn(timeline.open ? timeline : context.timeline),
    },
  );
  allocation.noteUse(timeline, timeline.issued);
  allocation.ready = new Fence(timeline);
  return allocation;
}

/** @internal */
export function allocatePinned(
  context: ContextState,
  type: ScalarType,
  length: Size,
  { portable = true, mapped = true, writeCombined = false }: PinnedOptions = {},
): Allocation {
  const bytes = prepare(context, type, length);
  if (bytes === 0) return empty(context, 'pinned');
  const flags =
    (portable ? CUconstants.CU_MEMHOSTALLOC_PORTABLE : 0) |
    (mapped ? CUconstants.CU_MEMHOSTALLOC_DEVICEMAP : 0) |
    (writeCombined ? CUconstants.CU_MEMHOSTALLOC_WRITECOMBINED : 0);
  const address = context.getFor(`${bytes} bytes`, 'cuMemHostAlloc', bytes, flags);
  return mapHost(context, address, bytes, () => context.undo('cuMemFreeHost', address));
}

/** The parts of each buffer that the driver has registered, by address. */
const registrations = new WeakMap<ArrayBufferLike, Map<number, Allocation>>();

/** @internal */
export function registerHost(context: ContextState, array: ArrayBufferView): Allocation {
  context.assertCanCreate('register memory');
  const { byteLength: bytes, buffer } = array;
  if ('resizable' in buffer && buffer.resizable) {
    throw invalid('Memory to register', 'in a buffer of fixed size', array);
  }
  if (HostViews.isView(array)) throw invalid('Memory to register', 'ordinary memory', array);
  if (bytes === 0) return empty(context, 'pinned');
  context.runtime.reaper.poll();
  const address = addressOf(array);
  const known = registrations.get(buffer) ?? new Map<number, Allocation>();
  const earlier = known.get(address);
  if (earlier?.disposed && earlier.context === context && earlier.bytes === bytes) {
    // The driver would refuse it, since a busy device has put off the unregistration.
    earlier.hold();
    const again = new Allocation(context, earlier, { release: () => earlier.letGo() });
    return new HostViews(again, address, array).allocation;
  }
  const flags = CUconstants.CU_MEMHOSTREGISTER_PORTABLE | CUconstants.CU_MEMHOSTREGISTER_DEVICEMAP;
  context.call('cuMemHostRegister', address, bytes, flags);
  const release = () => {
    known.delete(address);
    context.undo('cuMemHostUnregister', address);
  };
  const allocation = mapHost(context, address, bytes, release, array);
  registrations.set(buffer, known.set(address, allocation));
  return allocation;
}

function mapHost(
  context: ContextState,
  address: number,
  bytes: number,
  release: () => void,
  registered?: ArrayBufferView,
): Allocation {
  try {
    const pointer = context.get('cuMemHostGetDevicePointer', address, 0);
    const cleanup = { release, blocksOn: context.runtime };
    const allocation = new Allocation(context, { kind: 'pinned', pointer, bytes }, cleanup);
    return new HostViews(allocation, address, registered).allocation;
  } catch (error) {
    release();
    throw error;
  }
}

/** @internal */
export function allocateManaged(
  owner: Context,
  type: ScalarType,
  length: Size,
  { oversubscribe = false }: ManagedOptions = {},
): Allocation {
  const context = owner.state;
  const { device } = context;
  const bytes = prepare(context, type, length);
  if (!device.attribute('MANAGED_MEMORY')) {
    throw new UnsupportedError('managed memory', `Device ${device.ordinal} has no managed memory`);
  }
  if (bytes === 0) return empty(context, 'managed');
  const { free } = owner.memoryInfo();
  if (bytes > free && !oversubscribe) {
    const message =
      `${bytes} bytes of managed memory is more than the ${free} that device ${device.ordinal} ` +
      'has free. Pass oversubscribe to allow it';
    throw new LimitError(message, bytes, free);
  }
  const global = CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL;
  const pointer = context.getFor(`${bytes} bytes`, 'cuMemAllocManaged', bytes, global);
  const cleanup = {
    release: () => context.undo('cuMemFree', pointer),
    blocksOn: context.runtime,
  };
  const allocation = new Allocation(context, { kind: 'managed', pointer, bytes }, cleanup);
  return new HostViews(allocation, pointer).allocation;
}

/** @internal */
export function wrapAddress(
  context: ContextState,
  type: ScalarType,
  address: Size,
  length: Size,
  { release }: WrapOptions,
): Allocation {
  if (release !== undefined && typeof release !== 'function') {
    throw invalid('release', 'a function', release);
  }
  const bytes = prepare(context, type, length);
  const pointer = toSize(address, 'The address', Number.MAX_SAFE_INTEGER - bytes);
  if (pointer % type.bytes !== 0 || (pointer === 0 && bytes > 0)) {
    throw invalid('The address', `a multiple of ${type.bytes} other than zero`, address);
  }
  const cleanup = release && { release: () => runRelease(context, release) };
  return new Allocation(context, { kind: 'device', pointer, bytes }, cleanup);
}

function runRelease(context: ContextState, release: () => void): void {
  try {
    context.whileCurrent(release);
  } catch (error) {
    // Disposal never throws.
    process.emitWarning(error as Error);
  }
}

/** @internal */
export function reserve(context: ContextState, type: ScalarType, length: Size): Allocation {
  return new Reservation(context, prepare(context, type, length));
}
