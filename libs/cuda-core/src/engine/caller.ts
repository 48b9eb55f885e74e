import { isMainThread } from 'node:worker_threads';
import type { Status } from '../driver/abi';
import { CUresult } from '../driver/generated/enums';
import type { DriverFunctionName, DriverFunctions } from '../driver/generated/functions';
import { resultName } from '../driver/result-names';
import type { Driver } from '../driver/seam';
import { DriverError } from '../base/errors';
import { noteAfterCall, noteBeforeCall } from './worker-records';

type Arguments<N extends DriverFunctionName> = Parameters<DriverFunctions[N]>;
type Inputs<N extends DriverFunctionName> =
  Arguments<N> extends [unknown, ...infer Rest] ? Rest : never;

/** What an error should say beyond the call and its result. */
export interface FailureNotes {
  subject?: string;
  log?: string;
}

/** The results after which cuda.h says that the process must be relaunched to use the device. */
const STICKY: ReadonlySet<number> = new Set([
  CUresult.CUDA_ERROR_ECC_UNCORRECTABLE,
  CUresult.CUDA_ERROR_NVLINK_UNCORRECTABLE,
  CUresult.CUDA_ERROR_CONTAINED,
  CUresult.CUDA_ERROR_ILLEGAL_ADDRESS,
  CUresult.CUDA_ERROR_LAUNCH_TIMEOUT,
  CUresult.CUDA_ERROR_ASSERT,
  CUresult.CUDA_ERROR_HARDWARE_STACK_ERROR,
  CUresult.CUDA_ERROR_ILLEGAL_INSTRUCTION,
  CUresult.CUDA_ERROR_MISALIGNED_ADDRESS,
  CUresult.CUDA_ERROR_INVALID_ADDRESS_SPACE,
  CUresult.CUDA_ERROR_INVALID_PC,
  CUresult.CUDA_ERROR_LAUNCH_FAILED,
  CUresult.CUDA_ERROR_TENSOR_MEMORY_LEAK,
  CUresult.CUDA_ERROR_EXTERNAL_DEVICE,
  CUresult.CUDA_ERROR_MPS_CLIENT_TERMINATED,
]);

/** A 64-bit out-parameter. */
export class Output {
  readonly memory = new Uint32Array(new ArrayBuffer(8));

  get value(): number {
    return this.memory[0] + this.memory[1] * 2 ** 32;
  }
}

const UNDO_TRIES = 3;
const output = new Output();

/** Makes driver calls, and is the one place where a `CUresult` becomes an error. */
export class Caller {
  constructor(readonly driver: Driver) {}

  /** Calls the driver and gives its result unchecked. */
  attempt<N extends DriverFunctionName>(name: N, ...args: Arguments<N>): Status {
    const call = this.driver[name] as (...args: unknown[]) => Status;
    if (isMainThread || this.driver.backend !== 'cuda') return call.apply(this.driver, args);
    noteBeforeCall(name, args);
    const result = call.apply(this.driver, args);
    if (result === CUresult.CUDA_SUCCESS) noteAfterCall(name, args, this.current);
    return result;
  }

  /** The `CUcontext` that is current during its calls, if any. */
  protected get current(): number {
    return 0;
  }

  /** Frees or destroys something. Nobody would hear of a failure, so the call is made again. */
  undo<N extends DriverFunctionName>(name: N, ...args: Arguments<N>): boolean {
    for (let tries = 0; tries < UNDO_TRIES; tries++) {
      if (this.attempt(name, ...args) === CUresult.CUDA_SUCCESS) return true;
    }
    return false;
  }

  call<N extends DriverFunctionName>(name: N, ...args: Arguments<N>): void {
    this.assertHealthy();
    this.check(this.attempt(name, ...args), name);
  }

  /** Calls a function whose first parameter receives a handle, an address or a size. */
  get<N extends DriverFunctionName>(name: N, ...inputs: Inputs<N>): number {
    return this.getFor(undefined, name, ...inputs);
  }

  /** As `get`, naming in any error what was asked for. */
  getFor<N extends DriverFunctionName>(
    subject: string | undefined,
    name: N,
    ...inputs: Inputs<N>
  ): number {
    this.assertHealthy();
    output.memory.fill(0);
    const args = [output.memory, ...(inputs as unknown[])] as unknown[] as Arguments<N>;
    this.check(this.attempt(name, ...args), name, { subject });
    return output.value;
  }

  /** Calls a function whose first parameter receives an `int`. */
  getInt<N extends DriverFunctionName>(name: N, ...inputs: Inputs<N>): number {
    return this.get(name, ...inputs) | 0;
  }

  check(result: Status, call: string, notes?: FailureNotes): void {
    if (result !== CUresult.CUDA_SUCCESS) throw this.failure(result, call, notes);
  }

  failure(result: Status, call: string, notes?: FailureNotes): DriverError {
    return new DriverError({
      ...notes,
      call,
      result,
      resultName: resultName(result),
      fatal: STICKY.has(result),
      outOfMemory: result === CUresult.CUDA_ERROR_OUT_OF_MEMORY,
      report: this.driver.lastFailure(),
    });
  }

  /** Throws the sticky fault, if there has been one. */
  assertHealthy(): void {
    // Calls that belong to no device cannot have faulted.
  }
}
