import type { Context } from '../context';
import type { Device } from '../device';
import { DeviceState } from '../../engine/context/device-state';
import { CUmem_advise } from '../../driver/generated/enums';
import { UnsupportedError } from '../../base/errors';
import { choose, invalid, type Size, checkOptions } from '../../base/checks';
import { disown, type Owned } from '../resource';
import type { OnStream } from '../stream/stream';
import type { HostArrays, ScalarName, ScalarType } from '../types/scalar';
import { DeviceSlice } from './device-slice';
import type { HostViews } from '../../engine/memory/host-views';

/** Memory that both the host and kernels can use: pinned, registered or managed. */
export class HostSlice<T extends ScalarName = ScalarName> extends DeviceSlice<T> {
  #view: HostArrays[T] | undefined;

  /**
   * The memory as a typed array, without copying. Wait for queued work before relying on it. It is
   * detached when the memory is disposed, and one view can cover up to 4 GiB.
   */
  get view(): HostArrays[T] {
    const offset = this.#offset;
    if (this.#view?.length !== this.length) {
      this.#view = this.#views.view(this.type, offset, this.length, this.owner);
    }
    return this.#view;
  }

  /** The address of its first element on the host. */
  get hostAddress(): bigint {
    return BigInt(this.#views.address + this.#offset);
  }

  /** The address that the driver maps it at for a context's kernels. */
  addressIn(context: Context): bigint {
    const { address, hostAddress } = this;
    if (context?.lifetime?.runtime !== this.allocation.runtime) {
      throw invalid('The context', "one of the memory's driver", context);
    }
    context.lifetime.assertAlive();
    if (this.kind !== 'pinned' || this.bytes === 0) return address;
    return BigInt(context.state.get('cuMemHostGetDevicePointer', hostAddress, 0));
  }

  override slice(start?: Size, end?: Size): HostSlice<T> {
    return new HostSlice(this.context, this.type, this.allocation, this.extentOf(start, end));
  }

  override as<U extends ScalarName>(type: ScalarType<U>): HostSlice<U> {
    return new HostSlice(this.context, type, this.allocation, this.extentAs(type));
  }

  get #views(): HostViews {
    return this.allocation.views as HostViews;
  }

  get #offset(): number {
    this.allocation.assertAlive();
    return this.pointer - this.allocation.pointer;
  }
}

/** Page-locked host memory that must be disposed. */
export class PinnedArray<T extends ScalarName = ScalarName> extends HostSlice<T> implements Owned {
  dispose(): void {
    disown(this.allocation).dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return disown(this.allocation).disposeAndWait();
  }
}

/** A hint about how managed memory is used. More may be added. */
export type Advice =
  | 'readMostly'
  | 'unsetReadMostly'
  | 'preferredLocation'
  | 'unsetPreferredLocation'
  | 'accessedBy'
  | 'unsetAccessedBy';

const ADVICE: Record<Advice, number> = {
  readMostly: CUmem_advise.CU_MEM_ADVISE_SET_READ_MOSTLY,
  unsetReadMostly: CUmem_advise.CU_MEM_ADVISE_UNSET_READ_MOSTLY,
  preferredLocation: CUmem_advise.CU_MEM_ADVISE_SET_PREFERRED_LOCATION,
  unsetPreferredLocation: CUmem_advise.CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
  accessedBy: CUmem_advise.CU_MEM_ADVISE_SET_ACCESSED_BY,
  unsetAccessedBy: CUmem_advise.CU_MEM_ADVISE_UNSET_ACCESSED_BY,
};

const CU_DEVICE_CPU = -1;

/** Memory that the driver moves between the host and every device. */
export class ManagedSlice<T extends ScalarName = ScalarName> extends HostSlice<T> {
  /** Queues moving the pages to a device or the host. Defaults to the device of the stream. */
  prefetch(to?: Device | 'host', options?: OnStream): void {
    const timeline = this.timelineOf(checkOptions(options).stream);
    timeline.runtime.assertNotCapturing('prefetch');
    const { context, handle } = timeline;
    const target = location('Prefetching', context.device, to);
    const { pointer, bytes } = this;
    this.allocation.use(timeline);
    if (bytes === 0) return;
    timeline.submit(() => context.call('cuMemPrefetchAsync', pointer, bytes, target, handle));
  }

  /** Tells the driver how a device, or the host, will use it. Defaults to its own device. */
  advise(advice: Advice, where?: Device | 'host'): void {
    this.allocation.assertAlive();
    const { state } = this.context;
    const id = choose(ADVICE, advice, 'The advice');
    const target = location('Advice', state.device, where);
    if (this.bytes > 0) state.call('cuMemAdvise', this.pointer, this.bytes, id, target);
  }

  override slice(start?: Size, end?: Size): ManagedSlice<T> {
    return new ManagedSlice(this.context, this.type, this.allocation, this.extentOf(start, end));
  }

  override as<U extends ScalarName>(type: ScalarType<U>): ManagedSlice<U> {
    return new ManagedSlice(this.context, type, this.allocation, this.extentAs(type));
  }
}

function location(feature: string, own: DeviceState, where: Device | 'host' | undefined): number {
  const device = where === undefined || where === 'host' ? own : where?.state;
  if (!(device instanceof DeviceState)) throw invalid('The location', "a device or 'host'", where);
  for (const involved of [own, device]) {
    if (involved.attribute('CONCURRENT_MANAGED_ACCESS')) continue;
    const message = `${feature} needs concurrent managed access, which device ${involved.ordinal} lacks`;
    throw new UnsupportedError('concurrent managed access', message);
  }
  return where === 'host' ? CU_DEVICE_CPU : device.handle;
}

/** Managed memory that must be disposed. */
export class ManagedArray<T extends ScalarName = ScalarName>
  extends ManagedSlice<T>
  implements Owned
{
  dispose(): void {
    disown(this.allocation).dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return disown(this.allocation).disposeAndWait();
  }
}
