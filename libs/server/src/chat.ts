import type { Generation } from '@warpline/llm';
import { randomBytes } from 'node:crypto';
import { CHAT_BODY, type ChatBody, constraintsOf, messagesOf } from './chat-request';
import type { Limits } from './limits';
import type { LanguageModel } from './models';
import { checkAmounts, optionsOf, parseBody } from './parameters';
import { invalid, unsupported } from './refusal';
import { Reply, type ReplyShape } from './reply';
import { type Choice, finite, type Task, textOf } from './task';
import { BARE, formatOf, MARKERS } from './tool-calls';

/** A request to `/v1/chat/completions`. */
export function chatTask(text: string, limits: Limits): Task {
  const body = parseBody(CHAT_BODY, text);
  const maxTokens = body.max_completion_tokens ?? body.max_tokens ?? limits.outputTokens;
  checkAmounts(body.n, maxTokens, limits);
  if (body.top_logprobs > 0 && !body.logprobs)
    throw invalid('top_logprobs', 'it needs logprobs: true');
  const logprobs = body.logprobs ? body.top_logprobs : undefined;
  const messages = messagesOf(body);
  const { tools, schema, isForced } = constraintsOf(body, limits);
  // A schema holds from the first token on, which leaves no place to reason.
  const mayThink = schema === undefined && body.reasoning_effort === undefined;
  const variables = { ...body.chat_template_kwargs, ...(!mayThink && { enable_thinking: false }) };

  return {
    body,
    kind: { id: 'chatcmpl', whole: 'chat.completion', streamed: 'chat.completion.chunk' },
    characters: messages.reduce((sum, { content }) => sum + content.length, 0),
    schema,
    start(model, more) {
      const template = model.tokenizer.chatTemplate ?? '';
      const format = isForced ? BARE : formatOf(template);
      if (tools.length > 0 && !format) {
        throw unsupported(
          'tools',
          'cannot be optional for this model, whose template has no known form of call',
        );
      }
      return Array.from({ length: body.n }, (_, i) => {
        const options = { ...optionsOf(body, i), maxTokens, logprobs, tools, variables, ...more() };
        const generation = model.chat(messages, options);
        const tail = generation.promptTokens.slice(-16).map((token) => textOf(model, token));
        const isOpen = tail.join('').trimEnd().endsWith('<think>');
        return choiceOf(model, generation, body, {
          reasoning: schema !== undefined ? 'never' : isOpen ? 'open' : 'may',
          tools:
            tools.length > 0 && format
              ? { format, names: tools.map(({ name }) => name) }
              : undefined,
        });
      });
    },
  };
}

function choiceOf(
  model: LanguageModel,
  generation: Generation,
  body: ChatBody,
  shape: ReplyShape,
): Choice {
  const { tokenizer } = model;
  const reply = new Reply(shape);
  const all = { reasoning: '', content: '', calls: [] as object[], scores: [] as object[] };
  let finished: string | null = null;
  let hasBegun = false;
  const scored = (token: number, logprob?: number) => ({
    token: textOf(model, token),
    logprob: finite(logprob),
    bytes: [...tokenizer.bytesOf(token)],
  });
  const logprobsOf = (content: object[]) => (body.logprobs ? { content, refusal: null } : null);

  return {
    generation,
    push({ text, token, logprob, alternatives = [], finish }) {
      const isMarker =
        !text && MARKERS.has(tokenizer.nameOf(token)) && tokenizer.bytesOf(token).length === 0;
      const added = reply.push(isMarker ? tokenizer.nameOf(token) : text, finish !== undefined);
      const calls = added.calls.slice(0, body.parallel_tool_calls ? undefined : 1).map((call) => ({
        // Mistral's templates take only ids of nine letters and digits.
        id: randomBytes(5).toString('hex').slice(1),
        type: 'function',
        function: { name: call.name, arguments: JSON.stringify(call.arguments) },
      }));
      const isScored = body.logprobs && !(finish === 'stop' && tokenizer.endTokens.includes(token));
      const others = () => alternatives.map((other) => scored(other.token, other.logprob));
      const scores = isScored ? [{ ...scored(token, logprob), top_logprobs: others() }] : [];
      all.reasoning += added.reasoning;
      all.content += added.content;
      all.calls.push(...calls);
      if (!body.stream) all.scores.push(...scores);

      const parts: object[] = [];
      const send = (delta: object, logprobs: object | null = null) =>
        parts.push({ delta, logprobs, finish_reason: finished });
      if (!hasBegun) send({ role: 'assistant', content: '' });
      hasBegun = true;
      if (added.reasoning || added.content || calls.length > 0 || isScored) {
        const delta = {
          reasoning_content: added.reasoning || undefined,
          content: added.content || undefined,
          tool_calls:
            calls.length > 0 ? calls.map((call, index) => ({ index, ...call })) : undefined,
        };
        send(delta, logprobsOf(scores));
      }
      if (finish) {
        finished = finish === 'stop' && calls.length > 0 ? 'tool_calls' : finish;
        send({});
      }
      return parts;
    },
    whole: () => ({
      message: {
        role: 'assistant',
        content: all.content || (all.calls.length > 0 ? null : ''),
        refusal: null,
        reasoning_content: all.reasoning || undefined,
        tool_calls: all.calls.length > 0 ? all.calls : undefined,
      },
      logprobs: logprobsOf(all.scores),
      finish_reason: finished,
    }),
  };
}
