import { AbortError, CompileError, UnavailableError, WarplineError } from '@warpline/cuda-core';
import { CommanderError } from 'commander';

/** The flags make no sense together, in a way that the parser cannot see. */
export class UsageError extends WarplineError<'USAGE'> {
  constructor(message: string) {
    super('USAGE', message);
  }
}

/** How to end the process after an error. */
export interface Failure {
  readonly status: number;
  /** For stderr. */
  readonly text: string;
  /** For `--json`: the code, the whole message and the error's own fields. */
  readonly fields: { readonly code: string; readonly message: string };
}

const SIMULATOR_HINT = 'Use --backend sim to run on the simulated GPU.';

function twoLines(message: string): string {
  const lines = message.split('\n').filter((line) => line.trim() !== '');
  const more = lines.length > 2 ? ' (--verbose shows the rest)' : '';
  return lines.slice(0, 2).join('\n') + more;
}

function statusOf(error: Error): number {
  if (error instanceof UsageError) return 2;
  if (error instanceof UnavailableError) return 3;
  return error instanceof AbortError ? 130 : 1;
}

/** Decides what to say about an error. Only a bug in Warpline shows a stack trace. */
export function describeFailure(thrown: unknown, verbose: boolean): Failure {
  const error = asError(thrown);
  const fields: Failure['fields'] = { code: 'INTERNAL', ...error, message: error.message };
  // Warpline's errors and the system's, such as ENOENT, all have a code.
  if (!('code' in error)) return { status: 1, text: error.stack ?? error.message, fields };

  let text = verbose ? error.message : twoLines(error.message);
  if (error instanceof CompileError && verbose) text += `\n${error.log.trimEnd()}`;
  if (error instanceof AbortError) text = 'Interrupted';
  if (error instanceof UnavailableError && error.tried.length > 0 && error.code !== 'NO_NVRTC') {
    text += ` ${SIMULATOR_HINT}`;
  }
  return { status: statusOf(error), text, fields };
}

function asError(thrown: unknown): Error {
  if (thrown instanceof CommanderError) {
    const noCommand = thrown.code === 'commander.help';
    return new UsageError(noCommand ? 'Name a command.' : thrown.message.replace(/^error: /, ''));
  }
  if (!(thrown instanceof Error)) return new Error(String(thrown));
  // When cleaning up fails as well, `using` wraps the first error, which is the cause.
  return 'suppressed' in thrown ? asError(thrown.suppressed) : thrown;
}
