/** What a server accepts. */
export interface Limits {
  /** The size of a request's body. The default is 4 MiB. */
  readonly bodyBytes: number;
  /** The size of a JSON Schema, as JSON text. The default is 64 KiB. */
  readonly schemaBytes: number;
  /** Requests that are waiting or under way. The default is 256. */
  readonly requests: number;
  /** The tokens of one answer. The default is 32,768. */
  readonly outputTokens: number;
  /** The answers to one request: `n`, times its prompts. The default is 16. */
  readonly choices: number;
  /** The log-probabilities of one request: its answers' tokens, each with its alternatives. The default is 131,072. */
  readonly logprobs: number;
}

export const DEFAULT_LIMITS: Limits = {
  bodyBytes: 4 * 2 ** 20,
  schemaBytes: 64 * 2 ** 10,
  requests: 256,
  outputTokens: 32_768,
  choices: 16,
  logprobs: 2 ** 17,
};

/** How deep a request's JSON may nest. */
export const MAX_DEPTH = 48;

/** A text with more characters than this for each place in the context is not even tokenized. */
export const MAX_CHARACTERS_A_TOKEN = 16;

/** A request with more characters is tokenized on another thread. One long word takes microseconds for each. */
export const MAX_INLINE_CHARACTERS = 2 ** 14;

/** How long a client may take to send its body, or leave a finished answer unread. */
export const STALL_MS = 60_000;
