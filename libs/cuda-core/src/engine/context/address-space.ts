import type { DeviceState } from './device-state';
import { CUresult } from '../../driver/generated/enums';
import { UnsupportedError } from '../../base/errors';
import { ContextCaller } from './context-caller';

/**
 * The memory of one driver context. All owners of a device's primary context, and its green
 * contexts, share one.
 */
export class AddressSpace extends ContextCaller {
  /** The spaces whose kernels may use this one's memory. */
  readonly readers = new Set<AddressSpace>();
  /** Pools and reserved ranges, which peer access between contexts does not cover. */
  readonly mapped = new Set<{ allow(reader: DeviceState): void }>();
  readonly #peers = new Set<AddressSpace>();
  #owners = 1;

  static retainPrimary(device: DeviceState): AddressSpace {
    const handle = device.get('cuDevicePrimaryCtxRetain', device.handle);
    if (device.primary) device.primary.#owners++;
    return (device.primary ??= new AddressSpace(device, handle));
  }

  static create(device: DeviceState): AddressSpace {
    const handle = device.get('cuCtxCreate', 0, device.handle);
    try {
      // Creating a context also makes it current.
      device.get('cuCtxPopCurrent');
    } catch (error) {
      device.undo('cuCtxDestroy', handle);
      throw error;
    }
    return new AddressSpace(device, handle);
  }

  release(): void {
    const { device } = this;
    if (device.primary === this) device.undo('cuDevicePrimaryCtxRelease', device.handle);
    else device.undo('cuCtxDestroy', this.handle);
    if (--this.#owners > 0) return;
    if (device.primary === this) device.primary = undefined;
    for (const peer of this.#peers) peer.readers.delete(this);
    for (const reader of this.readers) reader.#peers.delete(this);
  }

  reaches(other: AddressSpace): boolean {
    return other === this || this.#peers.has(other);
  }

  /** The driver's mapping stays, since queued work and graphs may rely on it. */
  disablePeerAccess(other: AddressSpace): void {
    this.#peers.delete(other);
    other.readers.delete(this);
  }

  enablePeerAccess(other: AddressSpace): void {
    if (this.reaches(other)) return;
    const [from, to] = [this.device, other.device];
    if (!from.canAccess(to)) {
      const message =
        from === to
          ? `Two contexts on device ${from.ordinal} cannot map each other's memory`
          : `Device ${from.ordinal} has no peer access to device ${to.ordinal}`;
      throw new UnsupportedError('peer access', message);
    }
    const result = this.attempt('cuCtxEnablePeerAccess', other.handle, 0);
    if (result !== CUresult.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) {
      this.check(result, 'cuCtxEnablePeerAccess');
    }
    for (const memory of other.mapped) memory.allow(from);
    to.mappedByPeers = true;
    other.readers.add(this);
    this.#peers.add(other);
  }
}
