import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { folderOf } from './files';
import { sha256 } from './model-writers';

const servers: Server[] = [];
const environment = { ...process.env };
afterEach(() => {
  process.env = { ...environment };
  for (const server of servers.splice(0)) server.close().closeAllConnections();
});

async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, '127.0.0.1');
  servers.push(server);
  await once(server, 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/**
 * A hub on loopback with the repository `owner/repo`, and an empty cache. As the real one does, it
 * lists in pages and redirects downloads to another origin.
 */
export async function mockHub(files: Record<string, Buffer | string>) {
  const hub = {
    files,
    commit: 'a'.repeat(40),
    home: folderOf({}),
    /** The status that every request gets, if any. */
    status: 0,
    /** What the downloads asked for, and the tokens that each origin saw. */
    downloads: [] as string[],
    tokens: { hub: new Set(), storage: new Set() },
    honoursRanges: true,
    send: (body: Buffer, response): unknown => response.end(body),
  };
  const storage = await serve(({ url = '', headers }, response) => {
    const path = decodeURIComponent(url.slice(1));
    const start = hub.honoursRanges ? Number(/\d+/.exec(headers.range ?? '0')) : 0;
    const body = Buffer.from(hub.files[path]).subarray(start);
    hub.tokens.storage.add(headers.authorization);
    hub.downloads.push(start ? `${path}@${start}` : path);
    hub.send(body, response.writeHead(start ? 206 : 200));
  });
  const item = ([path, content]) => {
    const size = Buffer.byteLength(content);
    const oid = createHash('sha1').update(`blob ${size}\0`).update(content).digest('hex');
    const lfs = typeof content === 'string' ? undefined : { oid: sha256(content) };
    return { type: 'file', path, size, oid, lfs };
  };
  const endpoint = await serve(({ url = '', headers }, response) => {
    hub.tokens.hub.add(headers.authorization);
    const [, file] = url.split(`/owner/repo/resolve/${hub.commit}/`);
    if (hub.status || !url.includes('/owner/repo/')) response.writeHead(hub.status || 404).end();
    else if (file) response.writeHead(302, { location: `${storage}/${file}` }).end();
    else if (url.endsWith('/revision/main')) response.end(JSON.stringify({ sha: hub.commit }));
    else {
      const from = Number(/cursor=(\d+)/.exec(url)?.[1] ?? 0);
      const items = Object.entries(hub.files).map(item);
      const next = `<${storage}/tree?cursor=${from + 3}>; rel="next"`;
      if (from + 3 < items.length) response.setHeader('link', next);
      response.end(JSON.stringify(items.slice(from, from + 3)));
    }
  });
  const others = Object.entries(environment).filter(([name]) => !/^(HF_|HUGGING)/.test(name));
  process.env = { ...Object.fromEntries(others), HF_ENDPOINT: endpoint, HF_HOME: hub.home };
  return hub;
}
