import { AbortError } from '@warpline/cuda-core';
import { loadTokenizer } from '@warpline/llm';
import OpenAI from 'openai';
import { createHandler, listen } from '..';
import { END, tokenizerFolder } from './model-folders';

export const CHATML = `{% if tools %}{{ tools | tojson }} <tool_call>{"name": …, "arguments": …}</tool_call>{% endif %}
{%- for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}{{ m.tool_calls[0].function.arguments.city if m.tool_calls }}<|im_end|>{% endfor %}`;

/**
 * Stands in for a trained model, and says `script`. Under a mask it says the next of those tokens that
 * is allowed, or else any allowed token. It waits for `gate` after its first token.
 */
export async function scripted(script: string | Error, template = CHATML) {
  const tokenizer = await loadTokenizer(tokenizerFolder(), { chatTemplate: template });
  const model = {
    tokenizer,
    vocabulary: tokenizer.size,
    contextLength: 4096,
    stats: {
      running: 0,
      waiting: 0,
      cacheBytesInUse: 0,
      cacheBytesIdle: 0,
      reusedTokens: 3,
      preemptions: 0,
      weightBytes: 0,
      loads: 1,
      expertHits: 0,
      expertMisses: 0,
      expertBytesMissed: 0,
    },
    script,
    gate: undefined as Promise<void> | undefined,
    calls: [] as any[],
    generate: (prompt, options) =>
      begin(Array.isArray(prompt) ? prompt : tokenizer.encode(prompt), options),
  };

  function begin(promptTokens, options) {
    model.calls.push({ prompt: tokenizer.decode(promptTokens), ...options });
    return { promptTokens, [Symbol.asyncIterator]: () => run(options) };
  }

  async function* run({ maxTokens, mask, signal, seed = 1 }) {
    if (typeof model.script !== 'string') throw model.script;
    const wanted = [...tokenizer.encode(model.script, { control: true }), END];
    const decoder = new TextDecoder();
    const said: number[] = [];
    model.stats.running++;
    try {
      for (let finish; !finish;) {
        const bits = await mask?.(said);
        const isAllowed = (token) => !bits || (bits[token >> 5] >>> token) & 1;
        let token = wanted[said.length];
        if (token === undefined || !isAllowed(token)) {
          const allowed = [...Array(tokenizer.size).keys()].filter(isAllowed);
          token = allowed[(seed = ((seed + 1) * 48271) % 2147483647) % allowed.length];
        }
        said.push(token);
        finish = token === END ? 'stop' : said.length === maxTokens ? 'length' : undefined;
        const text = decoder.decode(tokenizer.bytesOf(token), { stream: true });
        yield {
          token,
          text,
          finish,
          logprob: -0.5,
          alternatives: [{ token: 65, logprob: -Infinity }],
        };
        if (model.gate && !signal.aborted) {
          await Promise.race([
            model.gate,
            new Promise((wake) => signal.addEventListener('abort', wake)),
          ]);
        }
        if (signal.aborted) throw new AbortError(signal);
      }
    } finally {
      model.stats.running--;
    }
  }
  return model;
}

const owned: AsyncDisposable[] = [];
afterEach(async () => {
  for (const resource of owned.splice(0).reverse()) await resource[Symbol.asyncDispose]();
});

/** Disposes something when the test ends. */
export const own = <T extends AsyncDisposable>(resource: T): T => (owned.push(resource), resource);

/** A server on a free port of the loopback address, with OpenAI's client for it. */
export async function serve(models, options = {}) {
  const onError = jest.fn();
  const handler = own(await createHandler({ models, onError, ...options }));
  const { url } = own(await listen(handler, { port: 0 }));
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: 'key', maxRetries: 0 });
  return { handler, url, client, onError };
}

export const WEATHER = {
  type: 'function',
  function: {
    name: 'weather',
    parameters: {
      type: 'object',
      properties: { city: { enum: ['Oslo', 'Lima'] } },
      required: ['city'],
    },
  },
} as const;

export const ASK = { model: 'm', messages: [{ role: 'user' as const, content: 'Hi' }] };

/** Resolves once something that the event loop brings about has come to pass. */
export async function until(condition: () => unknown): Promise<void> {
  while (!(await condition())) await new Promise((resolve) => setTimeout(resolve, 2));
}
