import { BARE, type Call, type CallFormat, callsIn } from './tool-calls';

/** What a piece of a model's text adds to its message. */
export interface Delta {
  reasoning: string;
  content: string;
  calls: Call[];
}

/** What may be in a reply. */
export interface ReplyShape {
  /** `open` where the prompt has begun the reasoning. */
  readonly reasoning: 'never' | 'may' | 'open';
  readonly tools?: {
    readonly format: CallFormat;
    readonly names: readonly string[];
    /** Whether a call counts only if it was written after {@link Reply.restartCall}. */
    readonly isStrict?: boolean;
  };
}

const [THINK, THOUGHT] = ['<think>', '</think>'];

/** Sorts a model's text, as it comes, into its reasoning, its answer and its calls of tools. */
export class Reply {
  #part: 'start' | 'reasoning' | 'answer' | 'calls';
  #held = '';
  /** Whether white space is dropped, as after a tag. */
  #trims: boolean;
  #hasAnswered = false;
  #callFormat: CallFormat | undefined;

  constructor(private readonly shape: ReplyShape) {
    this.#part = ({ never: 'answer', may: 'start', open: 'reasoning' } as const)[shape.reasoning];
    this.#trims = shape.reasoning === 'open';
    this.#callFormat = shape.tools?.isStrict ? undefined : shape.tools?.format;
  }

  /** Whether the model has begun to call a tool. */
  get isCalling(): boolean {
    return this.#part === 'calls';
  }

  /** Forgets the call that has begun. What follows is one call, as bare JSON. */
  restartCall(): void {
    [this.#held, this.#callFormat] = ['', BARE];
  }

  push(text: string, isLast: boolean): Delta {
    const delta: Delta = { reasoning: '', content: '', calls: [] };
    this.#held += text;
    if (this.#part === 'start') {
      const start = this.#held.trimStart();
      if (start.startsWith(THINK)) this.#enter('reasoning', start.slice(THINK.length));
      else if (isLast || !THINK.startsWith(start)) this.#part = 'answer';
    }
    if (this.#part === 'reasoning') {
      delta.reasoning = this.#takeBefore(THOUGHT, isLast);
      if (this.#held.startsWith(THOUGHT)) this.#enter('answer', this.#held.slice(THOUGHT.length));
    }

    const { tools } = this.shape;
    if (this.#part === 'answer') {
      const opener = tools?.format.leads && this.#hasText() ? undefined : tools?.format.opener;
      delta.content = this.#takeBefore(opener, isLast);
      this.#hasAnswered ||= delta.content !== '';
      if (opener && this.#held.startsWith(opener)) this.#part = 'calls';
    }
    if (this.#part === 'calls' && tools && isLast) {
      if (this.#callFormat) delta.calls = callsIn(this.#held, this.#callFormat, tools.names);
      if (delta.calls.length === 0) delta.content += this.#held;
    }
    return delta;
  }

  /** Whether the answer has begun with something other than the opener of a call. */
  #hasText(): boolean {
    const opener = this.shape.tools?.format.opener ?? '';
    return this.#hasAnswered || !opener.startsWith(this.#held.trimStart().slice(0, opener.length));
  }

  #enter(part: 'reasoning' | 'answer', rest: string): void {
    [this.#part, this.#held, this.#trims] = [part, rest, true];
  }

  /** Takes the text that is surely before a marker. White space just before the marker is dropped. */
  #takeBefore(marker: string | undefined, isLast: boolean): string {
    const text = this.#trims ? this.#held.trimStart() : this.#held;
    this.#trims &&= text === '';
    const found = marker === undefined ? -1 : text.indexOf(marker);
    if (found >= 0) {
      this.#held = text.slice(found);
      return text.slice(0, found).trimEnd();
    }
    let free = text;
    if (marker !== undefined && !isLast) {
      let begun = marker.length - 1;
      while (begun > 0 && !text.endsWith(marker.slice(0, begun))) begun--;
      free = text.slice(0, text.length - begun).trimEnd();
    }
    this.#held = text.slice(free.length);
    return free;
  }
}
