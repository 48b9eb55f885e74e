import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { generateText, Output, streamText, tool } from 'ai';
import { zodFunction, zodResponseFormat } from 'openai/helpers/zod';
import { z } from 'zod';
import { ASK, scripted, serve, WEATHER } from './testing/scripted';

const CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}';

async function chatWith(script, template?) {
  const model = await scripted(script, template);
  const served = await serve({ m: model });
  return { ...served, model, chat: served.client.chat.completions };
}

describe("OpenAI's client", () => {
  it('gets an answer with its reasoning apart, its usage, and its settings passed on', async () => {
    const { chat, model } = await chatWith('<think>\nHm.\n</think>\n\nHé 😀');
    const settings = {
      temperature: 0.5,
      top_p: 0.9,
      stop: ['x'],
      max_completion_tokens: 99,
      logit_bias: null,
    };
    expect(await chat.create({ ...ASK, ...settings })).toMatchObject({
      object: 'chat.completion',
      model: 'm',
      choices: [{ message: { content: 'Hé 😀', reasoning_content: 'Hm.' }, finish_reason: 'stop' }],
      usage: { prompt_tokens: 9, completion_tokens: 31, total_tokens: 40 },
    });
    expect(model.calls).toMatchObject([
      { prompt: 'user:Hi', temperature: 0.5, topP: 0.9, stop: ['x'], maxTokens: 99 },
    ]);
  });

  it('streams several answers, each with a seed and log-probabilities', async () => {
    const { chat, model } = await chatWith('Yes');
    const options = {
      n: 2,
      seed: -1,
      logprobs: true,
      top_logprobs: 1,
      stream_options: { include_usage: true },
    };
    const { choices, usage } = await chat.stream({ ...ASK, ...options }).finalChatCompletion();
    expect(choices.map(({ message }) => message.content)).toEqual(['Yes', 'Yes']);
    const top_logprobs = [{ token: 'A', logprob: -9999, bytes: [65] }];
    expect(choices[1].logprobs.content).toEqual(
      [...'Yes'].map((token) => ({
        token,
        logprob: -0.5,
        bytes: [token.charCodeAt(0)],
        top_logprobs,
      })),
    );
    expect(usage).toEqual({ prompt_tokens: 9, completion_tokens: 8, total_tokens: 17 });
    expect(model.calls.map(({ seed }) => seed)).toEqual([2 ** 53 - 1, 2 ** 40 - 1]);
  });

  it('finds the reasoning that a template has begun', async () => {
    const { chat } = await chatWith('Hm</think>Yes', '{{ messages[0].content }}<think>\n\n');
    expect((await chat.create(ASK)).choices[0].message).toMatchObject({
      reasoning_content: 'Hm',
      content: 'Yes',
    });
  });

  it.each([
    ['between tags', undefined, `<tool_call>\n${CALL}\n</tool_call>`],
    [
      'bare',
      '{{ tools | tojson }} "parameters": dictionary',
      CALL.replace('arguments', 'parameters'),
    ],
    ['in a list', '{{ tools | tojson }} [TOOL_CALLS]', `[TOOL_CALLS] [${CALL}]`],
    ['by name', '{{ tools | tojson }} [TOOL_CALLS]', '[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}'],
  ])('gets a call of a tool that is written %s, whole or streamed', async (_, template, script) => {
    const { chat } = await chatWith(script, template);
    const request = { ...ASK, tools: [WEATHER] };
    const call = {
      id: expect.stringMatching(/^\w{9}$/),
      function: { name: 'weather', arguments: '{"city":"Oslo"}' },
    };
    for (const { choices } of [
      await chat.create(request),
      await chat.stream(request).finalChatCompletion(),
    ]) {
      expect(choices).toMatchObject([
        { finish_reason: 'tool_calls', message: { content: null, tool_calls: [call] } },
      ]);
    }
  });

  it('sends a call back with its result, and can ask for one call only', async () => {
    const { chat, model } = await chatWith(`<tool_call>${CALL}</tool_call>\n`.repeat(2));
    const request = { ...ASK, tools: [WEATHER] };
    const [{ message }] = (await chat.create(request)).choices;
    expect(message.tool_calls).toHaveLength(2);
    const result = {
      role: 'tool' as const,
      tool_call_id: message.tool_calls[0].id,
      content: 'rain',
    };
    const next = await chat.create({
      ...request,
      messages: [...ASK.messages, message, result],
      parallel_tool_calls: false,
    });
    expect(next.choices[0].message.tool_calls).toHaveLength(1);
    expect(model.calls[1].prompt).toMatch(/user:Hiassistant:Oslotool:rain$/);
  });

  it('gets a valid call from a model that would rather talk, when one is required', async () => {
    const { chat } = await chatWith('I would rather not.');
    const parameters = { $defs: { ask: WEATHER.function.parameters }, $ref: '#/$defs/ask' };
    const tools = [{ ...WEATHER, function: { name: 'weather', parameters, strict: true } }];
    const [{ message }] = (await chat.create({ ...ASK, tools, tool_choice: 'required' })).choices;
    expect(message.tool_calls).toMatchObject([
      { function: { arguments: expect.stringMatching(/^{"city":"(Oslo|Lima)"}$/) } },
    ]);
  });

  it.each([
    ['between tags', undefined, '<think>Hm</think>Wait.<tool_call>', /<tool_call>\n$/],
    ['bare', '{{ tools | tojson }} "parameters": dictionary', '<think>Hm</think>', /<\/think>$/],
  ])(
    'gets a valid call of a strict tool that is written badly, %s',
    async (_, template, start, prompt) => {
      const { chat, model } = await chatWith(`${start}${CALL.replace('Oslo', 'Rome')}`, template);
      const parameters = z.object({ city: z.enum(['Oslo', 'Lima']) });
      const request = { ...ASK, tools: [zodFunction({ name: 'weather', parameters })] };
      const [{ message, finish_reason }] = (await chat.parse(request)).choices;
      expect([finish_reason, message]).toMatchObject([
        'tool_calls',
        {
          reasoning_content: 'Hm',
          tool_calls: [
            { function: { parsed_arguments: { city: expect.stringMatching(/Oslo|Lima/) } } },
          ],
        },
      ]);
      expect(model.calls[1].prompt).toMatch(prompt);
      model.script = 'No need.';
      expect((await chat.parse(request)).choices[0].message.content).toBe('No need.');
    },
  );

  it('gets answers that follow a schema, from a model that chooses at random', async () => {
    const { chat, model } = await chatWith('', '{{ enable_thinking }}');
    const shape = z.object({
      name: z.string().min(3).max(5).nullable(),
      code: z.string().regex(/^.{2}[^a]\S\d$|^x$/u),
      sizes: z.array(z.int().min(-3).max(12)).max(3),
      share: z.number().gt(0.5).max(1),
      when: z.iso.date(),
      kind: z.enum(['a"b', 'é']).nullable(),
    });
    const response_format = zodResponseFormat(shape, 'it');
    const { choices } = await chat.create({ ...ASK, n: 16, seed: 1, response_format });
    const answers = choices.map(({ message }) => message.content);
    // JSON Schema counts characters, where zod counts UTF-16 units.
    for (const answer of answers) shape.parse(JSON.parse(answer.replace(/[^\0-\uFFFF]/gu, 'x')));
    expect(new Set(answers).size).toBe(16);
    expect(model.calls[0].prompt).toMatch(/^false$/i);
  });

  it("gets what the model wants to write, where zod's schema allows it", async () => {
    const script = '{"mail": "a@b.org", "note": "a\\n\\"b\\"", "sizes": {"x": 0.25}}';
    const { chat } = await chatWith(script);
    const sizes = z.record(z.string(), z.number().min(0).max(1));
    const schema = z.toJSONSchema(z.object({ mail: z.email(), note: z.string().max(5), sizes }));
    const response_format = { type: 'json_schema', json_schema: { name: 'it', schema } } as const;
    const { choices } = await chat.create({ ...ASK, response_format });
    expect(choices[0].message.content).toBe(script);
  });

  it('gets any JSON object that the model wants to write', async () => {
    const script = '{"a": [1, {"b": null}]}';
    const { chat } = await chatWith(script);
    const { choices } = await chat.create({ ...ASK, response_format: { type: 'json_object' } });
    expect(choices[0].message.content).toBe(script);
  });

  it('completes several prompts, and lists the models', async () => {
    const { client } = await serve({ 'a/b:c': await scripted('Hello') });
    const request = { model: 'a/b:c', prompt: ['x', 'yz'], n: 2, max_tokens: 2, logprobs: 1 };
    const { choices, usage } = await client.completions.create(request);
    const logprobs = {
      tokens: ['H', 'e'],
      token_logprobs: [-0.5, -0.5],
      top_logprobs: [{ A: -9999 }, { A: -9999 }],
      text_offset: [0, 1],
    };
    expect(choices).toEqual(
      [0, 1, 2, 3].map((index) => ({ index, text: 'He', finish_reason: 'length', logprobs })),
    );
    expect(usage).toEqual({ prompt_tokens: 3, completion_tokens: 8, total_tokens: 11 });
    expect((await client.models.list()).data).toEqual([await client.models.retrieve('a/b:c')]);
  });
});

describe("Vercel's AI SDK", () => {
  async function modelThatSays(script) {
    const { url } = await chatWith(script);
    const settings = {
      name: 'warpline',
      baseURL: `${url}/v1`,
      includeUsage: true,
      supportsStructuredOutputs: true,
    };
    return createOpenAICompatible(settings)('m');
  }

  it('streams reasoning, text and a call', async () => {
    const model = await modelThatSays(`<think>Hm</think>Wait.\n<tool_call>${CALL}</tool_call>`);
    const weather = tool({ inputSchema: z.object({ city: z.string() }) });
    const result = streamText({ model, system: 'Be brief', prompt: 'Hi', tools: { weather } });
    expect([await result.reasoningText, await result.text]).toEqual(['Hm', 'Wait.']);
    expect(await result.toolCalls).toMatchObject([
      { toolName: 'weather', input: { city: 'Oslo' } },
    ]);
    expect((await result.usage).outputTokens).toBe(97);
  });

  it('gets an object', async () => {
    const output = Output.object({ schema: z.object({ sure: z.boolean() }) });
    const result = await generateText({ model: await modelThatSays('No'), prompt: 'Hi', output });
    expect(result.output).toEqual({ sure: expect.any(Boolean) });
  });
});
