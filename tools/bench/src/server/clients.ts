import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { type AddressInfo, createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';

/** A server in a process of its own. */
export interface Server extends AsyncDisposable {
  readonly url: string;
  readonly pid: number;
}

/** Starts a server on a free port of the loopback address, and waits until it is healthy. */
export async function startServer(program: string, args: readonly string[]): Promise<Server> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await new Promise((resolve) => probe.close(resolve));

  const child = spawn(program, [...args, '--port', `${port}`], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  let log = '';
  child.stderr.on('data', (text) => (log = `${log}${text}`.slice(-2000)));
  const closed = once(child, 'close');
  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${url}/health`).catch(() => undefined))?.ok) {
    if (await Promise.race([closed, setTimeout(20)])) throw new Error(`${program} ended:\n${log}`);
  }
  const stop = async () => void (child.kill(), await closed);
  return { url, pid: child.pid as number, [Symbol.asyncDispose]: stop };
}

/** What came of a streamed completion. */
export interface Answer {
  readonly status: number;
  readonly tokens: number;
  readonly firstSeconds: number;
}

/** Streams a completion. With `leaves`, it disconnects at the first event. */
export async function complete({ url }: Server, body: object, leaves = false): Promise<Answer> {
  const began = performance.now();
  const sent = request(`${url}/v1/completions`, { method: 'POST' });
  sent.end(JSON.stringify({ ...body, stream: true, stream_options: { include_usage: true } }));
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
