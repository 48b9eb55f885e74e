import { WarplineError } from '@warpline/cuda-core';
import { inspect } from 'node:util';

/** A model cannot be run, or a request cannot be given to it. */
export class LlmError extends WarplineError<
  | 'UNSUPPORTED_MODEL'
  | 'MALFORMED_MODEL'
  | 'CONTEXT_EXCEEDED'
  | 'CHAT_TEMPLATE'
  | 'NOT_FINITE'
  | 'NO_MEMORY'
> {
  /** With `CONTEXT_EXCEEDED`, the tokens in the prompt. */
  declare readonly value?: number;
  /** With `CONTEXT_EXCEEDED`, the most that a sequence may have. */
  declare readonly limit?: number;

  /** @internal */
  constructor(
    code: LlmError['code'],
    message: string,
    { cause, ...details }: Pick<LlmError, 'value' | 'limit'> & ErrorOptions = {},
  ) {
    super(code, message, cause === undefined ? {} : { cause });
    Object.assign(this, details);
  }
}

/** A value from a file or a caller, made short and safe for a message. */
export function shown(value: unknown): string {
  const text = inspect(value, {
    depth: 1,
    breakLength: Infinity,
    maxArrayLength: 4,
    maxStringLength: 160,
  });
  return text.slice(0, 240).replace(/[\p{Cc}\p{Bidi_Control}]/gu, '\uFFFD');
}

/** The refusal of something in a model that is not implemented. */
export function unsupported(what: string, value: unknown, choices?: Iterable<string>): LlmError {
  const advice = choices ? `. Supported: ${[...choices].join(', ')}` : '';
  return new LlmError('UNSUPPORTED_MODEL', `Unsupported ${what}: ${shown(value)}${advice}`);
}

/** The refusal of a model whose parts are missing, or disagree. */
export function malformed(problem: string, cause?: unknown): LlmError {
  return new LlmError('MALFORMED_MODEL', `The model cannot be run: ${problem}`, { cause });
}
