import { getRequestListener } from '@hono/node-server';
import { ArgumentError, checkOptions } from '@warpline/cuda-core';
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { isLoopback } from './access';
import type { Handler } from './handler';

/** Options of {@link listen}. */
export interface ListenOptions {
  /** The address. The default is 127.0.0.1. One that other machines can reach needs an API key. */
  readonly host?: string;
  /** The default is 8080. 0 picks one that is free. */
  readonly port?: number;
}

/** A server that is listening. Disposing it closes its connections, so drain its handler first. */
export interface Listener extends AsyncDisposable {
  /** Such as `http://127.0.0.1:8080`. OpenAI's clients want `/v1` after it. */
  readonly url: string;
}

/** How long responses that have been written get to reach their clients. */
const LINGER_MS = 5000;

/** Serves a handler over HTTP. The handler stays yours to dispose. */
export async function listen(handler: Handler, options: ListenOptions = {}): Promise<Listener> {
  const { host = '127.0.0.1', port = 8080 } = checkOptions(options, ['host', 'port']);
  if (!handler.hasApiKey && !isLoopback(host)) {
    const message = `Other machines could reach the host ${JSON.stringify(host)}, so it needs an API key`;
    throw new ArgumentError('INVALID_ARGUMENT', message, host);
  }
  const server = createServer(getRequestListener(handler.fetch, { overrideGlobalObjects: false }));
  // Longer than clients and proxies keep an idle connection, so that they are the ones to close it.
  server.keepAliveTimeout = 75_000;
  const unsent = new Set<ServerResponse>();
  server.on('request', (_, response) =>
    unsent.add(response.on('close', () => unsent.delete(response))),
  );
  await once(server.listen({ host, port }), 'listening');
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${isIPv6(bound.address) ? `[${bound.address}]` : bound.address}:${bound.port}`,
    async [Symbol.asyncDispose]() {
      // Closing drops a response that has ended, even if the socket has yet to take it.
      const sent = Promise.allSettled([...unsent].map((response) => once(response, 'close')));
      await Promise.race([sent, setTimeout(LINGER_MS, undefined, { ref: false })]);
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}
