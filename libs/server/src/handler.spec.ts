import { DriverError } from '@warpline/cuda-core';
import { Hono } from 'hono';
import { createHandler, listen } from '.';
import { EventStream } from './event-stream';
import { ASK, own, scripted, serve, until, WEATHER } from './testing/scripted';

/** Calls a handler directly, with no network. */
const post = (handler, body, { url = 'http://localhost', headers = {}, ...init }: any = {}) =>
  handler.fetch(
    new Request(`${url}/v1/chat/completions`, {
      method: 'POST',
      body: body.constructor === Object ? JSON.stringify({ ...ASK, ...body }) : body,
      headers,
      ...init,
    }),
  );

async function handlerFor(options = {}, script = 'Hello') {
  const model = await scripted(script);
  return { model, handler: own(await createHandler({ models: { m: model }, ...options })) };
}

/** Makes a model wait after its first token, until the result is called. */
function hold(model): () => void {
  let open;
  model.gate = new Promise((resolve) => (open = resolve));
  return open;
}

const withSchema = (schema) => ({
  response_format: { type: 'json_schema', json_schema: { name: 's', schema } },
});
const user = (content) => ({ messages: [{ role: 'user', content }] });

it.each([
  [400, 'not valid JSON', '{"model'],
  [400, 'not UTF-8', Buffer.of(0xff)],
  [400, 'nests over 48', `${'['.repeat(20_000)}${']'.repeat(20_000)}`],
  [400, 'temperature:', { temperature: 'hot' }],
  [400, 'messages[0].role', { messages: [{ role: 'wizard', content: '' }] }],
  [
    400,
    'messages[0].content[0].type is not supported',
    user([{ type: 'image_url', image_url: {} }]),
  ],
  [400, 'logit_bias is not supported', { logit_bias: { 1: 5 } }],
  [400, 'prediction is not supported', { prediction: {} }],
  [400, 'limit of 16', { n: 17 }],
  [400, 'limit of 32768', { max_tokens: 32769 }],
  [
    400,
    'max_completion_tokens: 400 is over the limit of 390',
    { n: 16, logprobs: true, top_logprobs: 20, max_completion_tokens: 400 },
  ],
  [400, 'stop would cut', { ...withSchema({}), stop: ':' }],
  [400, 'the context holds 4096', { chat_template_kwargs: { x: 'a'.repeat(70_000) } }],
  [400, 'the context holds 4096', user('a'.repeat(300_000))],
  [400, 'names none of the tools', { tool_choice: 'required' }],
  [
    400,
    'tools[0].function.parameters.not cannot',
    { tools: [{ ...WEATHER, function: { name: 'f', strict: true, parameters: { not: {} } } }] },
  ],
  [400, 'limit of 65536', withSchema({ description: 'a'.repeat(70_000) })],
  [400, 'Unsupported type "list"', withSchema({ type: 'list' })],
  [404, 'No model of that name', { model: './model.gguf' }],
  [404, 'No model of that name', { model: 'constructor' }],
  [413, '4194304 bytes', user('a'.repeat(2 ** 22))],
])("refuses with %d, in the protocol's form: %s", async (status, part, body) => {
  const { handler } = await handlerFor();
  const response = await post(handler, body);
  expect([response.status, (await response.json()).error]).toEqual([
    status,
    expect.objectContaining({
      message: expect.stringContaining(part),
      type: 'invalid_request_error',
    }),
  ]);
  expect((await post(handler, {})).status).toBe(200);
});

describe('access', () => {
  const keyed = { apiKey: 'secret' };
  const page = { headers: { Origin: 'https://page.example' } };
  it.each([
    [200, {}, { url: 'http://[::1]:8080', headers: { Origin: 'http://[::1]:8080' } }],
    [403, {}, page],
    [403, {}, { headers: { Origin: 'null' } }],
    [403, {}, { headers: { Origin: 'http://localhost:3000' } }],
    [403, {}, { url: 'http://127.0.0.1.page.example' }],
    [200, { allowedHosts: ['mine.example'] }, { url: 'http://mine.example' }],
    [200, { allowedOrigins: ['https://page.example'] }, page],
    [401, keyed, {}],
    [401, keyed, { headers: { Authorization: 'Bearer secre' } }],
    [200, keyed, { url: 'http://mine.example', headers: { Authorization: 'Bearer secret' } }],
  ])('is %d with %j for %j', async (status, options, init) => {
    expect((await post((await handlerFor(options)).handler, {}, init)).status).toBe(status);
  });

  it('leaves only /health open without the key, also when mounted in an app', async () => {
    const app = new Hono().mount('/llm', (await handlerFor(keyed)).handler.fetch);
    const statuses = ['health', 'metrics', 'v1/models'].map(
      async (path) => (await app.request(`/llm/${path}`)).status,
    );
    expect(await Promise.all(statuses)).toEqual([200, 401, 401]);
  });

  it('needs a key to listen beyond this machine, and refuses an empty one', async () => {
    await expect(listen((await handlerFor()).handler, { host: '0.0.0.0' })).rejects.toThrow(
      'needs an API key',
    );
    await expect(handlerFor({ apiKey: '' })).rejects.toThrow('apiKey must be');
  });
});

describe('under load', () => {
  const metricsOf = async (handler) =>
    (await handler.fetch(new Request('http://localhost/metrics'))).text();

  it.each([true, false])(
    'a client that leaves frees its place and its generation (stream: %s)',
    async (stream) => {
      const model = await scripted('Hello');
      const { client, handler, onError } = await serve({ m: model }, { limits: { requests: 1 } });
      const [open, controller] = [hold(model), new AbortController()];
      const pending = client.chat.completions.create(
        { ...ASK, stream },
        { signal: controller.signal },
      );
      const settled = pending.catch(() => undefined);
      await until(() => model.stats.running === 1);
      await expect(client.chat.completions.create(ASK)).rejects.toMatchObject({
        status: 429,
        code: 'queue_full',
      });
      controller.abort();
      await settled;
      await until(async () => /^warpline_requests 0$/m.test(await metricsOf(handler)));
      expect([model.stats.running, onError.mock.calls]).toEqual([0, []]);
      open();
      expect((await client.chat.completions.create(ASK)).choices[0].message.content).toBe('Hello');
    },
  );

  it('a client that does not read holds up no generation, and loses nothing', async () => {
    const { handler } = await handlerFor({}, 'a'.repeat(500));
    const response = await post(handler, { stream: true });
    await until(async () =>
      (await metricsOf(handler)).includes('warpline_responses_total{status="200"} 1'),
    );
    const metrics = await metricsOf(handler);
    for (const line of [
      'generated_tokens_total{model="m"} 501',
      'first_token_seconds_count{model="m"} 1',
      'reused_tokens_total{model="m"} 3',
    ]) {
      expect(metrics).toContain(`warpline_${line}\n`);
    }
    expect((await response.text()).match(/"content":"a"|\[DONE\]/g)).toHaveLength(501);
  });

  it('a client that reads too late gets an error, and no answer that seems whole', async () => {
    const events = new EventStream(jest.fn());
    events.send({});
    events.end();
    events.drop();
    expect(await events.response.text()).toContain('"code":"timeout"');
  });

  it('draining finishes what has begun and refuses the rest, unless it is cut short', async () => {
    for (const isCut of [false, true]) {
      const { handler, model } = await handlerFor();
      const [open, hurry] = [hold(model), new AbortController()];
      const text = (await post(handler, { stream: true })).text();
      const drained = handler.drain(hurry.signal);
      expect((await post(handler, {})).status).toBe(503);
      if (isCut) hurry.abort();
      else open();
      await drained;
      expect(await text).toContain(isCut ? '"code":"shutting_down"' : '"finish_reason":"stop"');
    }
  });

  it('closing lets an answer that is written reach its client', async () => {
    const body = 'a'.repeat(2 ** 24);
    const listener = await listen({ fetch: async () => new Response(body) } as any, { port: 0 });
    const response = await fetch(listener.url);
    const [, bytes] = await Promise.all([listener[Symbol.asyncDispose](), response.arrayBuffer()]);
    expect(bytes.byteLength).toBe(body.length);
  });

  it('a fault of the device fails every request, and is made known', async () => {
    const fault = new (DriverError as any)({
      call: 'cuStreamQuery',
      result: 700,
      resultName: 'ILLEGAL',
      fatal: true,
    });
    const sound = await scripted('Hello');
    hold(sound);
    const { client, handler, url } = await serve({ m: sound, faulty: await scripted(fault) });
    const failed = { code: 'device_fault' };
    const other = expect(client.chat.completions.stream(ASK).finalContent()).rejects.toMatchObject({
      message: expect.stringContaining('GPU has failed'),
    });
    await until(() => sound.stats.running === 1);
    await expect(client.chat.completions.create({ ...ASK, model: 'faulty' })).rejects.toMatchObject(
      failed,
    );
    await other;
    expect([await handler.fault, (await fetch(`${url}/health`)).status]).toEqual([fault, 503]);
  });
});

it('tokenizes long prompts off the event loop', async () => {
  const model = Object.assign(await scripted('Hi'), { contextLength: 2 ** 17 });
  const { client } = await serve({ m: model });
  const [encode, encodeChat] = ['encode', 'encodeChat'].map((name) =>
    jest.spyOn(model.tokenizer, name as 'encode'),
  );
  const content = '-'.repeat(10_000);
  const messages = Array(2).fill({ role: 'user', content });
  await client.chat.completions.create({ model: 'm', messages });
  await client.completions.create({ model: 'm', prompt: [content, '', content] });
  const prompts = [`user:${content}`.repeat(2), content, '', content];
  expect(model.calls.map(({ prompt }) => prompt)).toEqual(prompts);
  expect(encodeChat).not.toHaveBeenCalled();
  expect(encode.mock.calls.filter(([text]) => text.includes(content))).toEqual([]);
});
