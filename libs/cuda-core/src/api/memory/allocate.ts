import { isMainThread } from 'node:worker_threads';
import type { Context } from '../context';
import type { ContextState } from '../../engine/context/context-state';
import { CUconstants, CUmemAttach_flags } from '../../driver/generated/enums';
import { isOutOfMemory, LimitError, UnsupportedError } from '../../base/errors';
import { addressOf } from '../../native/host-memory';
import { forgetRegistered, unregisterWhenWorkerEnds } from '../../native/registered-arrays';
import { invalid, type Size, toSize } from '../../base/checks';
import { roundUp } from '../../base/round-up';
import type { Cleanup } from '../../engine/lifetime';
import type { Stream } from '../stream/stream';
import { ownTimeline } from '../stream/timeline-choice';
import { assertScalarType, type ScalarType } from '../types/scalar';
import { Allocation, type MemoryKind } from '../../engine/memory/allocation';
import { HostViews } from '../../engine/memory/host-views';
import { Reservation } from '../../engine/memory/reservation';
import { giveBackIdleMemory } from '../../engine/memory/allocator';
import { CapturedAllocation } from '../../engine/memory/captured-allocation';
import { PooledAllocation } from '../../engine/memory/pooled-allocation';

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
  /**
   * Called every few milliseconds while a `Sync` call blocks this thread, until the array is released. It
   * lets a library keep a time limit on its work when timers cannot run. It must not throw or queue work.
   */
  watchdog?: () => void;
}

/** @internal The size of an array that the context may make now. */
export function prepare(context: ContextState, type: ScalarType, length: Size): number {
  assertScalarType(type);
  const most = Math.floor(Number.MAX_SAFE_INTEGER / type.bytes);
  const bytes = toSize(length, 'The length', most) * type.bytes;
  context.assertUsable();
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
  try {
    const { capture } = context.runtime;
    if (timeline && capture?.includes(timeline))
      return new CapturedAllocation(context, bytes, capture, timeline);
    return new PooledAllocation(context, bytes, timeline);
  } catch (error) {
    throw explained(context, error);
  }
}

/** @internal The address of new device memory, which the caller must free. */
export function allocatePlain(context: ContextState, bytes: number): number {
  return withRoom(context, () =>
    context.getFor(`${bytes} bytes in ${context.name}`, 'cuMemAlloc', bytes),
  );
}

/** @internal Makes a call that takes device memory, giving back idle memory before it fails. */
export function withRoom<T>(context: ContextState, allocate: () => T): T {
  const { runtime } = context;
  runtime.reaper.poll();
  try {
    return runtime.outsideCapture(allocate);
  } catch (error) {
    if (isOutOfMemory(error) && giveBackIdleMemory(context)) return withRoom(context, allocate);
    throw explained(context, error);
  }
}

function explained({ lifetime, allocator }: ContextState, error: unknown): unknown {
  if (!isOutOfMemory(error)) return error;
  let bytes = allocator.spareBytes;
  for (const child of lifetime.children ?? []) {
    if (child.disposed && child instanceof PooledAllocation) bytes += child.bytes;
  }
  if (bytes > 0)
    error.message += `\n${bytes} disposed bytes are still used by queued work or a graph`;
  return error;
}

/**
 * Memory that the host can address, whose free would block until every device is idle. Until then
 * it is used again, and sizes are rounded up to eight in each doubling so that it can be.
 */
function allocateOnHost(
  context: ContextState,
  kind: 'pinned' | 'managed',
  flags: number,
  bytes: number,
): Allocation {
  const { runtime, driver } = context;
  runtime.reaper.poll();
  const keyOf = (size: number) => `${size} ${kind} bytes with flags ${flags} in ${context.name}`;
  const rounded = roundUp(bytes, 2 ** Math.max(8, Math.floor(Math.log2(bytes)) - 3));
  const exact = runtime.reaper.reuse(runtime, keyOf(bytes));
  const reused = (exact ?? runtime.reaper.reuse(runtime, keyOf(rounded))) as Allocation | undefined;
  const capacity = !exact && (reused || runtime.reaper.isBehind) ? rounded : bytes;
  const [make, free] = HOST_CALLS[kind];
  const address =
    reused?.views?.address ??
    runtime.outsideCapture(() => context.getFor(`${bytes} bytes`, make, capacity, flags));
  driver.noteMemory?.('reused', address, bytes, 0);
  const cleanup = {
    release: () => context.undo(free, address),
    reuseKey: keyOf(capacity),
    reusableBytes: capacity,
  };
  return mapHost(context, kind, address, bytes, cleanup);
}

const HOST_CALLS = {
  pinned: ['cuMemHostAlloc', 'cuMemFreeHost'],
  managed: ['cuMemAllocManaged', 'cuMemFree'],
} as const;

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
  return allocateOnHost(context, 'pinned', flags, bytes);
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
  if (!isMainThread && context.driver.backend === 'cuda') unregisterWhenWorkerEnds(address);
  const release = () => {
    known.delete(address);
    forgetRegistered(address);
    context.undo('cuMemHostUnregister', address);
  };
  const allocation = mapHost(context, 'pinned', address, bytes, { release }, array);
  registrations.set(buffer, known.set(address, allocation));
  return allocation;
}

/** @internal */
export function mapHost(
  context: ContextState,
  kind: 'pinned' | 'managed',
  address: number,
  bytes: number,
  cleanup: Cleanup,
  registered?: ArrayBufferView,
): Allocation {
  try {
    const pointer =
      kind === 'managed' ? address : context.get('cuMemHostGetDevicePointer', address, 0);
    cleanup.blocksOn = context.runtime;
    const allocation = new Allocation(context, { kind, pointer, bytes }, cleanup);
    return new HostViews(allocation, address, registered).allocation;
  } catch (error) {
    cleanup.release?.();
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
  return allocateOnHost(context, 'managed', CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL, bytes);
}

/** @internal */
export function wrapAddress(
  context: ContextState,
  type: ScalarType,
  address: Size,
  length: Size,
  { release, watchdog }: WrapOptions,
): Allocation {
  for (const [name, callback] of Object.entries({ release, watchdog })) {
    if (callback !== undefined && typeof callback !== 'function')
      throw invalid(name, 'a function', callback);
  }
  const bytes = prepare(context, type, length);
  const pointer = toSize(address, 'The address', Number.MAX_SAFE_INTEGER - bytes);
  if (pointer % type.bytes !== 0 || (pointer === 0 && bytes > 0)) {
    throw invalid('The address', `a multiple of ${type.bytes} other than zero`, address);
  }
  const cleanup = release && { release: () => runRelease(context, release) };
  const allocation = new Allocation(context, { kind: 'device', pointer, bytes }, cleanup);
  if (watchdog) {
    context.runtime.watchdogs.add(watchdog);
    allocation.whenReleased(() => context.runtime.watchdogs.delete(watchdog));
  }
  return allocation;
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
  const bytes = prepare(context, type, length);
  return context.runtime.outsideCapture(() => new Reservation(context, bytes));
}
