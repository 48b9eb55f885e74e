import { checkOptions, invalid, type Size, toSize } from '../../base/checks';
import { UnsupportedError } from '../../base/errors';
import { roundUp } from '../../base/round-up';
import type { Lifetime } from '../../engine/lifetime';
import {
  DESCRIPTOR,
  pageBytesOf,
  physicalProperties,
  type Reservation,
} from '../../engine/memory/reservation';
import type { Context } from '../context';
import { Resource } from '../resource';
import type { ScalarName } from '../types/scalar';
import { withRoom } from './allocate';
import { DeviceArray } from './device-slice';

/** Pages of a device's memory that have no address until they are mapped. Mappings outlive it. */
export class PhysicalMemory extends Resource {
  /** The context that owns it. */
  readonly context: Context;
  /** Its size, a multiple of {@link Device.pageBytes}. */
  readonly bytes: number;
  /** The `CUmemGenericAllocationHandle`. */
  readonly handle: number;

  /** @internal With `fd`, it is imported rather than made. */
  constructor(context: Context, size: Size, fd?: number) {
    const { state } = context;
    state.assertUsable();
    const bytes = roundUp(toSize(size, 'The size', 2 ** 52), pageBytesOf(state.device));
    if (bytes === 0) throw invalid('The size of physical memory', 'at least 1', size);
    const subject = `${bytes} bytes in ${state.name}`;
    const properties = physicalProperties(state.device);
    const handle =
      fd === undefined
        ? withRoom(state, () => state.getFor(subject, 'cuMemCreate', bytes, properties, 0))
        : state.getFor(`descriptor ${fd}`, 'cuMemImportFromShareableHandle', fd, DESCRIPTOR);
    super(state.own('physical memory', { release: () => state.undo('cuMemRelease', handle) }));
    this.context = context;
    this.bytes = bytes;
    this.handle = handle;
  }

  /**
   * Gives a new file descriptor for {@link Context.importPhysical}, in any thread or process. The
   * memory lives until the last descriptor, handle and mapping of it has gone, so close it.
   */
  export(): number {
    this.lifetime.assertAlive();
    const { state } = this.context;
    if (!state.device.attribute('HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED')) {
      const message = `Device ${state.device.ordinal} cannot export memory`;
      throw new UnsupportedError('exporting memory', message);
    }
    return state.getInt('cuMemExportToShareableHandle', this.handle, DESCRIPTOR, 0);
  }
}

/** Options of {@link VirtualArray.map}. */
export interface MapOptions {
  /** Copies and fills into it are refused, and a kernel that writes to it faults. */
  readOnly?: boolean;
}

/**
 * Physical memory at its place in a {@link VirtualArray}, with which it ends. Disposing it unmaps the
 * memory, after the work queued on the array itself and on the borrowed parts that overlap it.
 */
export class Mapping extends Resource {
  /** Its size. */
  readonly bytes: number;

  /** @internal */
  constructor(lifetime: Lifetime, bytes: number) {
    super(lifetime);
    this.bytes = bytes;
  }
}

/**
 * An array of addresses, which never move, with memory only where some is mapped. Slices, copies and
 * kernels may span mappings.
 *
 * @example
 * ```ts
 * using keys = ctx.reserve(f16, 2 ** 34);
 * keys.grow(tokens * width);
 * ```
 */
export class VirtualArray<T extends ScalarName = ScalarName> extends DeviceArray<T> {
  /** Held so that a mapping which the caller drops is not reclaimed. */
  readonly #mappings = new Set<Mapping>();

  /**
   * Maps new memory after what is mapped from the start, so that the first `length` elements can be
   * used. Gives the new mapping, unless none was needed.
   */
  grow(length: Size): Mapping | undefined {
    this.allocation.assertAlive();
    const needed = toSize(length, 'The length', this.length) * this.type.bytes;
    const mapped = this.#reservation.endOfMapped(0);
    if (needed <= mapped) return undefined;
    const memory = new PhysicalMemory(this.context, needed - mapped);
    try {
      return this.map(memory, mapped / this.type.bytes);
    } finally {
      memory.dispose();
    }
  }

  /** Maps all of `memory` from element `start` on, which must be the first of a page. */
  map(memory: PhysicalMemory, start: Size = 0, options?: MapOptions): Mapping {
    const { readOnly = false } = checkOptions(options, ['readOnly']);
    if (
      !(memory instanceof PhysicalMemory) ||
      memory.lifetime.runtime !== this.allocation.runtime
    ) {
      throw invalid('The memory to map', "physical memory of the array's driver", memory);
    }
    memory.lifetime.assertAlive();
    this.allocation.assertAlive();
    this.context.state.assertUsable();
    const offset = toSize(start, "A mapping's start", this.length) * this.type.bytes;
    const lifetime = withRoom(this.context.state, () =>
      this.#reservation.map(memory.handle, offset, memory.bytes, readOnly),
    );
    const mapping = new Mapping(lifetime, memory.bytes);
    holdUntilReleased(this.#mappings, mapping);
    return mapping;
  }

  get #reservation(): Reservation {
    return this.allocation as Reservation;
  }
}

function holdUntilReleased(mappings: Set<Mapping>, mapping: Mapping): void {
  mappings.add(mapping);
  mapping.lifetime.whenReleased(() => mappings.delete(mapping));
}
