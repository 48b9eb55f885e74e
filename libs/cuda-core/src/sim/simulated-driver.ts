import type { Status } from '../driver/abi';
import { type BlasFunctions, cublasStatus_t } from '../driver/blas-functions';
import { CUresult } from '../driver/generated/enums';
import type { DriverFunctionName, DriverFunctions } from '../driver/generated/functions';
import { driverPrototypes } from '../driver/generated/prototypes';
import type { Driver } from '../driver/seam';
import { ArgumentError, UnsupportedError } from '../base/errors';
import { currentCaller } from './caller';
import { allocationCalls } from './calls/allocations';
import { blasCalls } from './calls/blas';
import type { Calls } from './calls/calls';
import { contextCalls } from './calls/contexts';
import { copyCalls } from './calls/copies';
import { deviceCalls } from './calls/devices';
import { functionCalls } from './calls/functions';
import { graphCalls } from './calls/graphs';
import { greenContextCalls } from './calls/green-contexts';
import { launchCalls } from './calls/launches';
import { linkCalls, moduleCalls } from './calls/modules';
import { poolCalls } from './calls/pools';
import { streamCalls } from './calls/streams';
import { tensorMapCalls } from './calls/tensor-maps';
import { virtualMemoryCalls } from './calls/virtual-memory';
import type { LaunchRecord } from './code/launch-log';
import type { Latch, ScriptedModule } from './code/scripted';
import { type LiveResources, liveResources } from './live-resources';
import { Machine } from './machine';
import { noteMemory } from './memory/notes';
import { simulatedNccl } from './nccl/nccl';
import { integerIn, settingsOf, type SimulatorOptions } from './options';
import { refuse } from './refusal';
import { type CallRecord, type Injection, Switchboard } from './switchboard';

/** A result to inject: a number, or a name such as `CUDA_ERROR_OUT_OF_MEMORY`. */
export type InjectedResult = number | keyof typeof CUresult | keyof typeof cublasStatus_t;

/** A {@link Driver} that runs on the CPU, with what tests need to watch it and make it fail. */
export interface SimulatedDriver extends Driver {
  /** The last 1,000 kernel launches, oldest first. */
  readonly launches: readonly LaunchRecord[];
  /** How many kernels have been launched in all. */
  readonly launchCount: number;
  /** The names of the last 1,000 calls that had to wait for queued work, oldest first. */
  readonly blockedCalls: readonly string[];
  /** Counts what is alive now. */
  live(): LiveResources;
  /** @internal The kinds of resource that were collected without being disposed. */
  readonly dropped: ReadonlySet<string>;
  /** @internal The report of a device's fault, if there has been one. */
  fault(): string | undefined;
  /** @internal Whether the program has been given a fault. */
  readonly isFaultHeard: boolean;
  /** @internal Whether queued work is getting somewhere. */
  isWorking(): boolean;
  /**
   * Makes the next call of a function return `result` and do nothing. `cuLaunchKernel` covers
   * `cuLaunchKernelEx` too, which is what `kernel.launch` calls, and `cuMemAlloc` covers
   * `cuMemAllocFromPoolAsync`, which `ctx.alloc` calls unless it has disposed memory to reuse.
   */
  failNext(name: DriverFunctionName | keyof BlasFunctions, result: InjectedResult): Injection;
  /** Makes the `n`th call from now fail, whatever its function: by default, for lack of memory. */
  failCall(n: number, result?: InjectedResult): Injection;
  /** Tells a listener of each call as it returns. Call the result to stop. */
  onCall(listener: (call: CallRecord) => void): () => void;
  /** Sends what kernels print to a listener instead of the terminal. Call the result to stop. */
  onPrint(listener: (text: string) => void): () => void;
  /** Makes a latch for scripted kernels to wait on. */
  latch(): Latch;
  /** Defines a module whose kernels are JavaScript, and returns the image that loads it. */
  scriptModule(module: ScriptedModule): Uint8Array;
}

const FAMILIES = [
  deviceCalls,
  contextCalls,
  greenContextCalls,
  allocationCalls,
  poolCalls,
  virtualMemoryCalls,
  copyCalls,
  streamCalls,
  graphCalls,
  moduleCalls,
  linkCalls,
  functionCalls,
  launchCalls,
  tensorMapCalls,
];
const WORK_BEFORE_INIT = ['cuInit', 'cuDriverGetVersion', 'cuGetErrorName', 'cuGetErrorString'];
const RESULTS: Readonly<Record<string, number>> = { ...CUresult, ...cublasStatus_t };

const COVERED: Readonly<Record<string, string[] | undefined>> = {
  cuLaunchKernel: ['cuLaunchKernelEx'],
  cuMemAlloc: ['cuMemAllocFromPoolAsync'],
};

type Body = (...args: unknown[]) => Status | void;

function resultOf(result: InjectedResult): Status {
  const value = typeof result === 'string' ? RESULTS[result] : result;
  if (Number.isInteger(value)) return value;
  throw new ArgumentError('INVALID_ARGUMENT', `${String(result)} is not a result`, result);
}

function subscribe<Listener>(listeners: Set<Listener>, listener: Listener): () => void {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

/** Why a function cannot be called, if it cannot. */
function absence(name: DriverFunctionName, calls: Calls, driverVersion: number) {
  const since = driverPrototypes[name][1];
  const [major, minor] = since.split('.').map(Number);
  if (major * 1000 + minor * 10 > driverVersion) {
    return { message: `${name} needs a driver for CUDA ${since} or later`, since };
  }
  return calls[name] ? undefined : { message: `The simulator does not support ${name}` };
}

function driverFunctions(machine: Machine, switchboard: Switchboard) {
  const calls = Object.assign({}, ...FAMILIES.map((family) => family(machine))) as Calls;
  const present = new Set<string>();
  const functions: Record<string, Body> = {};
  for (const name of Object.keys(driverPrototypes) as DriverFunctionName[]) {
    const absent = absence(name, calls, machine.settings.driverVersion);
    if (absent) {
      functions[name] = () => {
        throw new UnsupportedError(name, absent.message, absent.since);
      };
      continue;
    }
    const body = calls[name] as Body;
    const needsInit = !WORK_BEFORE_INIT.includes(name);
    present.add(name);
    functions[name] = switchboard.connect(name, (...args) => {
      if (needsInit && !machine.loading) refuse('NOT_INITIALIZED', 'cuInit has not been called');
      return body(...args);
    });
  }
  return { functions: functions as unknown as DriverFunctions, present };
}

/**
 * Makes a machine of simulated GPUs, which shares nothing with any other.
 *
 * @example
 * ```ts
 * const driver = simulatedDriver({ profile: 'h100', devices: 4 });
 * driver.failNext('cuMemAlloc', 'CUDA_ERROR_OUT_OF_MEMORY');
 * const cuda = openCuda({ driver });
 * ```
 */
export function simulatedDriver(options: SimulatorOptions = {}): SimulatedDriver {
  const machine = new Machine(settingsOf(options));
  const switchboard = new Switchboard(machine);
  const { functions, present } = driverFunctions(machine, switchboard);
  const blas = blasCalls(machine, switchboard);
  const nccl = simulatedNccl(machine, switchboard);
  const count = machine.devices.length;
  const dropped = new Set<string>();
  let isFaultHeard = false;

  return {
    ...functions,
    backend: 'sim',
    location: `simulator with ${count} device${count === 1 ? '' : 's'}`,
    images: ['ptx'],
    takesNewerPtx: machine.settings.takesNewerPtx,
    has: (name) => present.has(name),
    blas: () => blas,
    // Its integrated devices have no page cache to compete with.
    availableHostBytes: () => 0,
    nccl: () => nccl,
    noteMemory: (...note) => noteMemory(machine, ...note),
    lastFailure: () => switchboard.lastFailure,

    get launches() {
      return machine.launches.records();
    },
    get launchCount() {
      return machine.launches.count;
    },
    get blockedCalls() {
      return [...switchboard.blockedCalls];
    },
    live: () => liveResources(machine),
    dropped,
    get isFaultHeard() {
      return isFaultHeard;
    },
    noteFaultHeard: () => void (isFaultHeard = true),
    noteDropped: (label) => void dropped.add(label),
    fault: () => machine.devices.find(({ fault }) => fault)?.fault?.message,
    isWorking: () => machine.scheduler.progressing,
    rememberCaller() {
      const caller = currentCaller();
      return () => void (machine.earlierCaller = caller);
    },
    failNext(name, result) {
      if (!present.has(name) && !Object.hasOwn(blas, name)) {
        throw new ArgumentError('INVALID_ARGUMENT', `The simulator has no function ${name}`, name);
      }
      const status = resultOf(result);
      const names: string[] = [name, ...(COVERED[name] ?? [])];
      return switchboard.inject((called) => (names.includes(called) ? status : undefined));
    },
    failCall(n, result) {
      let left = integerIn('call number', n, 1, Number.MAX_SAFE_INTEGER);
      const status = result === undefined ? undefined : resultOf(result);
      return switchboard.inject((called) => {
        if (--left > 0) return undefined;
        const { CUBLAS_STATUS_ALLOC_FAILED } = cublasStatus_t;
        return (
          status ??
          (called in blas ? CUBLAS_STATUS_ALLOC_FAILED : CUresult.CUDA_ERROR_OUT_OF_MEMORY)
        );
      });
    },
    onCall: (listener) => subscribe(switchboard.listeners, listener),
    onPrint: (listener) => subscribe(machine.printListeners, listener),
    latch() {
      const latch = {
        released: false,
        release() {
          latch.released = true;
          machine.scheduler.wake();
        },
      };
      return latch;
    },
    scriptModule: (module) => machine.scripts.add(module),
  };
}
