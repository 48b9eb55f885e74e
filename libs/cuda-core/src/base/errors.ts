/** What a backend knows about a failed call beyond its `CUresult`. */
export interface FailureReport {
  /** The cause, in a sentence. */
  readonly message: string;
  /** The same facts as fields, such as `kernel`, `block`, `thread` and `line`. */
  readonly details: Readonly<Record<string, unknown>>;
}

/**
 * The base of every error that Warpline throws. Branch on {@link WarplineError.code}: codes are
 * stable, messages are not. More codes may be added.
 */
export class WarplineError<Code extends string = string> extends Error {
  /** Names the kind of failure. */
  readonly code: Code;

  /** Makes an error of the given kind. */
  constructor(code: Code, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
    this.code = code;
  }
}

/** A call to the driver or to cuBLAS failed. */
export class DriverError extends WarplineError<'DRIVER_ERROR' | 'OUT_OF_MEMORY' | 'DEVICE_FAULT'> {
  /** The function that failed, such as `cuMemAlloc`. */
  readonly call: string;
  /** The number that it returned. */
  readonly result: number;
  /** The library's name for that number, such as `CUDA_ERROR_OUT_OF_MEMORY`. */
  readonly resultName: string;
  /** Whether the fault is sticky, which leaves the device unusable until the process ends. */
  readonly fatal: boolean;
  /** What the just-in-time compiler said, when a module failed to load. */
  readonly log: string | undefined;
  /** The simulator's account of the failure: the kernel, thread, line and so on. */
  readonly report: FailureReport | undefined;

  /** @internal */
  constructor(failure: DriverFailure) {
    const { call, result, resultName, subject, log, report, fatal = false } = failure;
    const code = fatal ? 'DEVICE_FAULT' : failure.outOfMemory ? 'OUT_OF_MEMORY' : 'DRIVER_ERROR';
    const summary = `${call} failed${subject ? ` for ${subject}` : ''}: ${resultName}`;
    super(code, [summary, log || report?.message].filter(Boolean).join('\n'));
    this.call = call;
    this.result = result;
    this.resultName = resultName;
    this.fatal = fatal;
    this.log = log;
    this.report = report;
  }
}

/** @internal */
export function isOutOfMemory(error: unknown): error is DriverError {
  return error instanceof DriverError && error.code === 'OUT_OF_MEMORY';
}

/** @internal */
export interface DriverFailure {
  call: string;
  result: number;
  resultName: string;
  subject?: string;
  fatal?: boolean;
  outOfMemory?: boolean;
  log?: string;
  report?: FailureReport;
}

/** An argument has the wrong kind or value. Nothing was done. */
export class ArgumentError extends WarplineError<
  'INVALID_ARGUMENT' | 'OUT_OF_BOUNDS' | 'SIGNATURE_MISMATCH' | 'UNREACHABLE_MEMORY'
> {
  /** What was refused. */
  readonly value: unknown;
  /** The bound that it broke, where there is one. */
  readonly limit: number | bigint | undefined;

  /** Makes a refusal of `value`. */
  constructor(
    code: ArgumentError['code'],
    message: string,
    value?: unknown,
    limit?: number | bigint,
  ) {
    super(code, message);
    this.value = value;
    this.limit = limit;
  }
}

/** A request is well formed, but more than the device, the kernel or Node.js allows. */
export class LimitError extends WarplineError<'LIMIT_EXCEEDED'> {
  /** What was asked for. */
  readonly value: number;
  /** The most that is allowed. */
  readonly limit: number;

  /** Makes a refusal of `value`. */
  constructor(message: string, value: number, limit: number) {
    super('LIMIT_EXCEEDED', message);
    this.value = value;
    this.limit = limit;
  }
}

/** The call is not allowed in the present state: after disposal, say, or during a capture. */
export class StateError extends WarplineError<
  'DISPOSED' | 'INVALID_STATE' | 'EAGER_LOADING_REFUSED'
> {}

/** The driver, the device or the simulator lacks a feature. */
export class UnsupportedError extends WarplineError<'UNSUPPORTED'> {
  /** The function or feature that is missing. */
  readonly feature: string;
  /** The CUDA version that brought it, such as `12.4`, where that is the cause. */
  readonly needsVersion: string | undefined;

  /** Makes a refusal of `feature`. */
  constructor(feature: string, message: string, needsVersion?: string) {
    super('UNSUPPORTED', message);
    this.feature = feature;
    this.needsVersion = needsVersion;
  }
}

/** A place where a native library was looked for, and why it would not do. */
export interface LibraryAttempt {
  /** The file or library name. */
  readonly path: string;
  /** What went wrong. */
  readonly reason: string;
}

/** There is no usable driver, device, NVRTC or cuBLAS. */
export class UnavailableError extends WarplineError<
  'NO_DRIVER' | 'NO_DEVICE' | 'NO_NVRTC' | 'NO_CUBLAS' | 'NO_NCCL'
> {
  /** Every place that was tried. */
  readonly tried: readonly LibraryAttempt[];

  /** Makes a report of what is missing. */
  constructor(
    code: UnavailableError['code'],
    message: string,
    tried: readonly LibraryAttempt[] = [],
    options?: ErrorOptions,
  ) {
    super(code, message, options);
    this.tried = tried;
  }
}

/** A file could not be read into device memory. */
export class FileReadError extends WarplineError<'READ_FAILED' | 'SHORT_READ'> {
  /** The descriptor that was being read. */
  readonly fd: number;
  /** Where in the file the failed read began. */
  readonly fileOffset: number;

  /** @internal */
  constructor(code: FileReadError['code'], message: string, fd: number, fileOffset: number) {
    super(code, message);
    this.fd = fd;
    this.fileOffset = fileOffset;
  }
}

/** The operation's `signal` was aborted. `cause` is the signal's reason. */
export class AbortError extends WarplineError<'ABORTED'> {
  /** Makes the error for an aborted signal. */
  constructor(signal: AbortSignal) {
    super('ABORTED', 'The operation was aborted', { cause: signal.reason });
  }
}
