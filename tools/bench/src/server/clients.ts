import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import type { Server } from './servers';

/** What came of a streamed request. */
export interface Answer {
  readonly status: number;
  /** It is 0 unless the answer came to its end. */
  readonly tokens: number;
  readonly firstSeconds: number;
}

/** A short prompt of a client's own, in tokens that every vocabulary has. */
export const promptOf = (client: number) =>
  Array.from({ length: 16 }, (_, i) => 300 + ((client + i * i) % 200));

/** Streams a greedy completion, or a chat if the body has messages. With `leaves`, it disconnects at the first event. */
export async function complete(
  { url, agent }: Server,
  body: object,
  leaves = false,
): Promise<Answer> {
  const began = performance.now();
  const path = 'messages' in body ? 'chat/completions' : 'completions';
  const sent = request(`${url}/v1/${path}`, { method: 'POST', agent });
  const streaming = { stream: true, stream_options: { include_usage: true } };
  sent.end(JSON.stringify({ temperature: 0, ...body, ...streaming }));
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  let [tail, firstSeconds] = ['', 0];
  for await (const text of response.setEncoding('utf8')) {
    firstSeconds ||= (performance.now() - began) / 1000;
    tail = `${tail}${text}`.slice(-2000);
    if (leaves) break;
  }
  const tokens = Number(/"completion_tokens":(\d+)/.exec(tail)?.[1] ?? 0);
  return { status: response.statusCode as number, tokens, firstSeconds };
}

/** Reads a server's metrics. The result gives the sum of those whose lines start with a text. */
export async function metricsOf({ url }: Server): Promise<(start: string) => number> {
  const lines = (await (await fetch(`${url}/metrics`)).text()).split('\n');
  return (start) => {
    const found = lines.filter((line) => line.startsWith(`warpline_${start}`));
    if (found.length === 0) throw new Error(`The server has no metric ${start}`);
    return found.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  };
}
