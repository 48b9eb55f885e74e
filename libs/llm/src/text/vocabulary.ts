import type { Utf8Strings } from '@warpline/model-cache';

/** The kinds of token, numbered as in GGUF. */
export const Kind = { normal: 1, unknown: 2, control: 3, added: 4, unused: 5, byte: 6 } as const;

/** Text is cut into words, and each byte of a word is spelt as one printable character. */
export interface ByteLevel {
  readonly type: 'byte-level';
  /** Each cuts the pieces that the one before left, into its matches and what lies between. */
  readonly patterns: readonly string[];
  /** Whether text is first put in Unicode's composed form, NFC. */
  readonly composes: boolean;
  /** Whether a word that is a token stays whole, whatever the merges would make of it. */
  readonly wholeWords: boolean;
}

/** Spaces are spelt `▁`, and a character that is no token is spelt in byte tokens. */
export interface SentencePiece {
  readonly type: 'sentencepiece';
  /** Which runs of text between added tokens get a space in front. */
  readonly prefix: 'always' | 'first' | 'never';
  /** Whether a run that starts with a space gets one more. */
  readonly doublesSpace: boolean;
}

/** A tokenizer's data, whichever format it came from. */
export interface Vocabulary {
  readonly scheme: ByteLevel | SentencePiece;
  /** Each token's name, by id. */
  readonly names: Utf8Strings;
  /** Each token's {@link Kind}. */
  readonly kinds: ArrayLike<number>;
  /** What to join first: `left right` in order, or the pair that makes the best-scoring token. */
  readonly order: { readonly merges: Utf8Strings } | { readonly scores: ArrayLike<number> };
  /** Added tokens that swallow the white space on their left or right. */
  readonly strips?: ReadonlyMap<number, { readonly left: boolean; readonly right: boolean }>;
  /** What is put before a prompt. */
  readonly prefix: readonly number[];
  /** Whether a chat gets the prefix too. GGUF files' templates often leave it to the tokenizer. */
  readonly startsChats?: boolean;
  /** The tokens that the files say end a text. */
  readonly ends: readonly number[];
  /** Stands for a byte that has no token. */
  readonly unknown?: number;
  /** The chat templates by name: `default`, and perhaps `tool_use`. */
  readonly templates: ReadonlyMap<string, string>;
  /** `bos_token` and the like, for templates. */
  readonly variables: Readonly<Record<string, string>>;
}
