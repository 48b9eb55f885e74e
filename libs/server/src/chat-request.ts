import type { ChatMessage } from '@warpline/llm';
import { z } from 'zod';
import type { Limits } from './limits';
import { COMMON, only, parseJson } from './parameters';
import { invalid, unsupported } from './refusal';
import { checkSize, enforceable } from './schema';

const object = z.record(z.string(), z.unknown());
const name = z.string().regex(/^[\w-]{1,64}$/);

const part = z.looseObject({ type: only('text').unwrap(), text: z.string() });
const content = z.preprocess(
  (value) => (typeof value === 'string' ? [{ type: 'text', text: value }] : value),
  z
    .array(part, 'expected a text or a list of parts')
    .transform((parts) => parts.map(({ text }) => text).join('\n')),
);

const MESSAGE = z.discriminatedUnion('role', [
  z.strictObject({ role: z.enum(['system', 'developer', 'user']), content, name: only(null) }),
  z.strictObject({
    role: z.literal('tool'),
    content,
    tool_call_id: z.string(),
    name: z.string().nullish(),
  }),
  // Clients send back whatever they were given, with fields of their own.
  z.looseObject({
    role: z.literal('assistant'),
    content: content.nullish(),
    reasoning_content: z.string().nullish(),
    tool_calls: z
      .array(
        z.looseObject({ id: z.string(), function: z.looseObject({ name, arguments: z.string() }) }),
      )
      .nullish(),
    name: only(null),
    function_call: only(null),
    audio: only(null),
  }),
]);

const described = { name, description: z.string().optional(), strict: z.boolean().nullish() };

/** The body of a request to `/v1/chat/completions`. */
export const CHAT_BODY = z.strictObject({
  ...COMMON,
  messages: z.array(MESSAGE).min(1).max(10_000),
  max_completion_tokens: COMMON.max_tokens,
  logprobs: z.boolean().default(false),
  top_logprobs: z.int().min(0).max(20).default(0),
  tools: z
    .array(
      z.strictObject({
        type: only('function').unwrap(),
        function: z.strictObject({ ...described, parameters: object.optional() }),
      }),
    )
    .max(128)
    .default([]),
  tool_choice: z
    .union(
      [
        z.enum(['none', 'auto', 'required']),
        z.strictObject({ type: z.literal('function'), function: z.strictObject({ name }) }),
      ],
      'expected none, auto, required or a function by name',
    )
    .default('auto'),
  parallel_tool_calls: z.boolean().default(true),
  response_format: z
    .discriminatedUnion('type', [
      z.strictObject({ type: z.enum(['text', 'json_object']) }),
      z.strictObject({
        type: z.literal('json_schema'),
        json_schema: z.strictObject({ ...described, name: z.string().optional(), schema: object }),
      }),
    ])
    .default({ type: 'text' }),
  reasoning_effort: only('none'),
  chat_template_kwargs: object.optional(),
  store: only(false),
  modalities: only(['text']),
  service_tier: only('auto', 'default'),
  // These, like `user`, only label a request.
  metadata: object.optional(),
  prompt_cache_key: z.string().optional(),
  safety_identifier: z.string().optional(),
});

export type ChatBody = z.infer<typeof CHAT_BODY>;

/** The conversation, as the library takes it. */
export function messagesOf({ messages }: ChatBody): ChatMessage[] {
  return messages.map((message, i) => {
    const content = message.content ?? '';
    if (message.role === 'tool') return { role: 'tool', content, toolCallId: message.tool_call_id };
    if (message.role !== 'assistant')
      return { role: message.role === 'user' ? 'user' : 'system', content };
    const toolCalls = message.tool_calls?.map(({ id, function: call }, j) => {
      const param = `messages[${i}].tool_calls[${j}].function.arguments`;
      return { id, name: call.name, arguments: parseJson(call.arguments || '{}', param) as object };
    });
    return {
      role: 'assistant',
      content,
      reasoning: message.reasoning_content ?? undefined,
      toolCalls,
    };
  });
}

/** What a request asks of the form of its answers. */
export interface Constraints {
  /** The tools that the model is offered. */
  readonly tools: Omit<ChatBody['tools'][number]['function'], 'strict'>[];
  /** A JSON Schema, as text, and what must follow it: the answer, a call that is required, or any call. */
  readonly enforced?: { readonly schema: string; readonly on: 'answer' | 'forced call' | 'call' };
}

export function constraintsOf(body: ChatBody, { schemaBytes }: Limits): Constraints {
  const { tool_choice: choice, response_format: format } = body;
  const offered = choice === 'none' ? [] : body.tools.map((tool) => tool.function);
  const tools = offered.map(({ strict: _, ...tool }) => tool);
  const isForced = choice !== 'none' && choice !== 'auto';
  if (format.type !== 'text' && tools.length > 0 && !isForced)
    throw unsupported('response_format', 'cannot be used with tools that are optional');

  if (isForced || offered.some(({ strict }) => strict)) {
    const chosen = offered.filter(
      ({ name }) => typeof choice === 'string' || name === choice.function.name,
    );
    if (chosen.length === 0) throw invalid('tool_choice', 'it names none of the tools');
    const shapes = chosen.map(({ strict, parameters = NO_ARGUMENTS }) =>
      isForced || strict ? parameters : ANY_OBJECT,
    );
    checkSize(shapes, 'tools', schemaBytes);
    const $defs = Object.fromEntries(
      chosen.map((tool, i) => {
        const param = `tools[${offered.indexOf(tool)}].function.parameters`;
        return [`tool${i}`, enforceable(shapes[i], param, `#/$defs/tool${i}`)];
      }),
    );
    const anyOf = chosen.map(({ name }, i) => ({
      type: 'object',
      properties: { name: { const: name }, arguments: { $ref: `#/$defs/tool${i}` } },
      required: ['name', 'arguments'],
    }));
    const schema = JSON.stringify({ $defs, anyOf });
    return { tools, enforced: { schema, on: isForced ? 'forced call' : 'call' } };
  }

  if (format.type === 'text') return { tools };
  const wanted = format.type === 'json_schema' ? format.json_schema.schema : ANY_OBJECT;
  const param = 'response_format.json_schema.schema';
  checkSize(wanted, param, schemaBytes);
  return { tools, enforced: { schema: JSON.stringify(enforceable(wanted, param)), on: 'answer' } };
}

const ANY_OBJECT = { type: 'object', additionalProperties: true };
const NO_ARGUMENTS = { type: 'object', properties: {}, additionalProperties: false };
