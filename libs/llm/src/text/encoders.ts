import { LETTER_OF_BYTE } from './byte-alphabet';
import { Merger } from './merger';
import type { ByteLevel, SentencePiece, Vocabulary } from './vocabulary';
import { compilePattern } from './word-patterns';

/** Appends the tokens of a run of text that holds no added token. */
export type Encoder = (text: string, isFirst: boolean, tokens: number[]) => void;

/** Indexes a vocabulary, which is most of the work of loading one. */
export function createEncoder(vocabulary: Vocabulary): Encoder {
  const { scheme } = vocabulary;
  const merger = new Merger(vocabulary);
  return scheme.type === 'byte-level'
    ? byteLevel(scheme, merger)
    : sentencePiece(scheme, merger, vocabulary);
}

function byteLevel({ patterns, composes, wholeWords }: ByteLevel, merger: Merger): Encoder {
  const cutters = patterns.map(compilePattern);
  // Some vocabularies lack a few bytes, and the original tokenizers drop those too.
  const letters = LETTER_OF_BYTE.map((letter) => (merger.find(letter) < 0 ? '' : letter));
  const encodeWord = (text: string) => {
    let spelling = '';
    for (const byte of Buffer.from(text)) spelling += letters[byte];
    const word = Buffer.from(spelling);
    const whole = wholeWords ? merger.tokenOf(word, 0, word.length) : -1;
    if (whole >= 0) return [whole];
    const ids: number[] = [];
    merger.merge(word, (start, end) => ids.push(merger.tokenOf(word, start, end)));
    return ids.filter((id) => id >= 0);
  };
  return (text, _, tokens) => {
    let words = [composes ? compose(text) : text];
    for (const cutter of cutters)
      words = words.flatMap((word) => word.split(cutter).filter(Boolean));
    encodeWords(words, encodeWord, tokens);
  };
}

function encodeWords(words: string[], encodeWord: (word: string) => number[], tokens: number[]) {
  const known = new Map<string, number[]>();
  for (const word of words) {
    let ids = known.get(word);
    if (!ids) known.set(word, (ids = encodeWord(word)));
    for (const id of ids) tokens.push(id);
  }
}

/** NFC sorts a run of accents in quadratic time, so runs longer than any script's are cut. */
function compose(text: string): string {
  const parts = text.split(/(\p{M}{64})/u);
  return parts.map((part) => part.normalize()).join('');
}

function sentencePiece(scheme: SentencePiece, merger: Merger, vocabulary: Vocabulary): Encoder {
  const byteTokens = Array.from({ length: 256 }, (_, byte) => {
    const id = merger.find(`<0x${byte.toString(16).toUpperCase().padStart(2, '0')}>`);
    return id < 0 ? (vocabulary.unknown ?? -1) : id;
  });
  const encodeWord = (text: string) => {
    const word = Buffer.from(text);
    const ids: number[] = [];
    merger.merge(word, (start, end) => {
      const id = merger.tokenOf(word, start, end);
      if (id >= 0) ids.push(id);
      else for (let i = start; i < end; i++) ids.push(byteTokens[word[i]]);
    });
    return ids.filter((id) => id >= 0);
  };
  const cutter = safeCuts(vocabulary.names);
  return (text, isFirst, tokens) => {
    const spelling = text.replaceAll(' ', '▁');
    const isDue = scheme.prefix === 'always' || (scheme.prefix === 'first' && isFirst);
    const prefix = isDue && (scheme.doublesSpace || !spelling.startsWith('▁')) ? '▁' : '';
    encodeWords((prefix + spelling).split(cutter), encodeWord, tokens);
  };
}

/**
 * SentencePiece merges a whole text as one word. It is many times quicker, and the same, to cut it
 * before each space that follows an ASCII character after which no token has a space.
 */
function safeCuts({ bytes, starts, ends }: Vocabulary['names']): RegExp {
  const safe = new Set(Array(128).keys());
  for (let id = 0; id < starts.length; id++) {
    for (let i = starts[id] + 1; i < ends[id] - 2; i++) {
      const isSpace = bytes[i] === 0xe2 && bytes[i + 1] === 0x96 && bytes[i + 2] === 0x81;
      if (isSpace) safe.delete(bytes[i - 1]);
    }
  }
  const escapes = Array.from(safe, (code) => `\\x${code.toString(16).padStart(2, '0')}`);
  return new RegExp(`(?<=[${escapes.join('')}])(?=▁)`);
}
