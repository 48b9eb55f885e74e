import { type Position, PtxSyntaxError } from '../errors';

/** A directive is any word with a leading dot, so types and instruction modifiers are too. */
export type TokenKind = 'word' | 'directive' | 'number' | 'string' | 'symbol' | 'end';

const TOKENS: readonly (readonly [TokenKind, RegExp])[] = [
  ['word', /[A-Za-z_$][\w$]*|%[\w$]+/y],
  ['number', /(?:\d+(?:\.\d*)?|\.\d+)[eE][+-]?\d+|\d+\.\d*|\.\d+(?!\w)|\d\w*/y],
  ['directive', /\.\w+(?:::\w+){0,8}/y],
  ['symbol', /<<|>>|<=|>=|==|!=|&&|\|\||[^"]/y],
];
const WORD_AHEAD = /\s*(?!WARP_SZ)[A-Za-z_$%]/y;
const PLAIN_ITEM = /(?:0|[1-9]\d{0,17}),/y;
const LINE_MARKER = /#\s*(?:line\b|\d)/y;
const BRACE_OR_HIDING_PLACE = /[{}"/\n]/g;
const [TAB, NEWLINE, RETURN, SPACE, HASH, STAR, SLASH, BOM] = [9, 10, 13, 32, 35, 42, 47, 0xfeff];

/** Reads PTX one token at a time. The current token is `kind` and `text`. */
export class Lexer {
  kind: TokenKind = 'end';
  text = '';
  private readonly source: string;
  private start = 0;
  private offset = 0;
  private line = 1;
  private lineStart = 0;

  constructor(source: string) {
    // Compilers hand PTX over as a C string.
    const terminator = source.indexOf('\0');
    this.source = terminator < 0 ? source : source.slice(0, terminator);
    this.next();
  }

  get position(): Position {
    return { line: this.line, column: this.start - this.lineStart + 1 };
  }

  /** Moves on, and returns the text of the token that was current. */
  next(): string {
    const previous = this.text;
    this.skipBlanks();
    this.start = this.offset;
    this.kind = this.scan();
    this.text = this.source.slice(this.start, this.offset);
    return previous;
  }

  is(kind: TokenKind): boolean {
    return this.kind === kind;
  }

  at(text: string): boolean {
    return this.text === text;
  }

  /** Whether a name comes next, which tells `!p` from the constant `!0`. */
  isBeforeWord(): boolean {
    WORD_AHEAD.lastIndex = this.offset;
    return WORD_AHEAD.test(this.source);
  }

  /** Whether the token is a small decimal number and all of a list's item, as in a large table. */
  isAtPlainItem(): boolean {
    PLAIN_ITEM.lastIndex = this.start;
    return PLAIN_ITEM.test(this.source);
  }

  accept(text: string): boolean {
    if (this.text !== text) return false;
    this.next();
    return true;
  }

  expect(text: string): void {
    if (!this.accept(text)) this.unexpected(`'${text}'`);
  }

  take(kind: TokenKind, wanted: string): string {
    if (this.kind !== kind) this.unexpected(wanted);
    return this.next();
  }

  /** Reads items separated by commas, up to and including `close`. */
  list<T>(close: string, item: () => T): T[] {
    const items: T[] = [];
    this.each(close, () => items.push(item()));
    return items;
  }

  /** As {@link list}, where the items are not kept. */
  each(close: string, item: () => void): void {
    if (this.accept(close)) return;
    do item();
    while (this.accept(','));
    this.expect(close);
  }

  /** Skips from the current `{` past its `}`, without making tokens of what is between. */
  skipBraces(): void {
    const opening = this.position;
    for (let depth = 1; depth > 0;) {
      BRACE_OR_HIDING_PLACE.lastIndex = this.offset;
      if (!BRACE_OR_HIDING_PLACE.test(this.source)) this.fail("this '{' is never closed", opening);
      this.offset = BRACE_OR_HIDING_PLACE.lastIndex - 1;
      this.skipBlanks();
      this.start = this.offset;
      const character = this.source[this.offset];
      if (character === '"') this.scanString();
      else this.offset++;
      if (character === '{') depth++;
      if (character === '}') depth--;
    }
    this.next();
  }

  unexpected(wanted: string): never {
    const found = this.kind === 'end' ? 'the end of the text' : `'${this.text.slice(0, 40)}'`;
    this.fail(`expected ${wanted} but found ${found}`);
  }

  fail(problem: string, at = this.position): never {
    throw new PtxSyntaxError(problem, at);
  }

  /** Refuses a value above one of the stated limits. */
  limit(what: string, value: number, limit: number): void {
    if (value <= limit) return;
    const problem = `${what} is ${value}, above the limit of ${limit}`;
    throw new PtxSyntaxError(problem, this.position, 'PTX_LIMIT');
  }

  private scan(): TokenKind {
    if (this.offset >= this.source.length) return 'end';
    if (this.source[this.offset] === ',') {
      this.offset++;
      return 'symbol';
    }
    for (const [kind, pattern] of TOKENS) {
      pattern.lastIndex = this.offset;
      if (!pattern.test(this.source)) continue;
      this.offset = pattern.lastIndex;
      return kind;
    }
    this.scanString();
    return 'string';
  }

  private scanString(): void {
    for (this.offset++; this.source[this.offset] !== '"'; this.offset++) {
      if (this.source[this.offset] === '\\') this.offset++;
      const character = this.source[this.offset];
      if (character === undefined || character === '\n') this.fail('this string is never closed');
    }
    this.offset++;
  }

  private skipBlanks(): void {
    const { source } = this;
    for (;;) {
      const code = source.charCodeAt(this.offset);
      const following = code === SLASH ? source.charCodeAt(this.offset + 1) : 0;
      if (code === SPACE || (code >= TAB && code <= RETURN) || code === BOM) {
        this.advanceTo(this.offset + 1);
      } else if (following === SLASH || (code === HASH && this.atLineMarker())) {
        const end = source.indexOf('\n', this.offset);
        this.offset = end < 0 ? source.length : end;
      } else if (following === STAR) {
        this.start = this.offset;
        const end = source.indexOf('*/', this.offset + 2);
        if (end < 0) this.fail('this comment is never closed');
        this.advanceTo(end + 2);
      } else return;
    }
  }

  private atLineMarker(): boolean {
    LINE_MARKER.lastIndex = this.offset;
    return LINE_MARKER.test(this.source);
  }

  private advanceTo(end: number): void {
    while (this.offset < end) {
      if (this.source.charCodeAt(this.offset++) !== NEWLINE) continue;
      this.line++;
      this.lineStart = this.offset;
    }
  }
}
