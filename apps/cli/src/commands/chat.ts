import { createInterface } from 'node:readline';
import { AbortError, WarplineError } from '@warpline/cuda-core';
import type { ChatMessage, Finish, Llm } from '@warpline/llm';
import { backendTitle } from '../backend';
import type { CommandDefinition } from '../command';
import { integer } from '../flag-values';
import { watchForInterruption } from '../interruption';
import {
  addTextFlags,
  generateOptions,
  readGeneration,
  type TextOptions,
  withLlm,
} from '../language-model';
import { printProblem } from '../terminal';

interface ChatOptions extends TextOptions {
  readonly prompt?: string;
  readonly system?: string;
}

/** The messages so far. A turn that fails leaves them as they were. */
class Conversation {
  messages: ChatMessage[] = [];
  /** Why the last answer ended. */
  finish: Finish | null = null;

  constructor(
    readonly llm: Llm,
    readonly options: ChatOptions,
  ) {
    this.clear();
  }

  clear(): void {
    const { system } = this.options;
    this.messages = system === undefined ? [] : [{ role: 'system', content: system }];
  }

  async say(content: string, signal: AbortSignal): Promise<void> {
    const asked: ChatMessage[] = [...this.messages, { role: 'user', content }];
    const generation = this.llm.chat(asked, generateOptions(this.options, signal));
    const { text, finish } = await readGeneration(generation, this.options.json === true);
    if (finish === 'length' && !this.options.json) {
      console.error('The answer was cut short, by --tokens or by the end of the context.');
    }
    this.finish = finish;
    this.messages = [...asked, { role: 'assistant', content: text }];
  }
}

/** Answers each line of the input. At a terminal, Ctrl-C or a full context ends only a turn. */
async function converse(conversation: Conversation, signal: AbortSignal): Promise<void> {
  const { isTTY } = process.stdin;
  const output = isTTY ? process.stderr : undefined;
  const lines = createInterface({ input: process.stdin, output, signal });
  let turn: AbortController | undefined;
  let isOpen = true;
  lines.on('close', () => (isOpen = false));
  lines.on('SIGINT', () => (turn ? turn.abort() : process.emit('SIGINT', 'SIGINT')));

  try {
    lines.prompt();
    for await (const line of lines) {
      turn = new AbortController();
      try {
        if (line.trim() === '/clear') conversation.clear();
        else if (line.trim()) await conversation.say(line, AbortSignal.any([signal, turn.signal]));
      } catch (error) {
        const isFull = error instanceof WarplineError && error.code === 'CONTEXT_EXCEEDED';
        if (isFull && isTTY) printProblem(`${error.message}. Type /clear to start again`);
        else if (!turn.signal.aborted) throw error;
      }
      turn = undefined;
      if (isOpen) lines.prompt();
    }
  } finally {
    lines.close();
  }
  if (signal.aborted) throw new AbortError(signal);
}

/** `warpline chat` */
export const chatCommand: CommandDefinition<ChatOptions> = {
  name: 'chat',
  summary: 'Talk with a language model',
  configure(command) {
    command
      .option('--prompt <text>', 'answer this one message, and end')
      .option('--system <text>', 'the system message')
      .option('--tokens <n>', 'the most tokens in an answer', integer(), 8192)
      .option('--chat-template <file>', "a Jinja template to use in place of the model's");
    addTextFlags(command);
  },

  async run(options) {
    using interruption = watchForInterruption();
    const { signal } = interruption;
    return await withLlm(options, signal, async (llm, cuda) => {
      const conversation = new Conversation(llm, options);
      if (options.prompt !== undefined) await conversation.say(options.prompt, signal);
      else {
        // A template that cannot work is reported before anything is typed.
        llm.tokenizer.renderChat([...conversation.messages, { role: 'user', content: '' }]);
        if (process.stdin.isTTY) {
          console.error(`On ${backendTitle(cuda)}. /clear starts again, and Ctrl-D ends.`);
        }
        await converse(conversation, signal);
      }
      const messages = conversation.messages.map(({ role, content }) => ({ role, content }));
      const text = messages.findLast(({ role }) => role === 'assistant')?.content ?? '';
      return {
        report: { backend: cuda.backend, text, finish: conversation.finish, messages },
        text: () => text,
        streamed: true,
      };
    });
  },
};
