import { CUresult } from '../driver/generated/enums';
import type { FailureReport } from '../base/errors';

type WithoutPrefix<Name> = Name extends `CUDA_ERROR_${infer Rest}` ? Rest : never;

/** A failing `CUresult`, without its `CUDA_ERROR_` prefix. */
export type ErrorName = WithoutPrefix<keyof typeof CUresult>;

/** Unwinds a simulated call. The driver's entry points turn it into a `CUresult` and a report. */
export class Refusal extends Error {
  readonly result: number;

  constructor(
    error: ErrorName,
    message: string,
    readonly details: FailureReport['details'] = {},
  ) {
    super(message);
    this.result = CUresult[`CUDA_ERROR_${error}`];
  }
}

/** Ends the current call, or faults the device when queued work is running. */
export function refuse(
  error: ErrorName,
  message: string,
  details?: FailureReport['details'],
): never {
  throw new Refusal(error, message, details);
}

/** Refuses something that hardware can do and the simulator cannot. */
export function notSimulated(feature: string): never {
  return refuse('NOT_SUPPORTED', `The simulator does not support ${feature}`, { feature });
}

/** Refuses flags outside the `known` mask. */
export function checkFlags(flags: number, known: number): void {
  if ((flags & ~known) !== 0) refuse('INVALID_VALUE', `Unknown flags in ${hex(flags)}`);
}

/** An address or a mask as it appears in reports. */
export function hex(value: number | bigint): string {
  return `0x${value.toString(16)}`;
}
