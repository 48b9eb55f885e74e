import type { ChatMessage } from '@warpline/llm';
import { z } from 'zod';
import type { Limits } from './limits';
import { COMMON, only, parseJson } from './parameters';
import { invalid, unsupported } from './refusal';
import { enforceableSchema } from './schema';

const object = z.record(z.string(), z.unknown());
const name = z.string().regex(/^[\w-]{1,64}$/);

const part = z.looseObject({ type: only('text').unwrap(), text: z.string() });
const content = z.preprocess(
  (value) => (typeof value === 'string' ? [{ type: 'text', text: value }] : value),
  z.array(part).transform((parts) => parts.map(({ text }) => text).join('\n')),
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
    .union([
      z.enum(['none', 'auto', 'required']),
      z.strictObject({ type: z.literal('function'), function: z.strictObject({ name }) }),
    ])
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

/** The tools that the model is offered, and the schema that its answer must follow. */
export function constraintsOf(body: ChatBody, { schemaBytes }: Limits) {
  const { tool_choice: choice, response_format: format } = body;
  const offered = choice === 'none' ? [] : body.tools.map((tool) => tool.function);
  const tools = offered.map(({ strict: _, ...tool }) => tool);

  if (choice !== 'none' && choice !== 'auto') {
    const chosen = tools.filter(
      ({ name }) => choice === 'required' || name === choice.function.name,
    );
    if (chosen.length === 0) throw invalid('tool_choice', 'it names none of the tools');
    const calls = chosen.map((tool, i) => {
      const { name, parameters = { type: 'object', properties: {}, additionalProperties: false } } =
        tool;
      const param = `tools[${tools.indexOf(tool)}].function.parameters`;
      // References start from the root, which is about to be another schema.
      const moved = JSON.parse(enforceableSchema(parameters, param, schemaBytes), (key, value) =>
        key === '$ref' && typeof value === 'string' ? `#/$defs/tool${i}${value.slice(1)}` : value,
      );
      const properties = { name: { const: name }, arguments: { $ref: `#/$defs/tool${i}` } };
      return { moved, call: { type: 'object', properties, required: ['name', 'arguments'] } };
    });
    const $defs = Object.fromEntries(calls.map(({ moved }, i) => [`tool${i}`, moved]));
    const schema = enforceableSchema(
      { $defs, anyOf: calls.map(({ call }) => call) },
      'tools',
      schemaBytes,
    );
    return { tools, schema, isForced: true };
  }

  const strict = offered.findIndex((tool) => tool.strict);
  if (strict >= 0) {
    throw unsupported(
      `tools[${strict}].function.strict`,
      'needs a tool_choice that requires a call',
    );
  }
  if (format.type === 'text') return { tools };
  if (tools.length > 0)
    throw unsupported('response_format', 'cannot be used with tools that are optional');
  const wanted = format.type === 'json_schema' ? format.json_schema.schema : ANY_OBJECT;
  return {
    tools,
    schema: enforceableSchema(wanted, 'response_format.json_schema.schema', schemaBytes),
  };
}

const ANY_OBJECT = { type: 'object', additionalProperties: true };
