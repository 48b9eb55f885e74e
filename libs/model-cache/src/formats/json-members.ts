import { ModelFileError, tooLarge } from '../errors';
import { MAX_NESTING } from './header';

const [QUOTE, BACKSLASH, COMMA] = [0x22, 0x5c, 0x2c];
const [OPEN_BRACKET, CLOSE_BRACKET, OPEN_BRACE, CLOSE_BRACE] = [0x5b, 0x5d, 0x7b, 0x7d];

/** Parsing takes up to 30 bytes of heap for each character. A tensor's record has about 100. */
const MAX_COMPOUND_LENGTH = 2 ** 20;

/** A tensor's usual record, which is stepped over at once: a few strings and lists of sizes. */
const PLAIN_RECORD = /\{(?:"\w*"|\[[\d, ]{0,256}\]|[:, ]){1,24}\}/y;

/**
 * Calls `visit` with each key of a JSON object and the text of its value, for `parseJson`.
 *
 * `JSON.parse` on the whole would hide a repeated key, and builds a dictionary of half a million
 * properties in worse than linear time. So this finds only where the members begin and end.
 */
export function forEachMember(
  path: string,
  text: string,
  visit: (key: string, valueText: string) => void,
): void {
  const expect = (at: number, token: string): number => {
    if (text[at] === token) return skipSpace(text, at + 1);
    throw invalidJson(path, `expected ${token} at character ${at}`);
  };
  let at = expect(skipSpace(text, 0), '{');
  for (let first = true; text[at] !== '}'; first = false) {
    if (!first) at = expect(at, ',');
    expect(at, '"');
    const keyEnd = endOfString(text, at);
    const valueStart = expect(skipSpace(text, keyEnd), ':');
    const valueEnd = endOfValue(path, text, valueStart);
    visit(parseJson(path, text.slice(at, keyEnd)) as string, text.slice(valueStart, valueEnd));
    at = valueEnd;
  }
  at = expect(at, '}');
  if (at < text.length) throw invalidJson(path, `unexpected text at character ${at}`);
}

/** `JSON.parse`, with an error that names the file. An array or an object must be short. */
export function parseJson(path: string, text: string): unknown {
  if (text.length > MAX_COMPOUND_LENGTH && !text.startsWith('"')) {
    throw tooLarge(path, 'the length of an array or object', text.length, MAX_COMPOUND_LENGTH);
  }
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalidJson(path, (error as Error).message);
  }
}

/** Decodes JSON text, refusing bytes that would turn into other names than the writer's. */
export function decodeJson(path: string, bytes: Uint8Array, encoding = 'utf-8'): string {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw invalidJson(path, `the text is not ${encoding}`);
  }
}

function invalidJson(path: string, reason: string): ModelFileError {
  return new ModelFileError('MALFORMED', path, `invalid JSON: ${reason}`);
}

function skipSpace(text: string, at: number): number {
  while (text[at] === ' ' || text[at] === '\n' || text[at] === '\r' || text[at] === '\t') at++;
  return at;
}

function endOfString(text: string, at: number): number {
  while ((at = text.indexOf('"', at + 1)) >= 0) {
    let backslashes = 0;
    while (text.charCodeAt(at - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at + 1;
  }
  return text.length + 1;
}

function endOfValue(path: string, text: string, at: number): number {
  PLAIN_RECORD.lastIndex = at;
  if (PLAIN_RECORD.test(text)) at = PLAIN_RECORD.lastIndex;
  for (let depth = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      at = endOfString(text, at) - 1;
    } else if (code === OPEN_BRACE || code === OPEN_BRACKET) {
      if (++depth > MAX_NESTING) throw tooLarge(path, "the JSON's nesting", depth, MAX_NESTING);
    } else if (code === CLOSE_BRACE || code === CLOSE_BRACKET) {
      if (depth-- === 0) return at;
    } else if (code === COMMA && depth === 0) {
      return at;
    }
  }
  throw invalidJson(path, 'it ends inside a value, so the file may be truncated');
}
