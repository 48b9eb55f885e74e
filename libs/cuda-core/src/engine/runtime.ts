import type { ContextState } from './context/context-state';
import type { DeviceState } from './context/device-state';
import { CUstreamCaptureMode } from '../driver/generated/enums';
import type { Driver } from '../driver/seam';
import { StateError } from '../base/errors';
import type { Capture } from './queue/capture';
import type { HostViews } from './memory/host-views';
import { Caller } from './caller';
import { Lifetime } from './lifetime';
import { Lull } from './lull';
import { Poller } from './poller';
import { Reaper } from './reaper';

const runtimes = new WeakMap<Driver, Runtime>();

/** What everything opened on one driver shares. */
export class Runtime extends Caller {
  readonly reaper: Reaper = new Reaper(this);
  readonly poller: Poller = new Poller(this.reaper);
  readonly lull: Lull = new Lull(this);
  readonly devices = new Map<number, DeviceState>();
  readonly contexts = new Set<ContextState>();
  readonly warnedKinds = new Set<string>();
  /** Managed memory with views that must be detached before any device starts work. */
  readonly exclusiveViews = new Set<HostViews>();
  /** Libraries' checks of their own work, which blocking waits must go on running. */
  readonly watchdogs = new Set<() => void>();
  /** How many calls of a user's `whileCurrent` are under way. */
  rawCalls = 0;
  /** Set only while the synchronous callback of a capture runs. */
  capture: Capture | undefined;

  static of(driver: Driver): Runtime {
    const runtime = runtimes.get(driver) ?? new Runtime(driver);
    runtimes.set(driver, runtime);
    return runtime;
  }

  /** Whether no device has work under way. */
  isQuiet(): boolean {
    for (const device of this.devices.values()) if (!device.isIdle()) return false;
    return true;
  }

  /** Runs frees that would block, once no kernel is running. */
  whenQuiet(release: () => void): void {
    new Lifetime(this, 'blocking free', undefined, { release, blocksOn: this }).dispose();
  }

  /** Makes calls that have nothing to do with a capture under way, and which it would forbid. */
  outsideCapture<T>(work: () => T): T {
    if (!this.capture) return work();
    const mode = Int32Array.of(CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED);
    this.call('cuThreadExchangeStreamCaptureMode', mode);
    try {
      return work();
    } finally {
      this.undo('cuThreadExchangeStreamCaptureMode', mode);
    }
  }

  assertNotCapturing(action: string): void {
    if (this.capture) {
      throw new StateError('INVALID_STATE', `Cannot ${action} while a graph is being captured`);
    }
  }
}
