import type * as Jinja from '@huggingface/jinja';
import { LimitError } from '@warpline/cuda-core';
import { type Context, createContext, runInContext } from 'node:vm';
import { LlmError, shown } from '../errors';
import { checkOptions, TEMPLATE_RULES } from '../options';
import type { AddedTokens } from './added-tokens';
import { type ChatMessage, templateInput, type TemplateOptions } from './messages';
import type { Vocabulary } from './vocabulary';

/** The deepest that tools' schemas, their arguments and variables may nest. */
const MAX_DEPTH = 64;

// A template is a program from a model's files, so its time and its ranges are limited.
const MAX_MILLISECONDS = 5000;
const MAX_RANGE = 100_000;
const PREAMBLE = '{% set range = boundedRange %}\n';

const TAG = /<\/?\w{1,40}>/y;

/** A rendered conversation. */
export interface Rendering {
  readonly text: string;
  /** Whether a control token at this position is the template's, and not a message's. */
  isTemplates(at: number): boolean;
}

/**
 * A model's Jinja templates. A rendering must tell the template's control tokens from those that
 * messages spell. So while the template runs, each character of the input that could start one is
 * replaced by a character that nothing else uses.
 */
export class ChatTemplate {
  readonly #parsed = new Map<string, Jinja.Template>();

  constructor(
    readonly vocabulary: Pick<Vocabulary, 'templates' | 'variables'>,
    readonly added: AddedTokens,
  ) {}

  render(messages: readonly ChatMessage[], options: TemplateOptions): Rendering {
    checkOptions(options, TEMPLATE_RULES);
    const input = templateInput(messages, options);
    const source = this.#sourceFor(input.tools !== null);
    const masks = new Masks();
    masks.avoid(source);
    mapStrings(input, (text) => masks.avoid(text));
    const masked = this.#run(
      source,
      mapStrings(input, (text) => this.#mask(text, source, masks)),
    );
    const text = masks.remove(masked);
    return { text, isTemplates: (at) => masked[at] === text[at] };
  }

  #sourceFor(hasTools: boolean): string {
    const { templates } = this.vocabulary;
    const source = (hasTools ? templates.get('tool_use') : undefined) ?? templates.get('default');
    if (source === undefined) {
      const message = 'The model has no chat template. Give it one, or use it to continue a text';
      throw new LlmError('CHAT_TEMPLATE', message);
    }
    if (!hasTools || /\btools\b/.test(source)) return source;
    throw new LlmError('CHAT_TEMPLATE', "The model's chat template has no place for tools");
  }

  /**
   * Every `<` is masked, because a template that cuts words out of a message could put a name
   * together. The tags that the template looks for, such as `</think>`, are left for it to find.
   */
  #mask(text: string, source: string, masks: Masks): string {
    let masked = '';
    let start = 0;
    for (let at = 0; at < text.length; at++) {
      if (!this.added.at(text, at, isControl)) {
        if (text[at] !== '<') continue;
        TAG.lastIndex = at;
        const tag = TAG.exec(text)?.[0];
        if (tag && source.includes(tag)) continue;
      }
      masked += text.slice(start, at) + masks.of(text[at]);
      start = at + 1;
    }
    return masked + text.slice(start);
  }

  #run(source: string, input: unknown): string {
    try {
      return withTimeLimit(() => {
        let template = this.#parsed.get(source);
        if (!template) this.#parsed.set(source, (template = parse(PREAMBLE + source)));
        const given = { add_generation_prompt: true, ...(input as object) };
        return template.render({ ...given, ...this.vocabulary.variables, boundedRange });
      });
    } catch (cause) {
      const message = `The chat template failed: ${shown((cause as Error).message)}`;
      throw new LlmError('CHAT_TEMPLATE', message, { cause });
    }
  }
}

/** Filters to which Python gives an undefined value as empty text, and that the library refuses it to. */
const TEXT_FILTERS = ['trim', 'upper', 'lower', 'title', 'capitalize', 'length', 'string'];

interface Node {
  type?: string;
  operand?: Node;
  filter?: { value?: string };
}

function parse(source: string): Jinja.Template {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Continuing a text needs none of it.
  const { Template } = require('@huggingface/jinja') as typeof Jinja;
  const [orEmpty] = new Template("{{ value | default('') }}").parsed.body;
  const visit = (node: Node) => {
    const children: unknown[] = node instanceof Map ? [...node] : Object.values(node);
    for (const child of children) if (child && typeof child === 'object') visit(child);
    if (node.type === 'FilterExpression' && TEXT_FILTERS.includes(node.filter?.value ?? ''))
      node.operand = { ...orEmpty, operand: node.operand };
  };
  const template = new Template(source);
  visit(template.parsed);
  return template;
}

let sandbox: Context | undefined;

/** Only a script's timeout can stop a loop on this thread. */
function withTimeLimit(run: () => string): string {
  sandbox = Object.assign(sandbox ?? createContext(), { run });
  try {
    return runInContext('run()', sandbox, { timeout: MAX_MILLISECONDS });
  } finally {
    sandbox.run = undefined;
  }
}

/** Python's `range`, within the limit of its sandbox. */
function boundedRange(...args: number[]): number[] {
  const [start, stop, step = 1] = args.length === 1 ? [0, ...args] : args;
  const length = Math.max(Math.ceil((stop - start) / step), 0);
  if (length <= MAX_RANGE) return Array.from({ length }, (_, i) => start + i * step);
  throw new RangeError(`A range may have ${MAX_RANGE} numbers at most`);
}

const isControl = (token: { isControl: boolean }) => token.isControl;

const PRIVATE_USE = /[\uE000-\uF8FF]/g;

/** Stand-ins for characters, from the private use area. Each is one code unit, like what it hides. */
class Masks {
  readonly #used = new Set<string>();
  readonly #masks = new Map<string, string>();
  readonly #hidden = new Map<string, string>();

  /** Notes the characters of a text, which cannot serve. */
  avoid(text: string): string {
    for (const [character] of text.matchAll(PRIVATE_USE)) this.#used.add(character);
    return text;
  }

  of(character: string): string {
    const known = this.#masks.get(character);
    if (known) return known;
    for (let code = 0xe000; code <= 0xf8ff; code++) {
      const mask = String.fromCharCode(code);
      if (this.#used.has(mask) || this.#hidden.has(mask)) continue;
      this.#masks.set(character, mask);
      this.#hidden.set(mask, character);
      return mask;
    }
    const message = `The messages have ${this.#used.size} different private use characters, and must leave a few of the 6400 unused`;
    throw new LimitError(message, this.#used.size, this.#used.size - 1);
  }

  remove(text: string): string {
    return text.replace(PRIVATE_USE, (character) => this.#hidden.get(character) ?? character);
  }
}

/** A copy of JSON data with every string changed, keys too, and without what is undefined. */
function mapStrings(value: unknown, change: (text: string) => string, depth = 0): unknown {
  if (typeof value === 'string') return change(value);
  if (typeof value !== 'object' || value === null) return value;
  if (depth > MAX_DEPTH) {
    throw new LimitError(
      `Tools and variables may nest ${MAX_DEPTH} deep at most`,
      depth,
      MAX_DEPTH,
    );
  }
  const inner = (item: unknown) => mapStrings(item, change, depth + 1);
  if (Array.isArray(value)) return value.map(inner);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(entries.map(([key, item]) => [change(key), inner(item)]));
}
