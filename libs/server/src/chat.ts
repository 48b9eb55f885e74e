import type { Chunk, GenerateOptions, Generation } from '@warpline/llm';
import { randomBytes } from 'node:crypto';
import { CHAT_BODY, type ChatBody, constraintsOf, messagesOf } from './chat-request';
import { type Limits, MAX_INLINE_CHARACTERS } from './limits';
import type { LanguageModel } from './models';
import { lengthOf, optionsOf, parseBody } from './parameters';
import { invalid, unsupported } from './refusal';
import { Reply } from './reply';
import { type Choice, finite, type Task, textOf } from './task';
import { BARE, type CallFormat, formatOf, MARKERS } from './tool-calls';

/** A request to `/v1/chat/completions`. */
export function chatTask(text: string, limits: Limits): Task {
  const body = parseBody(CHAT_BODY, text);
  if (body.top_logprobs > 0 && !body.logprobs)
    throw invalid('top_logprobs', 'it needs logprobs: true');
  const logprobs = body.logprobs ? body.top_logprobs : undefined;
  const param = body.max_completion_tokens ? 'max_completion_tokens' : 'max_tokens';
  const maxTokens = lengthOf({ choices: body.n, logprobs, param, tokens: body[param] }, limits);
  const messages = messagesOf(body);
  const { tools, enforced } = constraintsOf(body, limits);
  const isStrict = enforced?.on === 'call';
  // Any other schema holds from the first token on, which leaves no place to reason.
  const isFree = !enforced || isStrict;
  if (!isFree && optionsOf(body, 0).stop?.length)
    throw unsupported('stop', 'would cut the JSON of a schema short');
  const mayThink = isFree && body.reasoning_effort === undefined;
  const variables = { ...body.chat_template_kwargs, ...(!mayThink && { enable_thinking: false }) };
  const characters = JSON.stringify([messages, tools, variables]).length;

  return {
    body,
    kind: { id: 'chatcmpl', whole: 'chat.completion', streamed: 'chat.completion.chunk' },
    characters,
    schema: enforced?.schema,
    async start(model, signal, more) {
      const format = isFree ? formatOf(model.tokenizer.chatTemplate ?? '') : BARE;
      if (tools.length > 0 && !format) {
        throw unsupported(
          'tools',
          'cannot be optional for this model, whose template has no known form of call',
        );
      }
      const names = tools.map(({ name }) => name);
      const promptTokens =
        characters > MAX_INLINE_CHARACTERS
          ? await model.tokenizer.encodeChatAsync(messages, { tools, variables, signal })
          : model.tokenizer.encodeChat(messages, { tools, variables });
      const tail = promptTokens.slice(-16).map((token) => textOf(model, token));
      const isOpen = tail.join('').trimEnd().endsWith('<think>');
      return Array.from({ length: body.n }, (_, i) => {
        const options = { ...optionsOf(body, i), maxTokens, logprobs, ...more() };
        const mask = isFree ? undefined : options.mask;
        const generation = model.generate(promptTokens, { ...options, mask });
        const reply = new Reply({
          reasoning: isFree ? (isOpen ? 'open' : 'may') : 'never',
          tools: tools.length > 0 && format ? { format, names, isStrict } : undefined,
        });
        const chunks =
          isStrict && format
            ? withStrictCall(model, generation, reply, format, options)
            : generation;
        return { promptTokens, chunks, ...writerOf(model, body, reply) };
      });
    },
  };
}

/**
 * Lets a model write freely until it begins a call, and has it go on from there under the mask of the
 * options. The second generation finds the first in the KV cache.
 */
async function* withStrictCall(
  model: LanguageModel,
  free: Generation,
  reply: Reply,
  { leads, gap }: CallFormat,
  options: GenerateOptions & { maxTokens: number },
): AsyncGenerator<Chunk> {
  const said: number[] = [];
  for await (const chunk of free) {
    yield chunk;
    if (chunk.finish) return;
    said.push(chunk.token);
    if (reply.isCalling) break;
  }
  reply.restartCall();
  // An opener that leads is the JSON's own brace, which the grammar writes again.
  const opened = leads ? said.slice(0, -1) : said;
  const prompt = [...free.promptTokens, ...opened, ...(gap ? model.tokenizer.encode(gap) : [])];
  const maxTokens = options.maxTokens - said.length;
  yield* model.generate(prompt.slice(0, model.contextLength - 1), {
    ...options,
    maxTokens,
    stop: [],
  });
}

function writerOf(
  model: LanguageModel,
  body: ChatBody,
  reply: Reply,
): Pick<Choice, 'push' | 'whole'> {
  const { tokenizer } = model;
  const all = { reasoning: '', content: '', calls: [] as object[], scores: [] as object[] };
  let finished: string | null = null;
  let hasBegun = false;
  let dropsSpace = tokenizer.addsSpace;
  const scored = (token: number, logprob?: number) => ({
    token: textOf(model, token),
    logprob: finite(logprob),
    bytes: [...tokenizer.bytesOf(token)],
  });
  const logprobsOf = (content: object[]) => (body.logprobs ? { content, refusal: null } : null);

  return {
    push({ text: said, token, logprob, alternatives = [], finish }) {
      const text = dropsSpace ? said.replace(/^ /, '') : said;
      dropsSpace &&= said === '';
      const isMarker =
        !text && MARKERS.has(tokenizer.nameOf(token)) && tokenizer.bytesOf(token).length === 0;
      const added = reply.push(isMarker ? tokenizer.nameOf(token) : text, finish !== undefined);
      const calls = added.calls.slice(0, body.parallel_tool_calls ? undefined : 1).map((call) => ({
        // Mistral's templates take only ids of nine letters and digits.
        id: randomBytes(5).toString('hex').slice(1),
        type: 'function',
        function: call,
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
