import {
  ArgumentError,
  type LibraryAttempt,
  UnavailableError,
  WarplineError,
} from '@warpline/cuda-core';
import type { Step, StepResult } from '../doctor/examination';
import type { Execution } from './executor';
import { explain } from './explain';
import type { Job, Plan } from './plan';
import type { BackendOptions, Settings } from './settings';
import { SuiteError } from './suite-source';

/** What a child process can be asked to do. */
export interface Requests {
  plan(settings: Settings, sources: readonly string[]): Promise<Plan>;
  prepare(settings: Settings, job: Job): Promise<void>;
  execute(settings: Settings, job: Job): Promise<Execution>;
  examine(options: BackendOptions, step: Step, args: unknown[]): Promise<StepResult>;
}

export interface Request {
  readonly method: keyof Requests;
  readonly args: unknown[];
}

export type Reply = { readonly value?: unknown; readonly error?: SentError };

interface SentError {
  readonly code: string;
  readonly message: string;
  readonly source?: string;
  readonly tried?: readonly LibraryAttempt[];
}

export function failureReply(error: unknown): Reply {
  const { code = 'PROCESS_FAILED', source, tried } = (error ?? {}) as Partial<SentError>;
  return { error: { code, message: explain(error), source, tried } };
}

/** A reply's value. Its error is thrown, with the class that it had in the other process. */
export function valueOf({ value, error }: Reply): unknown {
  if (!error) return value;
  const { code, message, source = '', tried } = error;
  if (code === 'NO_DRIVER' || code === 'NO_DEVICE')
    throw new UnavailableError(code, message, tried);
  if (code === 'INVALID_SUITE') throw new SuiteError(code, source, message);
  if (code === 'INVALID_ARGUMENT') throw new ArgumentError(code, message);
  throw new WarplineError(code, message);
}
