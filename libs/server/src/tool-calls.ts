import { randomUUID } from 'node:crypto';

/** A call of a tool, with its arguments as JSON. */
export interface Call {
  readonly name: string;
  readonly arguments: string;
}

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|(-?\d[\d.eE+-]*)/gs;
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([^"]*)"`, 'g');

/** Parses JSON, but keeps each number as its marked text, since a double would round a long one. */
function parseExact(json: string) {
  JSON.parse(json);
  return JSON.parse(
    json.replace(STRING_OR_NUMBER, (all, number) => (number ? `"${MARK}${number}"` : all)),
  );
}

/** How a family of models asks for tools. */
export interface CallFormat {
  /** What the calls start with. */
  readonly opener: string;
  /** What models write between it and the JSON. */
  readonly gap?: string;
  /** Whether it counts only at the start of the answer. */
  readonly leads?: boolean;
  /** The calls in the text from the opener on. It may throw. */
  parse(text: string): unknown[];
}

/** Qwen's and Hermes': each call is JSON between tags. */
const TAGGED: CallFormat = {
  opener: '<tool_call>',
  gap: '\n',
  parse(text) {
    // A tag inside one of the JSON's strings does not end the call.
    const parts = text.match(/"(?:[^"\\]|\\.)*"|<\/?tool_call>|[^"<]+|["<]/gs) ?? [];
    const joined = parts.map((part) =>
      part === '<tool_call>' ? ',' : part === '</tool_call>' ? '' : part,
    );
    return parseExact(`[${joined.join('').slice(1)}]`);
  },
};

/** Llama 3's, and any model's when the call is forced: the whole answer is one call. */
export const BARE: CallFormat = { opener: '{', leads: true, parse: (text) => [parseExact(text)] };

/** Mistral's: a JSON list, or in later models a name and then its arguments, for each call. */
const MISTRAL: CallFormat = {
  opener: '[TOOL_CALLS]',
  parse: (text) =>
    text
      .split('[TOOL_CALLS]')
      .slice(1)
      .flatMap((part) => {
        const [, name, json] = /^([\w-]+)(?:\[CALL_ID\]\w+)?\[ARGS\](.*)$/s.exec(part) ?? [];
        return name ? { name, arguments: parseExact(json) } : parseExact(part);
      }),
};

/** Tokens that a format needs to see, and that some vocabularies give no text. */
export const MARKERS = new Set(
  '<think> </think> <tool_call> </tool_call> [TOOL_CALLS] [CALL_ID] [ARGS]'.split(' '),
);

/** The format that a chat template teaches its model, if it is a known one. */
export function formatOf(template: string): CallFormat | undefined {
  if (template.includes('<tool_call>')) return template.includes('"arguments') ? TAGGED : undefined;
  if (template.includes('[TOOL_CALLS]')) return MISTRAL;
  return template.includes('"parameters": dictionary') ? BARE : undefined;
}

/** The calls in a text. There are none unless all of it is calls of the tools that were offered. */
export function callsIn(text: string, format: CallFormat, names: readonly string[]): Call[] {
  try {
    const written = format.parse(text) as {
      name: string;
      arguments?: unknown;
      parameters?: unknown;
    }[];
    const calls = written.map((call) => ({
      name: call.name,
      arguments: JSON.stringify(call.arguments ?? call.parameters ?? {}).replace(MARKED, '$1'),
    }));
    const isValid = (call: Call) => names.includes(call.name) && call.arguments.startsWith('{');
    return calls.every(isValid) ? calls : [];
  } catch {
    return [];
  }
}
