import { AbortError, checkOptions, Context, invalidArgument } from '@warpline/cuda-core';
import { NCCL_UNIQUE_ID_BYTES } from '@warpline/cuda-core/driver';
import { Communicator } from './communicator';
import { ncclFailure } from './communicator-error';
import { Connection } from './connection';
import { shareId } from './rendezvous';

/** Options of {@link openCommunicators}. */
export interface CommunicatorOptions {
  /**
   * How long joining may take, and then each call from when it is queued, in milliseconds. It defaults
   * to five minutes.
   */
  timeout?: number;
  /** Stops the joining. */
  signal?: AbortSignal;
}

/** Options of {@link joinCommunicator}. */
export interface JoinOptions extends CommunicatorOptions {
  /** This rank's place, from 0. Defaults to `RANK`. */
  rank?: number;
  /** How many ranks there are. Defaults to `WORLD_SIZE`. */
  size?: number;
  /** What {@link createCommunicatorId} gave one of the ranks. Without it they meet at `MASTER_ADDR`. */
  id?: string;
}

const DEFAULT_TIMEOUT = 300_000;
const MAX_RANKS = 2 ** 20;
/** The longest that one of Node's timers can run. */
const MAX_TIMEOUT = 2 ** 31 - 1;

function integerIn(
  what: string,
  value: number | string | undefined,
  least: number,
  most: number,
): number {
  const number = typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value;
  if (typeof number === 'number' && Number.isInteger(number) && number >= least && number <= most)
    return number;
  throw invalidArgument(what, `an integer from ${least} to ${most}`, value, most);
}

function assertPrimary(context: Context): void {
  if (context instanceof Context && context.kind === 'primary') return;
  throw invalidArgument(
    "A communicator's context",
    'a primary context, the only kind that NCCL uses',
    context,
  );
}

/**
 * Makes the id of a new communicator, to be passed to every rank by any means. This process must stay
 * until they have joined, and each id serves once.
 */
export function createCommunicatorId(context: Context): string {
  assertPrimary(context);
  const nccl = context.device.driver.nccl();
  const id = Buffer.alloc(NCCL_UNIQUE_ID_BYTES);
  const status = context.whileCurrent(() => nccl.ncclGetUniqueId(id));
  if (status !== 0) throw ncclFailure(nccl, 0, 'while making an id', status);
  return id.toString('base64url');
}

/**
 * Joins a context's device to the other ranks, in this process or any other, and resolves once all have
 * come. By default they meet through the variables that torchrun sets. The event loop stays free.
 *
 * @throws {@link CommunicatorError} if a rank has not come in time, or NCCL fails.
 * @example
 * ```ts
 * using ctx = openCuda().device(Number(process.env.LOCAL_RANK)).primaryContext();
 * await using comm = await joinCommunicator(ctx);
 * comm.allReduce(gradients, { op: 'mean' });
 * ```
 */
export async function joinCommunicator(
  context: Context,
  options?: JoinOptions,
): Promise<Communicator> {
  const given = checkOptions(options, ['rank', 'size', 'id', 'timeout', 'signal']);
  const { signal } = given;
  assertPrimary(context);
  const size = integerIn(
    'size, or WORLD_SIZE,',
    given.size ?? process.env.WORLD_SIZE,
    1,
    MAX_RANKS,
  );
  const rank = integerIn('rank, or RANK,', given.rank ?? process.env.RANK, 0, size - 1);
  const timeout = integerIn('timeout', given.timeout ?? DEFAULT_TIMEOUT, 1, MAX_TIMEOUT);
  if (signal?.aborted) throw new AbortError(signal);
  // Now, so that a rank with no NCCL does not first keep the others waiting.
  context.device.driver.nccl();

  const deadline = performance.now() + timeout;
  const membership = { rank, size, timeout };
  const id = given.id ?? (await shareId(membership, () => createCommunicatorId(context), signal));
  const bytes = Buffer.from(String(id), 'base64url');
  if (bytes.length !== NCCL_UNIQUE_ID_BYTES)
    throw invalidArgument('id', 'what createCommunicatorId gave', id);
  const connection = new Connection(context, membership);
  await connection.join(bytes, deadline, signal);
  return new Communicator(connection);
}

/**
 * Makes a communicator over this process's own devices, with a rank for each context, in order. If one
 * cannot join, none stays. Make the ranks' calls inside {@link grouped}.
 */
export async function openCommunicators(
  contexts: readonly Context[],
  options?: CommunicatorOptions,
): Promise<Communicator[]> {
  const { timeout, signal } = checkOptions(options, ['timeout', 'signal']);
  if (!Array.isArray(contexts)) throw invalidArgument('The contexts', 'an array', contexts);
  contexts.forEach(assertPrimary);
  const devices = contexts.map(({ device }: Context) => device.ordinal);
  if (devices.length === 0 || new Set(devices).size < devices.length) {
    throw invalidArgument("The contexts' devices", 'one or more, and all different', devices);
  }
  const failed = new AbortController();
  const shared = {
    ...{ id: createCommunicatorId(contexts[0]), size: contexts.length, timeout },
    signal: signal ? AbortSignal.any([signal, failed.signal]) : failed.signal,
  };
  const joins = contexts.map((context, rank) => joinCommunicator(context, { ...shared, rank }));
  try {
    return await Promise.all(joins);
  } catch (error) {
    failed.abort();
    for (const join of await Promise.allSettled(joins))
      if (join.status === 'fulfilled') join.value.abort();
    throw error;
  }
}
