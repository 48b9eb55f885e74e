import type { DeviceAttribute } from '../driver/device-attribute';
import { Context } from './context';
import type { DefectName } from './defects';
import { Pool } from './memory/pool';
import type { Settings } from './options';
import type { Profile } from './profiles';
import { type Refusal, refuse } from './refusal';

/** One simulated GPU. */
export class Device {
  readonly profile: Profile;
  readonly defects: ReadonlySet<DefectName>;
  readonly smIds: readonly number[];
  readonly primary: Context;
  readonly defaultPool: Pool = new Pool(this);
  readonly pools = new Set([this.defaultPool]);
  primaryRetains = 0;
  usedBytes = 0;
  /** The first fault. As on hardware, it ends every context of the device, and new ones too. */
  fault: Refusal | undefined;

  constructor(
    readonly ordinal: number,
    private readonly settings: Settings,
  ) {
    this.profile = settings.devices[ordinal];
    const own = settings.defects.filter(({ device = ordinal }) => device === ordinal);
    this.defects = new Set(own.map(({ name }) => name));
    this.smIds = Array.from({ length: this.attribute('MULTIPROCESSOR_COUNT') }, (_, id) => id);
    this.primary = new Context(this, 'primary');
  }

  get freeBytes(): number {
    return this.profile.memory - this.usedBytes;
  }

  get driverVersion(): number {
    return this.settings.driverVersion;
  }

  /** The compute capability as in `sm_90`. */
  get architecture(): number {
    const major = this.attribute('COMPUTE_CAPABILITY_MAJOR');
    return major * 10 + this.attribute('COMPUTE_CAPABILITY_MINOR');
  }

  attribute(name: DeviceAttribute): number {
    return this.profile.attributes[name] ?? (name === 'PCI_BUS_ID' ? this.ordinal + 1 : 0);
  }

  isPeerOf(other: Device): boolean {
    const together = (group: readonly number[]) =>
      group.includes(this.ordinal) && group.includes(other.ordinal);
    return other !== this && this.settings.peerAccess.some(together);
  }

  /** Counts memory as used, after taking back what pools hold idle if there is too little. */
  take(bytes: number): void {
    if (bytes > this.freeBytes) for (const pool of this.pools) pool.trimTo(0);
    if (bytes > this.freeBytes) {
      const { ordinal: device, freeBytes: free } = this;
      const message = `Device ${device} has ${free} bytes free, and ${bytes} are needed`;
      refuse('OUT_OF_MEMORY', message, { device, bytes, free });
    }
    this.usedBytes += bytes;
  }

  giveBack(bytes: number): void {
    if (!this.defects.has('freed-memory-not-returned')) this.usedBytes -= bytes;
  }

  checkHealthy(): void {
    if (this.fault) throw this.fault;
  }
}
