// XGrammar takes seconds to compile a string's bounded length, and allows no escape in it. So the
// grammar has a string of any length, which starts with a mark that no token can write, and we count.

/** The least and the most characters. */
export type Lengths = readonly [least: number, most: number];

const PLACEHOLDER = /"\\"warpline-length (\d+) (\d+)\\""/g;
const BODY = String.raw`counted ::= "\"" | [^"\\\x00-\x1f] counted | "\\" ["\\bfnrt] counted`;
const [QUOTE, BACKSLASH] = [0x22, 0x5c];

/** The constant that stands for the strings of some lengths. */
export const placeholderOf = ([least, most]: Lengths) => `warpline-length ${least} ${most}`;

/** A grammar in EBNF with a rule in the place of each of those constants, and the lengths by their marks. */
export function withLengths(grammar: string): { rules: string; marks: Map<string, Lengths> } {
  const marks = new Map<string, Lengths>();
  const replaced = grammar.replace(PLACEHOLDER, (_, least, most) => {
    marks.set(`\x01~${least},${most};`, [Number(least), Number(most)]);
    return String.raw`("\"\x01~${least},${most};" counted)`;
  });
  return { rules: `${replaced}\n${BODY}`, marks };
}

/** Follows one text, and keeps its counted strings to their lengths. */
export class LengthKeeper {
  #open: { lengths: Lengths; count: number; isEscaped: boolean } | undefined;

  /** `accepts` moves the grammar past a mark, if that can come next. */
  constructor(
    private readonly marks: ReadonlyMap<string, Lengths>,
    private readonly accepts: (mark: string) => boolean,
  ) {}

  /** Takes a token that the grammar has taken. */
  take(token: Uint8Array): void {
    if (this.#open) {
      const { isClosed, ...after } = this.#after(token);
      this.#open = isClosed ? undefined : { ...this.#open, ...after };
    }
    if (this.#open || token.at(-1) !== QUOTE) return;
    const lengths = [...this.marks].find(([mark]) => this.accepts(mark))?.[1];
    this.#open = lengths && { lengths, count: 0, isEscaped: false };
  }

  /** Clears the tokens that would make the open string too long, or end it too short. */
  narrow(mask: Uint32Array, tokens: readonly Uint8Array[]): void {
    if (!this.#open) return;
    const [least, most] = this.#open.lengths;
    const surelyFits = this.#open.count < least ? 0 : most - this.#open.count;
    for (let id = 0; id < tokens.length; id++) {
      if (tokens[id].length <= surelyFits) continue;
      const { count, isClosed } = this.#after(tokens[id]);
      if (count > most || (isClosed && count < least)) mask[id >> 5] &= ~(1 << id);
    }
  }

  #after(token: Uint8Array) {
    let { count = 0, isEscaped = false } = this.#open ?? {};
    for (const byte of token) {
      if (byte === QUOTE && !isEscaped) return { count, isEscaped, isClosed: true };
      if (!isEscaped && (byte & 0xc0) !== 0x80) count++;
      isEscaped = !isEscaped && byte === BACKSLASH;
    }
    return { count, isEscaped, isClosed: false };
  }
}
