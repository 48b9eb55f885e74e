import type { ByteLevel } from './vocabulary';

// The patterns are part of each vocabulary, and are written as tokenizer.json has them.
const ENDINGS = `'s|'t|'re|'ve|'m|'ll|'d`;
const LEAD = String.raw`[^\r\n\p{L}\p{N}]?`;
const SPACES = String.raw`\s*[\r\n]+|\s+(?!\S)|\s+`;
const UPPER = String.raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`;
const LOWER = String.raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}]`;
const withDigits = (digits: string) =>
  String.raw`(?i:${ENDINGS})|${LEAD}\p{L}+|${digits}| ?[^\s\p{L}\p{N}]+[\r\n]*|${SPACES}`;

/** Each digit by itself. */
export const DIGIT = String.raw`\p{N}`;
/** The pattern that byte-level vocabularies have unless they name another. */
export const GPT2 = String.raw`${ENDINGS}| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;
const LLAMA3 = withDigits(`${DIGIT}{1,3}`);
const QWEN2 = withDigits(DIGIT);
const TEKKEN = String.raw`${LEAD}${UPPER}*${LOWER}+|${LEAD}${UPPER}+${LOWER}*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|${SPACES}`;

/** The patterns that are run. Another could mean something else in JavaScript, or never end. */
export const KNOWN_PATTERNS = [DIGIT, GPT2, LLAMA3, QWEN2, TEKKEN];

/** What a value of GGUF's `tokenizer.ggml.pre` stands for. */
export interface Preset extends Partial<ByteLevel> {
  readonly names: readonly string[];
  readonly patterns: readonly string[];
  /** Whether prompts get the start token, where the file does not say. */
  readonly starts?: boolean;
}

/** The values that are implemented. */
export const PRESETS: readonly Preset[] = [
  {
    names: ['llama-bpe', 'llama3', 'llama-v3'],
    patterns: [LLAMA3],
    wholeWords: true,
    starts: true,
  },
  { names: ['tekken'], patterns: [TEKKEN], wholeWords: true, starts: true },
  { names: ['qwen2', 'deepseek-r1-qwen'], patterns: [QWEN2], composes: true },
  { names: ['smollm', 'starcoder', 'refact', 'command-r'], patterns: [DIGIT, GPT2] },
  { names: ['smaug-bpe', 'dbrx'], patterns: [LLAMA3] },
  { names: ['gpt-2'], patterns: [GPT2] },
  { names: ['mpt', 'olmo'], patterns: [GPT2], composes: true },
];

/** A known pattern for `String.split`, with the meaning that it has in the Python tokenizers. */
export function compilePattern(pattern: string): RegExp {
  // Node 20 has no `(?i:`. The long s is the one other character that folds to one of these.
  const anyCase = (letter: string) =>
    `[${letter}${letter.toUpperCase()}${letter === 's' ? 'ſ' : ''}]`;
  const source = pattern
    .replace(`(?i:${ENDINGS})`, ENDINGS.replace(/[a-z]/g, anyCase))
    // JavaScript's `\s` has the byte order mark, and lacks U+0085.
    .replaceAll('\\s', '\\p{White_Space}')
    .replaceAll('\\S', '\\P{White_Space}');
  return new RegExp(`(${source})`, 'u');
}
