import type { AllocationInfo, DeviceHeap, GlobalMemory, MemoryRegion } from '@warpline/ptx';
import { CUlimit } from '../../driver/generated/enums';
import { MAX_VIEW_BYTES, viewAt } from '../../native/host-memory';
import { libc } from '../../native/libc';
import type { Context } from '../context';
import { hex, notSimulated, refuse } from '../refusal';
import type { AddressSpace } from './address-space';
import { type Allocation, canReach, deviceOf } from './allocation';
import type { Mapping } from './mappings';

const WINDOW_BYTES = 2 ** 28;
/** Node.js aborts on a view of address 0, and registered memory can lie in the first window. */
const LOWEST_ADDRESS = 4096;

// Allocations share aligned windows on the process's memory, because a view of their own would
// leave a finalizer that only the event loop clears. Parts of a window are not mapped, so windows
// are kept here, where printing a driver cannot reach them.
const windows = new Map<number, ArrayBuffer>();
const regions = new WeakMap<Allocation, Map<number, MemoryRegion>>();
const mapped = new WeakMap<Mapping, Map<number, MemoryRegion>>();

function cached<Key, Value>(
  cache: { get(key: Key): Value | undefined; set(key: Key, value: Value): unknown },
  key: Key,
  make: () => Value,
): Value {
  const value = cache.get(key) ?? make();
  cache.set(key, value);
  return value;
}

function regionOf(allocation: Allocation, offset: number): MemoryRegion {
  const { address, native, usable: bytes, shadow, readOnly } = allocation;
  const window = native + offset - ((native + offset) % WINDOW_BYTES);
  const own = cached(regions, allocation, () => new Map<number, MemoryRegion>());
  const start = Math.max(window - native, 0);
  const length = Math.min(window + WINDOW_BYTES - native, bytes) - start;
  if (own.get(window)?.length !== length) own.delete(window);
  return cached(own, window, () => {
    const viewed = Math.max(window, LOWEST_ADDRESS);
    return {
      base: address + start,
      length,
      buffer: cached(windows, window, () => viewAt(viewed, window + WINDOW_BYTES - viewed)),
      byteOffset: native + start - viewed,
      readOnly,
      initialised: shadow ? new Uint8Array(viewAt(shadow + start, length)) : undefined,
    };
  });
}

function exactView(allocation: Allocation, address: number, bytes: number): DataView {
  if (bytes > MAX_VIEW_BYTES) notSimulated(`a view of more than ${MAX_VIEW_BYTES} bytes`);
  return new DataView(viewAt(allocation.native + address - allocation.address, bytes));
}

/** Memory as the kernels of one context see it. */
export class KernelMemory implements GlobalMemory, DeviceHeap {
  constructor(
    private readonly space: AddressSpace,
    private readonly context: Context,
  ) {}

  find(address: number): MemoryRegion | undefined {
    const allocation = this.reachable(address);
    const region = allocation && regionOf(allocation, address - allocation.address);
    const mapping = allocation?.mappings?.at(address);
    if (!region || !mapping) return region;
    const own = cached(mapped, mapping, () => new Map<number, MemoryRegion>());
    const readOnly = mapping.access.get(this.context.device) === 'read';
    return cached(own, region.base + Number(readOnly), () => {
      const base = Math.max(region.base, mapping.address);
      const length = Math.min(region.base + region.length, mapping.address + mapping.bytes) - base;
      const byteOffset = (region.byteOffset ?? 0) + base - region.base;
      return { base, length, buffer: region.buffer, byteOffset, readOnly };
    });
  }

  nearest(address: number): AllocationInfo | undefined {
    const allocation = this.space.nearest(address);
    if (!allocation) return undefined;
    const { address: base, bytes, usable, state } = allocation;
    return {
      base,
      length: usable || bytes,
      freed: state === 'freed' || usable === 0,
      label: this.describe(allocation),
    };
  }

  /** A range for the simulator's own arithmetic. Its buffer may be a window: never hand it out. */
  range(user: string, address: number, bytes: number, written: boolean): DataView {
    const allocation = this.claim(user, address, bytes, written);
    const region = regionOf(allocation, address - allocation.address);
    const start = address - region.base;
    if (start + bytes > region.length) return exactView(allocation, address, bytes);
    return new DataView(region.buffer, (region.byteOffset ?? 0) + start, bytes);
  }

  /** A range for a scripted kernel, whose buffer holds nothing else. */
  ownView(user: string, address: number, bytes: number): DataView {
    return exactView(this.claim(user, address, bytes, true), address, bytes);
  }

  allocate(bytes: number): number {
    const { home } = this.context;
    home.fixedLimits.add(CUlimit.CU_LIMIT_MALLOC_HEAP_SIZE);
    if (bytes <= 0 || home.heapBytes + bytes > home.limit(CUlimit.CU_LIMIT_MALLOC_HEAP_SIZE)) {
      return 0;
    }
    home.heapBytes += bytes;
    const traits = { kind: 'device', role: 'heap', home, label: 'heap allocation' } as const;
    return this.space.allocate(bytes, traits).address;
  }

  free(address: number): boolean {
    const allocation = this.reachable(address);
    if (allocation?.role !== 'heap' || allocation.address !== address) return false;
    this.context.home.heapBytes -= allocation.bytes;
    this.space.free(allocation);
    return true;
  }

  /** The allocation that holds a range. If the context cannot use all of it, that is a fault. */
  private claim(user: string, address: number, bytes: number, written: boolean): Allocation {
    const allocation = this.reachable(address);
    const offset = address - (allocation?.address ?? 0);
    const gap = allocation?.mappings?.allow(address, bytes, false, this.context.device) === false;
    if (!allocation || gap || !(bytes >= 0 && offset + bytes <= allocation.usable)) {
      const near = this.nearest(address);
      const kind = near?.freed ? 'use-after-free' : 'out-of-bounds';
      const where = near ? `; nearest is the ${near.label} at ${hex(near.base)}` : '';
      const message = `${user} cannot use ${bytes} bytes at ${hex(address)} (${kind})${where}`;
      const details = { kind, kernel: user, address: BigInt(address), allocation: near };
      refuse('ILLEGAL_ADDRESS', message, details);
    }
    if (written && allocation.shadow) libc().memset(allocation.shadow + offset, 1, bytes);
    return allocation;
  }

  private reachable(address: number): Allocation | undefined {
    const allocation = this.space.find(address);
    if (allocation?.state !== 'live' || address >= allocation.address + allocation.usable)
      return undefined;
    if (allocation.mappings?.allow(address, 1, false, this.context.device) === false)
      return undefined;
    return canReach(this.context, allocation) ? allocation : undefined;
  }

  private describe(allocation: Allocation): string {
    const { label, state, mapping } = allocation;
    if (state === 'promised') return `${label} (its stream has not yet made it)`;
    if (allocation.mappings) return `${label} (with nothing mapped there for this device)`;
    if (state === 'freed' || canReach(this.context, allocation)) return label;
    if (mapping) return `${label} (devices see it at ${hex(mapping.address)})`;
    const owner = deviceOf(allocation);
    return `${label} (${owner ? `on device ${owner.ordinal}, ` : ''}out of this context's reach)`;
  }
}
