import type { Metadata } from '@warpline/model-cache';
import TinyQueue from 'tinyqueue';
import { unsupported } from './architecture';

/** Values of `tokenizer.ggml.token_type`. Tokens of the other types stand for no text. */
const [NORMAL, USER_DEFINED, BYTE] = [1, 4, 6];
const SPACE = '▁';

/** A run of the text that is being merged into tokens. One that was merged away is empty. */
interface Piece {
  text: string;
  readonly start: number;
  previous?: Piece;
  next?: Piece;
}

interface Merge {
  readonly left: Piece;
  readonly text: string;
  readonly score: number;
}

/** The SentencePiece tokenizer that a GGUF file carries. */
export class Tokenizer {
  /** The token that ends a text. */
  readonly end: number;
  /** Whether a space is put before the text, so that its first word is like the others. */
  readonly addsSpace: boolean;
  /** The UTF-8 that each token stands for. */
  readonly bytes: readonly Uint8Array[];
  readonly #prefix: readonly number[];
  readonly #scores: readonly number[];
  readonly #idOfText = new Map<string, number>();
  readonly #idOfByte: number[];

  constructor(metadata: Metadata) {
    const kind = metadata.string('tokenizer.ggml.model');
    if (kind !== 'llama') throw unsupported('tokenizer', kind, 'expected llama (SentencePiece)');

    const start = metadata.number('tokenizer.ggml.bos_token_id', 1);
    this.#prefix = metadata.boolean('tokenizer.ggml.add_bos_token', true) ? [start] : [];
    this.end = metadata.number('tokenizer.ggml.eos_token_id', 2);
    this.addsSpace = metadata.boolean('tokenizer.ggml.add_space_prefix', true);
    this.#scores = metadata.numbers('tokenizer.ggml.scores');
    this.#idOfByte = Array(256).fill(metadata.number('tokenizer.ggml.unknown_token_id', 0));

    const types = metadata.numbers('tokenizer.ggml.token_type');
    this.bytes = metadata.strings('tokenizer.ggml.tokens').map((text, id) => {
      if (types[id] === BYTE) {
        const byte = Number(text.slice(1, -1)); // From a name such as <0x0A>.
        this.#idOfByte[byte] = id;
        return Uint8Array.of(byte);
      }
      if (types[id] !== NORMAL && types[id] !== USER_DEFINED) return new Uint8Array();
      this.#idOfText.set(text, id);
      return Buffer.from(text.replaceAll(SPACE, ' '));
    });
  }

  /** The tokens of a prompt. Characters that the vocabulary lacks are spelt in bytes. */
  encode(text: string): number[] {
    const spaced = text && this.addsSpace ? ` ${text}` : text;
    const ids = this.#merge(spaced.replaceAll(' ', SPACE)).flatMap(
      (piece) =>
        this.#idOfText.get(piece) ?? Array.from(Buffer.from(piece), (byte) => this.#idOfByte[byte]),
    );
    return [...this.#prefix, ...ids];
  }

  /** Starts from characters, and keeps joining the neighbours that make the best-scoring token. */
  #merge(text: string): string[] {
    const merges = new TinyQueue<Merge>(
      [],
      (a, b) => b.score - a.score || a.left.start - b.left.start,
    );
    const link = (left?: Piece, right?: Piece) => {
      if (left) left.next = right;
      if (right) right.previous = left;
      if (!left || !right) return;
      const joined = left.text + right.text;
      const id = this.#idOfText.get(joined);
      if (id !== undefined) merges.push({ left, text: joined, score: this.#scores[id] });
    };
    const pieces = Array.from(text, (character, start): Piece => ({ text: character, start }));
    pieces.forEach((piece, i) => link(piece, pieces[i + 1]));

    for (let merge = merges.pop(); merge; merge = merges.pop()) {
      const { left } = merge;
      const right = left.next;
      if (!left.text || !right || left.text + right.text !== merge.text) continue;
      [left.text, right.text] = [merge.text, ''];
      link(left.previous, left);
      link(left, right.next);
    }
    return pieces.flatMap((piece) => piece.text || []);
  }
}
