import { ArgumentError, LimitError } from '@warpline/cuda-core';
import { LlmError } from '@warpline/llm';

const TYPES: Record<number, string> = {
  401: 'authentication_error',
  403: 'permission_error',
  429: 'rate_limit_error',
  500: 'server_error',
  503: 'server_error',
};

/** An error for a client, in the protocol's form. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    readonly reason: string,
    message: string,
    readonly param: string | null = null,
  ) {
    super(message);
  }

  get body(): object {
    const { status, message, param, reason: code } = this;
    return { error: { message, type: TYPES[status] ?? 'invalid_request_error', param, code } };
  }

  response(): Response {
    const { status } = this;
    const headers = new Headers(status === 429 || status === 503 ? { 'Retry-After': '1' } : {});
    if (status === 401) headers.set('WWW-Authenticate', 'Bearer');
    return Response.json(this.body, { status, headers });
  }
}

/** The refusal of a parameter's value. */
export const invalid = (param: string, problem: string) =>
  new Refusal(400, 'invalid_value', `${param}: ${problem}`, param);

/** The refusal of a parameter that is valid, but that cannot be honoured. */
export const unsupported = (param: string, why = 'is not supported') =>
  new Refusal(400, 'unsupported_parameter', `${param} ${why}`, param);

/** What to tell a client of an error that its request or the load caused. Others are the server's. */
export function refusalFor(error: unknown): Refusal | undefined {
  if (error instanceof Refusal) return error;
  if (error instanceof ArgumentError || error instanceof LimitError) {
    return new Refusal(400, 'invalid_value', error.message);
  }
  if (!(error instanceof LlmError)) return undefined;
  if (error.code === 'CONTEXT_EXCEEDED')
    return new Refusal(400, 'context_length_exceeded', error.message);
  if (error.code === 'CHAT_TEMPLATE')
    return new Refusal(400, 'invalid_value', error.message, 'messages');
  return error.code === 'NO_MEMORY' ? new Refusal(503, 'out_of_memory', error.message) : undefined;
}
