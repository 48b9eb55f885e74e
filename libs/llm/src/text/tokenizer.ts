import { invalidArgument } from '@warpline/cuda-core';
import { checkOptions, TEMPLATE_RULES } from '../options';
import { AddedTokens } from './added-tokens';
import { bytesOfLetters } from './byte-alphabet';
import { ChatTemplate } from './chat-template';
import { createEncoder, type Encoder } from './encoders';
import type { ChatMessage, TemplateOptions } from './messages';
import { stringAt } from './string-table';
import { TokenizerThread } from './tokenizer-thread';
import { Kind, type Vocabulary } from './vocabulary';

/** Tokens that end a turn, which many files do not list beside the one that ends a text. */
const TURN_ENDS = [
  '<|eot_id|>',
  '<|eom_id|>',
  '<|end_of_text|>',
  '<|im_end|>',
  '<|endoftext|>',
  '<end_of_turn>',
];

const ENCODE_RULES = { start: 'boolean', control: 'boolean' } as const;

const WHITE_SPACE = /\p{White_Space}/u;

/** Options of {@link Tokenizer.encode}. */
export interface EncodeOptions {
  /** Starts with the tokens that the model expects before a prompt, such as `<s>`. */
  readonly start?: boolean;
  /** Reads names such as `<|im_end|>` as control tokens. Leave it off for text from users. */
  readonly control?: boolean;
}

/** Turns text into a model's tokens and back. Get one from {@link loadTokenizer} or an {@link Llm}. */
export class Tokenizer {
  /** The number of tokens. */
  readonly size: number;
  /** The tokens that end a text or a turn. */
  readonly endTokens: readonly number[];
  /** The source of the chat template, if there is one. */
  readonly chatTemplate: string | undefined;
  readonly #vocabulary: Vocabulary;
  readonly #added: AddedTokens;
  readonly #template: ChatTemplate;
  readonly #thread: TokenizerThread;
  #encoder: Encoder | undefined;

  /** @internal */
  constructor(vocabulary: Vocabulary) {
    this.#vocabulary = vocabulary;
    this.#added = new AddedTokens(vocabulary);
    this.#template = new ChatTemplate(vocabulary, this.#added);
    this.#thread = new TokenizerThread(vocabulary);
    this.size = vocabulary.kinds.length;
    this.chatTemplate = vocabulary.templates.get('default');
    const turnEnds = TURN_ENDS.flatMap((name) => this.#added.named(name)?.id ?? []);
    this.endTokens = [...new Set([...vocabulary.ends, ...turnEnds])].filter((id) => id < this.size);
  }

  /** @internal Builds the index now, rather than for the first text. */
  prepare(): Encoder {
    return (this.#encoder ??= createEncoder(this.#vocabulary));
  }

  /** The tokens of a text. By default no token is added, and no text makes a control token. */
  encode(text: string, options: EncodeOptions = {}): number[] {
    if (typeof text !== 'string') throw invalidArgument('The text', 'a string', text);
    checkOptions(options, ENCODE_RULES);
    const tokens = options.start ? [...this.#vocabulary.prefix] : [];
    return this.#encode(text, () => options.control === true, tokens);
  }

  /**
   * The prompt that asks for a conversation's next answer, by the chat template. Only the template
   * makes control tokens: a message that spells one stays text.
   */
  encodeChat(messages: readonly ChatMessage[], options: TemplateOptions = {}): number[] {
    const { text, isTemplates } = this.#template.render(messages, options);
    const tokens = this.#encode(text, isTemplates, []);
    const { prefix, startsChats } = this.#vocabulary;
    return startsChats && tokens[0] !== prefix[0] ? [...prefix, ...tokens] : tokens;
  }

  /** {@link Tokenizer.encode} on another thread, for a text that would hold up this one. */
  async encodeAsync(
    text: string,
    options: EncodeOptions & { readonly signal?: AbortSignal } = {},
  ): Promise<number[]> {
    checkOptions(options, { ...ENCODE_RULES, signal: 'signal' });
    const { signal, ...rest } = options;
    return this.#thread.run(['encode', text, rest], signal);
  }

  /** {@link Tokenizer.encodeChat} on another thread. Leave the messages as they are until it ends. */
  async encodeChatAsync(
    messages: readonly ChatMessage[],
    options: TemplateOptions & { readonly signal?: AbortSignal } = {},
  ): Promise<number[]> {
    checkOptions(options, { ...TEMPLATE_RULES, signal: 'signal' });
    const { signal, ...rest } = options;
    return this.#thread.run(['encodeChat', messages, rest], signal);
  }

  /** The text that {@link Tokenizer.encodeChat} encodes. */
  renderChat(messages: readonly ChatMessage[], options: TemplateOptions = {}): string {
    return this.#template.render(messages, options).text;
  }

  /** The text of tokens. Control tokens have none. */
  decode(tokens: Iterable<number>): string {
    const text = Buffer.concat(Array.from(tokens, (token) => this.bytesOf(token))).toString();
    return this.addsSpace ? text.replace(/^ /, '') : text;
  }

  /** The UTF-8 that a token stands for, which may be part of a character. */
  bytesOf(token: number): Uint8Array {
    const name = this.nameOf(token);
    const kind = this.#vocabulary.kinds[token];
    if (kind === Kind.byte) return Uint8Array.of(Number(name.slice(1, -1)));
    if (kind === Kind.unused || this.#added.isControl(token)) return new Uint8Array();
    if (this.#vocabulary.scheme.type === 'sentencepiece')
      return Buffer.from(name.replaceAll('▁', ' '));
    return kind === Kind.added ? Buffer.from(name) : bytesOfLetters(name);
  }

  /** A token's name in the vocabulary, such as `Ġthe` or `<|im_end|>`. A model's spare ids have none. */
  nameOf(token: number): string {
    if (!Number.isInteger(token) || token < 0)
      throw invalidArgument('A token', 'a whole number', token);
    return token < this.size ? stringAt(this.#vocabulary.names, token) : '';
  }

  /** Whether a text's first space is the tokenizer's, and no part of the text. */
  get addsSpace(): boolean {
    const { scheme } = this.#vocabulary;
    return scheme.type === 'sentencepiece' && scheme.prefix !== 'never';
  }

  #encode(text: string, allowsControl: (at: number) => boolean, tokens: number[]): number[] {
    const encode = this.prepare();
    let start = 0;
    let at = 0;
    const counts = ({ isControl }: { isControl: boolean }) => !isControl || allowsControl(at);
    while (at < text.length) {
      const token = this.#added.at(text, at, counts);
      if (!token) {
        at++;
        continue;
      }
      const strips = this.#vocabulary.strips?.get(token.id);
      let end = at;
      while (strips?.left && end > start && WHITE_SPACE.test(text[end - 1])) end--;
      if (end > start) encode(text.slice(start, end), start === 0, tokens);
      tokens.push(token.id);
      at += token.name.length;
      while (strips?.right && at < text.length && WHITE_SPACE.test(text[at])) at++;
      start = at;
    }
    if (start < text.length) encode(text.slice(start), start === 0, tokens);
    return tokens;
  }
}
