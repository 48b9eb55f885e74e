import { WarplineError } from '@warpline/cuda-core';

/** A model cannot be run, or a request cannot be given to it. */
export class LlmError extends WarplineError<
  'UNSUPPORTED_MODEL' | 'MALFORMED_MODEL' | 'CONTEXT_EXCEEDED' | 'CHAT_TEMPLATE'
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
