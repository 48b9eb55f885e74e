import type { Context } from '@warpline/cuda-core';
import { loadLlm, loadTokenizer } from '@warpline/llm';
import { isUtf8 } from 'node:buffer';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import type { Metric, Report } from '../report/report';
import { complete, metricsOf, promptOf } from './clients';
import { NAMES, type Server, startServer, startWarpline } from './servers';

const [CLIENTS, ROUNDS] = [32, 5];
/** A budget of this many times the model holds one, with the clients' pages, and never a part of the third. */
const ROOM = 1.6;
const [LIBRARY, PEER] = ['the library', 'llama-server'];

const firstToken = (from: string, bound: number): Metric => ({
  title: `8B, the first token from an evicted model in the ${from}`,
  unit: 's',
  better: 'lower',
  targets: [{ bound }],
});

/** The rows of {@link measureSpeed}. */
export const SPEED_METRICS: Record<string, Metric> = {
  clients: {
    title: '8B, 32 clients streaming 128 tokens each over HTTP',
    unit: 'tokens/s',
    better: 'higher',
    targets: [
      { bound: 0.9, of: ['clients', LIBRARY] },
      { bound: 1, of: ['clients', PEER] },
    ],
  },
  hostTier: firstToken('host tier', 0.2),
  pageCache: firstToken('page cache', 0.4),
};

/** What is measured, and where. */
export interface Setting {
  readonly model: string;
  readonly on: Context;
  /** The flags that make `warpline serve` use the same backend. */
  readonly flags: string[];
  readonly tokens: number;
  readonly llamaCpp?: string;
}

/** Runs one client's request for some tokens, and gives how many came. */
type Client = (id: number, tokens: number) => Promise<number>;

const over =
  (server: Server, more = {}): Client =>
  async (id, tokens) =>
    (await complete(server, { model: NAMES[0], prompt: promptOf(id), max_tokens: tokens, ...more }))
      .tokens;

/** The tokens a second of all the clients together. */
async function round(client: Client, tokens: number): Promise<number> {
  const began = performance.now();
  const counts = await Promise.all(Array.from({ length: CLIENTS }, (_, id) => client(id, tokens)));
  if (counts.includes(0)) throw new Error('A request failed');
  return (1000 * counts.reduce((a, b) => a + b)) / (performance.now() - began);
}

/** Times the clients, and the first token after each kind of swap. */
export async function measureSpeed(report: Report, setting: Setting): Promise<void> {
  const { model, on, flags, tokens, llamaCpp } = setting;
  const timeClients = async (contender: string, client: Client) => {
    for (let i = 0; i < ROUNDS; i++)
      report.add(contender, { clients: await round(client, tokens) });
    report.save();
  };
  {
    await using llm = await loadLlm(model, { on });
    const client: Client = async (id, maxTokens) =>
      (await llm.generate(promptOf(id), { maxTokens, temperature: 0 }).result()).tokens.length;
    await round(client, tokens);
    await timeClients(LIBRARY, client);
  }
  {
    await using server = await startWarpline(model, ROOM, [...flags, '--host-budget', '0']);
    await round(over(server), tokens);
    await timeClients('Warpline', over(server));
    await visitAll(server);
    await timeSwaps(report, server, 'pageCache');
  }
  {
    await using server = await startWithHostTier(setting);
    await timeSwaps(report, server, 'hostTier');
  }
  if (llamaCpp) {
    await using peer = await fastestPeer(llamaCpp, model, Math.ceil(tokens / 4));
    await timeClients(PEER, peer.client);
  }
}

const firstTokenOf = (server: Server, model: string) =>
  complete(server, { model, prompt: promptOf(0), max_tokens: 1 });

async function visitAll(server: Server): Promise<void> {
  for (const name of NAMES) await firstTokenOf(server, name);
}

/** Asks the models in a cycle, and counts only those that had none of their weights left on the device. */
async function timeSwaps(report: Report, server: Server, metric: string): Promise<void> {
  for (let turn = 0, counted = 0; counted < ROUNDS; turn++) {
    if (turn === 4 * ROUNDS) throw new Error('The models are not evicted whole');
    const name = NAMES[turn % NAMES.length];
    const read = await metricsOf(server);
    const { tokens, firstSeconds } = await firstTokenOf(server, name);
    if (tokens !== 1) throw new Error('A request failed');
    if (read(`model_weight_bytes{model="${name}"}`) > 0) continue;
    report.add('Warpline', { [metric]: firstSeconds });
    counted++;
  }
  report.save();
}

/** A server with its default host tier, once that holds every model. */
async function startWithHostTier({ model, flags }: Setting): Promise<Server> {
  const server = await startWarpline(model, ROOM, flags);
  await visitAll(server);
  // The tier leaves out the file's header.
  const wanted = 0.98 * NAMES.length * statSync(model).size;
  for (let waits = 0; (await metricsOf(server))('host_tier_bytes') < wanted; waits++) {
    if (waits === 600) throw new Error('The host tier does not hold all the models');
    await setTimeout(100);
  }
  await visitAll(server);
  return server;
}

/** llama-server with a KV cache for each client or one for all, and sampling on the host or on the device. */
const PEER_SETTINGS = [['-no-kvu'], ['-kvu'], ['-no-kvu', '-bs'], ['-kvu', '-bs']];

interface Peer extends Server {
  readonly client: Client;
  speed: number;
}

/** Tries the peer at each setting, and leaves the fastest running. A setting at which it fails is printed and passed over. */
async function fastestPeer(folder: string, model: string, tokens: number): Promise<Peer> {
  const batch = ['-np', CLIENTS, '-c', CLIENTS * 256, '--threads-http', CLIENTS + 4];
  const plain = ['--cache-ram', 0, '--no-webui', '-lv', 1, '--fit', 'off'];
  // It fails an answer that is not UTF-8, as one from random weights may be.
  const tokenizer = await loadTokenizer(model);
  const broken = [...Array(tokenizer.size).keys()].filter((id) => !isUtf8(tokenizer.bytesOf(id)));
  const logit_bias = broken.map((id) => [id, -1000]);
  const args = ['-m', model, '-ngl', 99, '-fa', 'on', ...batch, ...plain];
  const starts = PEER_SETTINGS.map((flags) => startServer(join(folder, PEER), [...args, ...flags]));
  await Promise.allSettled(starts);
  const tried: Peer[] = [];
  for (const [i, start] of starts.entries()) {
    const trial = async (server: Server) => {
      // It resets a connection that is used again after a stream.
      const client = over({ ...server, agent: false }, { logit_bias });
      const peer = { ...server, client, speed: 0 };
      tried.push(peer);
      await round(peer.client, 4);
      peer.speed = await round(peer.client, tokens);
      return `${Math.round(peer.speed)} tokens/s`;
    };
    console.log(PEER, ...PEER_SETTINGS[i], await start.then(trial).catch(String));
  }
  const [best, ...others] = tried.sort((a, b) => b.speed - a.speed);
  if (!best?.speed) throw new Error(`${PEER} failed at every setting`);
  await Promise.all(others.map((peer) => peer[Symbol.asyncDispose]()));
  return best;
}
