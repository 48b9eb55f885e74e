import type { Backend, Cuda, Device, UnavailableError } from '@warpline/cuda-core';

/** How a case or a suite ended. */
export type Status = 'passed' | 'failed' | 'skipped';

/** What tells one device from every other. */
export interface DeviceIdentity {
  /** Its number among the devices that the run could see. */
  readonly ordinal: number;
  /** The product's name. */
  readonly name: string;
  /** Its UUID, as `nvidia-smi -L` prints it. */
  readonly uuid: string;
  /** Its PCI address. */
  readonly pciAddress: string;
}

/** What a run was made on. */
export interface Machine {
  /** Whether the devices were real or simulated. */
  readonly backend: Backend;
  /** The driver's file, or a description of the simulator. */
  readonly driver?: string;
  /** The newest CUDA version that the driver supports, such as `13.0`. */
  readonly driverVersion?: string;
  /** The devices that were tested. */
  readonly devices: readonly DeviceIdentity[];
  /** The seed of every random input. */
  readonly seed: number;
  /** Why there was no driver or device to test, if there was none. */
  readonly unavailable?: Pick<UnavailableError, 'code' | 'message' | 'tried'>;
}

/** How one case ended on one device or pair. */
export interface CaseResult {
  /** `suite/case`, followed by `@0` for a device or `@0-1` for a pair. It is stable across releases. */
  readonly id: string;
  /** Its suite. */
  readonly suite: string;
  /** What it shows. */
  readonly name: string;
  /** The ordinals of its devices. {@link Machine.devices} has their UUIDs and PCI addresses. */
  readonly devices: readonly number[];
  /** How it ended. */
  readonly status: Status;
  /** Why it failed or was skipped. */
  readonly reason: string | null;
  /** How long it took. */
  readonly seconds: number;
  /** Bytes a second, for a case that measures a transfer. */
  readonly bandwidth?: number;
  /** The last 16,384 characters that it printed, if any. */
  readonly output?: string;
}

/** @internal */
export type Verdict = Pick<CaseResult, 'status' | 'seconds' | 'bandwidth' | 'output'> & {
  readonly reason?: string;
};

/** How many cases ended each way. */
export interface Counts {
  /** Those that passed. */
  readonly passed: number;
  /** Those that failed. */
  readonly failed: number;
  /** Those that were skipped. */
  readonly skipped: number;
}

/** How one suite ended. */
export interface SuiteResult extends Counts {
  /** Its name. */
  readonly name: string;
  /** Failed if any case did, else skipped if all were, else passed. */
  readonly status: Status;
  /** How long its cases took. */
  readonly seconds: number;
}

/** The outcome of a run. It is plain JSON. */
export interface Report extends Machine, Counts {
  /** Whether the machine passed. */
  readonly ok: boolean;
  /** Why it did not: a case failed, none ran, or one was skipped when that was not allowed. */
  readonly problem: string | null;
  /** Of several devices, the ordinal of the only one that every failure involves. */
  readonly suspect?: number;
  /** When the run began, in ISO 8601. */
  readonly startedAt: string;
  /** How long it took, with the starting of processes. */
  readonly seconds: number;
  /** Each suite. */
  readonly suites: readonly SuiteResult[];
  /** Each case, in the order that they ran. */
  readonly cases: readonly CaseResult[];
}

/** @internal Turns 12040 into `12.4`. */
export const versionText = (version: number): string =>
  `${Math.floor(version / 1000)}.${Math.floor((version % 1000) / 10)}`;

/** @internal */
export function identify({ ordinal, name, uuid, pciAddress }: Device): DeviceIdentity {
  return { ordinal, name, uuid, pciAddress };
}

/** @internal */
export function describeMachine(cuda: Cuda, devices: readonly Device[], seed: number): Machine {
  return {
    backend: cuda.backend,
    driver: cuda.driver.location,
    driverVersion: versionText(cuda.driverVersion),
    devices: devices.map(identify),
    seed,
  };
}

/** @internal Names devices so that they can be found in a rack. */
export function nameDevices({ devices }: Machine, ordinals: readonly number[]): string[] {
  return ordinals
    .flatMap((wanted) => devices.filter(({ ordinal }) => ordinal === wanted))
    .map((d) => `device ${d.ordinal} (${d.name}, ${d.uuid}, PCI ${d.pciAddress})`);
}

function countsOf(cases: readonly CaseResult[]): Counts {
  const count = (wanted: Status) => cases.filter(({ status }) => status === wanted).length;
  return { passed: count('passed'), failed: count('failed'), skipped: count('skipped') };
}

function suiteResult(name: string, all: readonly CaseResult[]): SuiteResult {
  const cases = all.filter(({ suite }) => suite === name);
  const counts = countsOf(cases);
  const status = counts.failed > 0 ? 'failed' : counts.passed > 0 ? 'passed' : 'skipped';
  return { name, status, seconds: cases.reduce((sum, c) => sum + c.seconds, 0), ...counts };
}

function suspectOf({ devices }: Machine, cases: readonly CaseResult[]): number | undefined {
  const failures = cases.filter((each) => each.status === 'failed' && each.devices.length > 0);
  const inAll = devices.filter((d) => failures.every((each) => each.devices.includes(d.ordinal)));
  return devices.length > 1 && inAll.length === 1 ? inAll[0].ordinal : undefined;
}

/** @internal */
export function summarise(
  machine: Machine,
  cases: readonly CaseResult[],
): Counts & Pick<Report, 'suspect' | 'suites'> {
  const names = [...new Set(cases.map(({ suite }) => suite))];
  const suites = names.map((name) => suiteResult(name, cases));
  return { ...countsOf(cases), suspect: suspectOf(machine, cases), suites };
}
