import {
  checkOptions,
  type Context,
  type DeviceSlice,
  invalidArgument,
  throwIfAborted,
  toSize,
  u8,
  type VirtualArray,
} from '@warpline/cuda-core';
import { receiveDescriptors } from '@warpline/cuda-core/linux';
import { closeSync } from 'node:fs';
import { assertContexts } from '../cache/arguments';
import { RangeIndex } from '../cache/range-index';
import { type TensorMemory, withType } from '../cache/tensor-memory';
import { quote, SelectionError, SharingError } from '../errors';
import { describeRange, type RangeLike, sumOf } from '../range';
import type { Tensor } from '../tensor';
import { type Manifest, type SharedRange, socketName } from './manifest';

/** Options of {@link attachWeights}. */
export interface AttachOptions {
  /** Stops the wait for an answer, which otherwise fails after 10 s. */
  readonly signal?: AbortSignal;
}

const ANSWER_MS = 10_000;

type Placed = Manifest['ranges'][number];

/**
 * Ranges that another process or thread loaded, mapped read-only. They stay valid until this is
 * disposed, whatever becomes of the loader. Make one with {@link attachWeights}.
 */
export class SharedWeights implements Disposable, AsyncDisposable {
  /** Where they are mapped. */
  readonly context: Context;
  /** What was offered. */
  readonly ranges: readonly SharedRange[];
  readonly #memory: VirtualArray<'u8'>;
  readonly #modelId: string;
  readonly #byName = new Map<string | undefined, Placed>();
  readonly #index = new RangeIndex<Placed>();

  /** @internal */
  constructor(memory: VirtualArray<'u8'>, { ranges, modelId }: Manifest) {
    this.context = memory.context;
    this.ranges = ranges;
    this.#memory = memory;
    this.#modelId = modelId;
    for (const range of ranges) {
      const { name, offset, bytes, isSlice } = range;
      if (!isSlice) this.#byName.set(name, range);
      if (bytes > 0 && this.#index.find(offset, bytes)?.bytes !== bytes) this.#index.add(range);
    }
  }

  /** Whether it has been disposed. */
  get disposed(): boolean {
    return this.#memory.disposed;
  }

  /** The memory of a shared tensor, or of a slice of one. */
  get(tensor: string | Tensor): TensorMemory;
  /** The same for any shared range, or a part of one. */
  get(range: RangeLike): DeviceSlice<'u8'>;
  get(range: RangeLike): DeviceSlice<'u8'> {
    const wanted =
      typeof range === 'string' ? (this.#byName.get(range) ?? notShared(quote(range))) : range;
    if (!wanted || ((wanted as Tensor).modelId ?? this.#modelId) !== this.#modelId) {
      throw invalidArgument('The range', 'one of the model that was shared', range);
    }
    const offset = toSize(wanted.offset, "A range's offset", Infinity);
    const bytes = toSize(wanted.bytes, "A range's size", Infinity);
    const found =
      bytes > 0 && (this.#index.find(offset, bytes) ?? notShared(describeRange(wanted)));
    const start = found ? found.at + offset - found.offset : 0;
    return withType(this.#memory.slice(start, start + bytes), wanted);
  }

  /** Invalidates its memory at once, and unmaps it when no queued work uses it. */
  dispose(): void {
    this.#memory.dispose();
  }

  /** The same as {@link SharedWeights.dispose}. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Disposes it, and resolves once it has been unmapped, or only a graph or a worker keeps it. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#memory[Symbol.asyncDispose]();
  }
}

function notShared(query: string): never {
  throw new SelectionError('NOT_RESIDENT', query, `The shared weights do not include ${query}`);
}

/**
 * Maps the ranges that {@link ModelCache.share} offers under a name, with no copy. It needs no files.
 *
 * @throws {@link SharingError} when this user offers nothing of that name on the context's device.
 * @example
 * ```ts
 * await using weights = await attachWeights('llama', gpu);
 * kernel.launch({ grid, block }, weights.get('output.weight'));
 * ```
 */
export async function attachWeights(
  name: string,
  context: Context,
  options: AttachOptions = {},
): Promise<SharedWeights> {
  assertContexts([context]);
  checkOptions(options);
  const { text, fds } = await receive(name, options.signal);
  let memory: VirtualArray<'u8'> | undefined;
  try {
    const manifest = parse(name, text, fds.length);
    if (manifest.device !== context.device.uuid) {
      const problem = `they are on ${manifest.device}, and this context is on ${context.device.uuid}`;
      throw new SharingError('OTHER_DEVICE', name, problem);
    }
    memory = context.reserve(u8, Math.max(1, sumOf(manifest.blocks, Number)));
    let start = 0;
    for (const [i, bytes] of manifest.blocks.entries()) {
      using physical = context.importPhysical(fds[i], bytes);
      memory.map(physical, start, { readOnly: true });
      start += bytes;
    }
    return new SharedWeights(memory, manifest);
  } catch (error) {
    memory?.dispose();
    throw error;
  } finally {
    for (const fd of fds) closeSync(fd);
  }
}

async function receive(name: string, signal: AbortSignal | undefined) {
  const socket = socketName(name);
  const deadline = AbortSignal.timeout(ANSWER_MS);
  try {
    return await receiveDescriptors(
      socket,
      signal ? AbortSignal.any([signal, deadline]) : deadline,
    );
  } catch (cause) {
    throwIfAborted(signal);
    const { code } = cause as NodeJS.ErrnoException;
    if (code === 'EACCES') throw new SharingError('OTHER_USER', name, 'another user offers them');
    if (!deadline.aborted && code !== 'ECONNREFUSED' && code !== 'ECONNRESET') throw cause;
    const problem = deadline.aborted ? 'their process does not answer' : 'no process offers them';
    throw new SharingError('NOT_OFFERED', name, problem, { cause });
  }
}

function parse(name: string, text: string, fdCount: number): Manifest {
  let manifest: Manifest | undefined;
  try {
    manifest = JSON.parse(text) as Manifest;
  } catch {
    // Cut short, which is reported below.
  }
  if (manifest?.blocks?.length === fdCount) return manifest;
  throw new SharingError('NOT_OFFERED', name, 'their process hung up');
}
