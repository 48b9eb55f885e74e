import type { AddressSpace } from './address-space';
import type { Status } from '../../driver/abi';
import type { DeviceAttribute } from '../../driver/device-attribute';
import { CUdevice_attribute } from '../../driver/generated/enums';
import type { DriverError } from '../../base/errors';
import { Caller, type FailureNotes } from '../caller';
import type { Runtime } from '../runtime';
import type { Timeline } from '../queue/timeline';

/**
 * What all contexts on one device share: a sticky fault kills them all, and frees wait for them all.
 * @internal
 */
export class DeviceState extends Caller {
  readonly handle: number;
  /** Timelines whose work is not known to have ended. */
  readonly busy = new Set<Timeline>();
  fault: DriverError | undefined;
  /** Whether a timeline is being polled, so that what is thrown does not reach the program. */
  polled = false;
  /** Devices to and from which the driver's own copies lose their bytes. */
  readonly brokenLinks = new Set<DeviceState>();
  pageBytes: number | undefined;
  primary: AddressSpace | undefined;
  /** Once another device maps this one's memory, a free must unmap it there too. */
  mappedByPeers = false;
  readonly #attributes = new Map<DeviceAttribute, number>();
  readonly runtime: Runtime;
  readonly ordinal: number;

  constructor(runtime: Runtime, ordinal: number) {
    super(runtime.driver);
    this.runtime = runtime;
    this.ordinal = ordinal;
    this.handle = runtime.getInt('cuDeviceGet', ordinal);
  }

  attribute(name: DeviceAttribute): number {
    let value = this.#attributes.get(name);
    if (value === undefined) {
      const id = CUdevice_attribute[`CU_DEVICE_ATTRIBUTE_${name}`];
      value = this.runtime.getFor(name, 'cuDeviceGetAttribute', id, this.handle) | 0;
      this.#attributes.set(name, value);
    }
    return value;
  }

  canAccess(peer: DeviceState): boolean {
    if (peer === this || peer.runtime !== this.runtime) return false;
    return this.runtime.getInt('cuDeviceCanAccessPeer', this.handle, peer.handle) !== 0;
  }

  isIdle(): boolean {
    for (const timeline of this.busy) if (!timeline.isDone(timeline.issued)) return false;
    return true;
  }

  /** Whether a call that waits for the whole device would return at once. */
  isQuiet(): boolean {
    return this.mappedByPeers ? this.runtime.isQuiet() : this.isIdle();
  }

  override failure(result: Status, call: string, notes?: FailureNotes): DriverError {
    if (this.fault) return this.given(this.fault);
    const error = super.failure(result, call, notes);
    if (error.fatal) {
      this.fault = error;
      for (const timeline of this.busy) timeline.interrupt();
      this.given(error);
    }
    return error;
  }

  override assertHealthy(): void {
    if (this.fault) throw this.given(this.fault);
  }

  /** Notes that the fault is on its way to the program. */
  given(fault: DriverError): DriverError {
    if (!this.polled) this.runtime.driver.noteFaultHeard?.();
    return fault;
  }
}
