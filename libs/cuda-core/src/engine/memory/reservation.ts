import { ArgumentError, StateError, UnsupportedError } from '../../base/errors';
import { firstWhere } from '../../base/first-where';
import { roundUp } from '../../base/round-up';
import {
  CUmemAllocationGranularity_flags,
  CUmemAllocationHandleType,
  CUmemAllocationType,
} from '../../driver/generated/enums';
import { CUmemAllocationProp } from '../../driver/generated/structs';
import type { ContextState } from '../context/context-state';
import type { DeviceState } from '../context/device-state';
import { Lifetime } from '../lifetime';
import type { Timeline } from '../queue/timeline';
import { Allocation } from './allocation';
import { accessFor, locatedOn } from './location';

export const DESCRIPTOR = CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/** The `CUmemAllocationProp` of a device's physical memory, exportable where the device allows. */
export function physicalProperties(device: DeviceState): Buffer {
  if (!device.attribute('VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED')) {
    throw new UnsupportedError('virtual memory', `Device ${device.ordinal} has no virtual memory`);
  }
  const { fields } = CUmemAllocationProp;
  const properties = locatedOn(device, CUmemAllocationProp);
  properties.writeInt32LE(CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED, fields.type.offset);
  if (device.attribute('HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED')) {
    properties.writeInt32LE(DESCRIPTOR, fields.requestedHandleTypes.offset);
  }
  return properties;
}

export function pageBytesOf(device: DeviceState): number {
  const least = CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM;
  return (device.pageBytes ??= device.get(
    'cuMemGetAllocationGranularity',
    physicalProperties(device),
    least,
  ));
}

interface Mapped {
  readonly offset: number;
  readonly bytes: number;
  readonly readOnly: boolean;
  /** False from its disposal until it is unmapped. */
  usable: boolean;
}

/** A range of addresses, and what is mapped there. */
export class Reservation extends Allocation {
  readonly #pageBytes: number;
  /** In the order of their offsets. */
  readonly #mapped: Mapped[] = [];
  /** Itself and those of its parts that may have work under way. */
  readonly #active = new Set<Allocation>();

  constructor(context: ContextState, bytes: number) {
    const pageBytes = pageBytesOf(context.device);
    const reserved = roundUp(Math.max(bytes, 1), pageBytes);
    const pointer = context.getFor(`${bytes} bytes`, 'cuMemAddressReserve', reserved, 0, 0, 0);
    super(context, { kind: 'device', pointer, bytes });
    this.#pageBytes = pageBytes;
    context.space.mapped.add(this);
    this.cleanup.release = () => {
      context.space.mapped.delete(this);
      for (const mapped of this.#mapped.toReversed()) this.#unmap(mapped);
      context.undo('cuMemAddressFree', pointer, reserved);
    };
  }

  /** The first offset, from a page's start on, that nothing is mapped at. */
  endOfMapped(offset: number): number {
    for (let mapped; (mapped = this.#at(offset))?.usable;) offset = mapped.offset + mapped.bytes;
    return offset;
  }

  /** Maps physical memory. Disposing the result unmaps it, after the work that may use it. */
  map(handle: number, offset: number, bytes: number, readOnly: boolean): Lifetime {
    this.#assertVacant(offset, bytes);
    const { context } = this;
    const mapped = { offset, bytes, readOnly, usable: true };
    context.call('cuMemMap', this.pointer + offset, bytes, 0, handle, 0);
    this.#mapped.splice(this.#indexFrom(offset), 0, mapped);
    try {
      for (const { device } of [context, ...context.space.readers]) this.#allow(mapped, device);
    } catch (error) {
      this.#unmap(mapped);
      throw error;
    }
    const lifetime: Lifetime = new Lifetime(this.runtime, 'mapping', this, {
      invalidate: () => {
        // Graphs may still use a disposed array, so its mappings go only with its addresses.
        if (this.disposed) return;
        mapped.usable = false;
        lifetime.cleanup.release = () => this.#unmap(mapped);
        this.#waitForUsers(lifetime, mapped);
      },
    });
    return lifetime;
  }

  allow(reader: DeviceState): void {
    for (const mapped of this.#mapped) this.#allow(mapped, reader);
  }

  protected override notePartUsed(part: Allocation): void {
    const active = this.#active;
    const before = active.size;
    const { size } = active.add(part);
    if (size === before || size < 1024 || (size & (size - 1)) !== 0) return;
    for (const other of active)
      if (other !== part && other.pendingUses().size === 0) active.delete(other);
  }

  override isReadOnlyAt(offset: number): boolean {
    return this.#at(offset)?.readOnly === true;
  }

  override assertAccessible(offset: number, bytes: number, written: boolean): void {
    for (let at = offset; at < offset + bytes;) {
      const mapped = this.#at(at);
      if (!mapped?.usable || (written && mapped.readOnly)) {
        const state = mapped?.usable ? 'is mapped read-only' : 'is not mapped';
        throw new ArgumentError(
          'UNREACHABLE_MEMORY',
          `Byte ${at} of the virtual array ${state}`,
          at,
        );
      }
      at = mapped.offset + mapped.bytes;
    }
  }

  #at(offset: number): Mapped | undefined {
    const mapped = this.#mapped.at(this.#indexFrom(offset));
    return mapped && mapped.offset <= offset ? mapped : undefined;
  }

  /** The first mapping that ends after an offset. */
  #indexFrom(offset: number): number {
    return firstWhere(this.#mapped, (mapped) => mapped.offset + mapped.bytes > offset);
  }

  #assertVacant(offset: number, bytes: number): void {
    const limit = roundUp(this.bytes, this.#pageBytes);
    if (offset % this.#pageBytes !== 0) {
      const message = `A mapping must start at a multiple of ${this.#pageBytes} bytes, not at ${offset}`;
      throw new ArgumentError('INVALID_ARGUMENT', message, offset);
    }
    if (offset + bytes > limit) {
      const message = `A mapping of ${bytes} bytes at ${offset} ends beyond the ${limit} that are reserved`;
      throw new ArgumentError('OUT_OF_BOUNDS', message, offset + bytes, limit);
    }
    const mapped = this.#mapped.at(this.#indexFrom(offset));
    if (mapped && mapped.offset < offset + bytes) {
      const at = Math.max(offset, mapped.offset);
      const state = mapped.usable
        ? 'is mapped already'
        : 'is still in use. Await the disposal of its mapping';
      throw new StateError('INVALID_STATE', `Byte ${at} of the virtual array ${state}`);
    }
  }

  #waitForUsers(lifetime: Lifetime, { offset, bytes }: Mapped): void {
    const touches = (part: Allocation) =>
      part.offset < offset + bytes && offset < part.offset + part.bytes;
    for (const loan of [...(this.loans ?? [])].filter(touches)) {
      lifetime.hold();
      loan.whenReleased(() => lifetime.letGo());
      loan.dispose();
    }
    const last = new Map<Timeline, number>();
    for (const part of this.#active) {
      const uses = part.pendingUses();
      if (uses.size === 0) this.#active.delete(part);
      if (!touches(part)) continue;
      for (const [timeline, sequence] of uses) {
        last.set(timeline, Math.max(sequence, last.get(timeline) ?? 0));
      }
    }
    for (const [timeline, sequence] of last) lifetime.noteUse(timeline, sequence);
  }

  #allow({ offset, bytes, readOnly }: Mapped, device: DeviceState): void {
    this.context.call(
      'cuMemSetAccess',
      this.pointer + offset,
      bytes,
      accessFor(device, readOnly),
      1,
    );
  }

  #unmap({ offset, bytes }: Mapped): void {
    this.context.undo('cuMemUnmap', this.pointer + offset, bytes);
    this.#mapped.splice(this.#indexFrom(offset), 1);
  }
}
