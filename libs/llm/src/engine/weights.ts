import type { DeviceSlice, Stream } from '@warpline/cuda-core';
import {
  type Lease,
  type LoadOptions,
  ModelCache,
  planPlacement,
  type Tensor,
} from '@warpline/model-cache';
import { LlmError } from '../errors';
import { paddedBytes, type Part } from './parts';

/** Streaming needs room for the part that runs and the one that loads. */
const STREAMING_PARTS = 2;

const matricesOf = (parts: readonly Part[]) => [...new Set(parts.flatMap((part) => part.matrices))];

/** The weights of one device's parts: those that are leased while the model runs, and those that stream. */
export class Weights {
  readonly resident: readonly Tensor[];
  /** The room that streamed parts pass through. It is 0 when all are resident. */
  readonly streamingBytes: number;
  /** What each streamed part lacks. A tied matrix may be resident for another part. */
  readonly #streamed = new Map<Part, Tensor[]>();
  readonly #memory = new Map<Tensor, DeviceSlice<'u8'>>();
  #lease: Lease | undefined;
  /** It has a budget of its own, within the model's reservation, so a step never waits for another model. */
  #passage: ModelCache | undefined;

  constructor(
    private readonly cache: ModelCache,
    private readonly stream: Stream,
    private readonly parts: readonly Part[],
    budget: number,
  ) {
    const vectors = parts.flatMap((part) => part.vectors);
    const room = budget - paddedBytes(vectors);
    const largest = Math.max(...parts.map(({ bytes }) => bytes));
    if (largest > room) {
      const message = `Weights may take ${budget} bytes of device ${stream.context.device.ordinal}, and this model needs ${budget - room + largest} at a time`;
      throw new LlmError('NO_MEMORY', message);
    }
    // A cyclic pass evicts each part before it is wanted again, so only what stays saves any reading.
    const residentRoom = Math.max(room - STREAMING_PARTS * largest, 0);
    const streamed =
      paddedBytes(matricesOf(parts)) <= room ? [] : planPlacement(parts, [residentRoom]).unplaced;
    const staying = new Set(matricesOf(parts.filter((part) => !streamed.includes(part))));
    for (const part of streamed) {
      this.#streamed.set(
        part,
        part.matrices.filter((matrix) => !staying.has(matrix)),
      );
    }
    this.resident = [...vectors, ...staying];
    this.streamingBytes = streamed.length > 0 ? budget - paddedBytes(this.resident) : 0;
  }

  /** Leases the resident weights, loading those that were evicted. */
  async hold(options: LoadOptions): Promise<void> {
    const { cache, stream, streamingBytes: budget } = this;
    this.#lease = await cache.acquire(this.resident, { ...options, stream, label: 'a model' });
    for (const tensor of this.resident) this.#memory.set(tensor, this.#lease.get(tensor));
    if (budget > 0) this.#passage = new ModelCache(cache.model, stream.context, { budget });
  }

  /** Makes them evictable, once no queued work or graph uses them. */
  async letGo(): Promise<void> {
    const held = [this.#lease, this.#passage];
    this.#lease = this.#passage = undefined;
    this.#memory.clear();
    await Promise.all(held.map((resource) => resource?.[Symbol.asyncDispose]()));
  }

  /** The memory of a resident tensor, or of one whose part is being streamed. */
  readonly memoryOf = (tensor: Tensor): DeviceSlice<'u8'> =>
    this.#memory.get(tensor) ?? (this.#lease as Lease).get(tensor);

  /** Runs each part in turn. A streamed one is leased for that, and the next loads meanwhile. */
  async streamThrough(run: (part: Part) => void): Promise<void> {
    const passage = this.#passage as ModelCache;
    const order = [...this.#streamed.values()];
    for (const part of this.parts) {
      const matrices = this.#streamed.get(part);
      if (!matrices) {
        run(part);
        continue;
      }
      // Awaiting the lease's end makes its room free by the time that the next prefetch wants it.
      await using lease = await passage.acquire(matrices, { stream: this.stream });
      void passage.prefetch(order[(order.indexOf(matrices) + 1) % order.length]);
      for (const tensor of matrices) this.#memory.set(tensor, lease.get(tensor));
      run(part);
    }
  }
}
