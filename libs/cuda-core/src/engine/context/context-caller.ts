import type { DeviceState } from './device-state';
import type { Status } from '../../driver/abi';
import type { DriverFunctionName, DriverFunctions } from '../../driver/generated/functions';
import type { DriverError } from '../../base/errors';
import { Caller, type FailureNotes, Output } from '../caller';

const popped = new Output().memory;

/** Makes driver calls with one context current, and leaves current whatever was before. */
export class ContextCaller extends Caller {
  constructor(
    readonly device: DeviceState,
    readonly handle: number,
  ) {
    super(device.driver);
  }

  override attempt<N extends DriverFunctionName>(
    name: N,
    ...args: Parameters<DriverFunctions[N]>
  ): Status {
    // Cleanup goes through here, so a context that cannot be entered is a result, not a throw.
    const entered = this.driver.cuCtxPushCurrent(this.handle);
    if (entered !== 0) return entered;
    try {
      return super.attempt(name, ...args);
    } finally {
      this.#leave();
    }
  }

  protected override get current(): number {
    return this.handle;
  }

  whileCurrent<T>(work: () => T): T {
    this.check(this.driver.cuCtxPushCurrent(this.handle), 'cuCtxPushCurrent');
    try {
      return work();
    } finally {
      this.#leave();
    }
  }

  #leave(): void {
    if (this.driver.cuCtxPopCurrent(popped) !== 0) this.device.undo('cuCtxPopCurrent', popped);
  }

  override failure(result: Status, call: string, notes?: FailureNotes): DriverError {
    return this.device.failure(result, call, notes);
  }

  override assertHealthy(): void {
    this.device.assertHealthy();
  }
}
