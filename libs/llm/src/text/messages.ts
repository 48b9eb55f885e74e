import { invalidArgument } from '@warpline/cuda-core';
import { isRecord } from '../model/settings';

/** A function that the model may ask for. */
export interface Tool {
  /** What the model calls it. */
  readonly name: string;
  /** What it does, and when to use it. */
  readonly description?: string;
  /** A JSON Schema of its arguments. */
  readonly parameters?: object;
}

/** A use of a {@link Tool} that the model asked for. */
export interface ToolCall {
  /** Ties it to the message that holds its result. */
  readonly id?: string;
  /** The tool's name. */
  readonly name: string;
  /** Its arguments, parsed. */
  readonly arguments: object;
}

/** One turn of a conversation. */
export interface ChatMessage {
  /** Who speaks. */
  readonly role: 'system' | 'user' | 'assistant' | 'tool';
  /** What is said. */
  readonly content: string;
  /** What the assistant thought before it answered. */
  readonly reasoning?: string;
  /** The tools that the assistant asked for. */
  readonly toolCalls?: readonly ToolCall[];
  /** In a tool's message, the id of the call that it answers. */
  readonly toolCallId?: string;
}

/** What a chat template is given besides the messages. */
export interface TemplateOptions {
  /** The tools to offer the model. */
  readonly tools?: readonly Tool[];
  /** The template's own variables, such as `{ enable_thinking: false }` for Qwen3. */
  readonly variables?: Readonly<Record<string, unknown>>;
}

const ROLES = ['system', 'user', 'assistant', 'tool'];

/** Checks a conversation, and gives it the names that transformers gives templates. */
export function templateInput(messages: readonly ChatMessage[], options: TemplateOptions) {
  if (!Array.isArray(messages) || messages.length === 0) {
    throw invalidArgument('messages', 'a list of at least one { role, content }', messages);
  }
  const { tools = [], variables } = options;
  return {
    ...variables,
    messages: Array.from(messages, templateMessage),
    tools: tools.length === 0 ? null : tools.map((tool, i) => asFunction(tool, `tools[${i}]`)),
  };
}

function templateMessage(message: ChatMessage, i: number) {
  const name = `messages[${i}]`;
  if (!isRecord(message)) throw invalidArgument(name, '{ role, content }', message);
  const { role, content, reasoning, toolCalls = [], toolCallId } = message as ChatMessage;
  if (!ROLES.includes(role))
    throw invalidArgument(`${name}.role`, `one of ${ROLES.join(', ')}`, role);
  if (typeof content !== 'string') throw invalidArgument(`${name}.content`, 'a string', content);
  if (!Array.isArray(toolCalls)) throw invalidArgument(`${name}.toolCalls`, 'a list', toolCalls);
  const calls = toolCalls.map((call: ToolCall, j) => {
    const { id, ...rest } = asFunction(call, `${name}.toolCalls[${j}]`).function;
    return { id, type: 'function', function: rest };
  });
  return {
    role,
    content,
    reasoning_content: reasoning,
    tool_calls: calls.length > 0 ? calls : undefined,
    tool_call_id: toolCallId,
  };
}

function asFunction<T extends { name: string }>(value: T, name: string) {
  if (typeof value?.name === 'string') return { type: 'function', function: value };
  throw invalidArgument(name, 'an object with a name', value);
}
