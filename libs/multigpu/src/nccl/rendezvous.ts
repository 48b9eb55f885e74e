import { once } from 'node:events';
import { createServer, get, type IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { AbortError, invalidArgument } from '@warpline/cuda-core';
import { CommunicatorError, timeoutFailure } from './communicator-error';
import type { Membership } from './connection';

const RETRY_MILLISECONDS = 50;
const LISTED_RANKS = 16;

/** Rank 0's address, the rank that is meeting, and a signal that ends its wait. */
interface Meeting extends Membership {
  readonly host: string;
  readonly port: number;
  readonly signal: AbortSignal;
  /** What it is waiting for now. */
  awaited: () => string;
}

/** Rank 0 serves the id until every other rank has had it. */
async function serve(meeting: Meeting, id: string): Promise<void> {
  const { host, port, size, signal } = meeting;
  const absent = new Set(Array.from({ length: size - 1 }, (_, i) => i + 1));
  meeting.awaited = () =>
    `rank${absent.size > 1 ? 's' : ''} ${[...absent].slice(0, LISTED_RANKS).join(', ')} to come to port ${port}`;
  const server = createServer(({ url = '' }, response) => {
    const [, rank, claimed] = /^\/warpline-nccl\/(\d+)\/(\d+)$/.exec(url)?.map(Number) ?? [];
    if (claimed === size && absent.delete(rank)) {
      response.on('close', () => absent.size === 0 && server.emit('complete')).end(id);
    } else {
      response
        .writeHead(409)
        .end(claimed === size ? 'it has come already' : `there are ${size} ranks`);
    }
  });
  try {
    // A host's name may stand for another of its addresses elsewhere, so only loopback is bound as given.
    server.listen(port, /^(localhost$|127\.|::1$)/.test(host) ? host : undefined);
    await once(server, 'complete', { signal });
  } finally {
    server.close().closeIdleConnections();
    server.unref();
  }
}

async function ask({ host, port, rank, size, signal }: Meeting): Promise<string> {
  const request = get({ host, port, path: `/warpline-nccl/${rank}/${size}`, agent: false, signal });
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  const body = await text(response);
  if (response.statusCode === 200) return body;
  const problem = `of ${size} was refused at ${host}:${port}: ${JSON.stringify(body.slice(0, 80))}`;
  throw new CommunicatorError('COMMUNICATION_FAILED', rank, problem);
}

/** How many meetings each rank has been to, since torchrun's store keeps every key. */
const meetings = new Map<number, number>();

/**
 * Under torchrun the port is taken by its own key-value store, PyTorch's `TCPStore`, so the id goes
 * through that. A request is a byte that names it, then strings, each after its length in 64 bits.
 */
async function useTorchStore(
  { host, port, signal }: Meeting,
  key: string,
  id = '',
): Promise<string> {
  const [VALIDATE, SET, GET, WAIT] = [0, 1, 3, 6].map((query) => Buffer.of(query));
  const length = (value: number) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
  const string = (value: string) => [length(Buffer.byteLength(value)), Buffer.from(value)];
  const socket = connect({ host, port, signal });
  socket.write(Buffer.concat([VALIDATE, Buffer.from('cef7853c', 'hex')]));
  if (id) socket.write(Buffer.concat([SET, ...string(key), ...string(id)]));
  socket.write(Buffer.concat([WAIT, length(1), ...string(key)]));
  // The answer to the wait is one byte. The value may be asked for only after it.
  let reply = Buffer.of();
  for await (const chunk of socket) {
    if (reply.length === 0) socket.write(Buffer.concat([GET, ...string(key)]));
    reply = Buffer.concat([reply, chunk]);
    if (reply.length >= 9 && reply.length >= 9 + reply.readUInt32LE(1))
      return reply.toString('utf8', 9);
  }
  throw new Error('The store closed the connection');
}

/** Tries until rank 0, or the store, is there. Its name may not even resolve at first. */
async function retried(meeting: Meeting, attempt: () => Promise<string>): Promise<string> {
  const { host, port, signal } = meeting;
  let reason = '';
  meeting.awaited = () => `rank 0 at ${host}:${port}${reason}`;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof CommunicatorError || signal.aborted) throw error;
      reason = ` (${(error as NodeJS.ErrnoException).code ?? (error as Error).message})`;
      await sleep(RETRY_MILLISECONDS, undefined, { signal });
    }
  }
}

/** Brings rank 0's id to every rank, through the address in `MASTER_ADDR` and `MASTER_PORT`. */
export async function shareId(
  membership: Membership,
  createId: () => string,
  abort?: AbortSignal,
): Promise<string> {
  const { rank, size, timeout } = membership;
  if (size === 1) return createId();
  const {
    MASTER_ADDR: host,
    MASTER_PORT,
    TORCHELASTIC_USE_AGENT_STORE,
    TORCHELASTIC_RESTART_COUNT,
  } = process.env;
  const port = Number(MASTER_PORT);
  if (!host) throw invalidArgument('MASTER_ADDR', "rank 0's host, unless an id is given", host);
  if (!Number.isInteger(port) || port < 1 || port > 65_535) {
    throw invalidArgument('MASTER_PORT', 'a port from 1 to 65535', MASTER_PORT);
  }
  const id = rank === 0 ? createId() : undefined;
  const limit = AbortSignal.timeout(timeout);
  const signal = abort ? AbortSignal.any([limit, abort]) : limit;
  const meeting: Meeting = { ...membership, host, port, signal, awaited: () => '' };
  try {
    if (TORCHELASTIC_USE_AGENT_STORE === 'True') {
      meetings.set(rank, (meetings.get(rank) ?? 0) + 1);
      const key = `warpline-nccl/${TORCHELASTIC_RESTART_COUNT}/${meetings.get(rank)}`;
      return await retried(meeting, () => useTorchStore(meeting, key, id));
    }
    if (id === undefined) return await retried(meeting, () => ask(meeting));
    await serve(meeting, id);
    return id;
  } catch (error) {
    if (abort?.aborted) throw new AbortError(abort);
    if (limit.aborted) throw timeoutFailure(rank, timeout, meeting.awaited());
    if (error instanceof CommunicatorError) throw error;
    const problem = `cannot listen on MASTER_PORT: ${(error as Error).message}`;
    throw new CommunicatorError('COMMUNICATION_FAILED', rank, problem, error);
  }
}
