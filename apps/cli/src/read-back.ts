import { AbortError, type DeviceSlice } from '@warpline/cuda-core';

const CHUNK_BYTES = 16 * 2 ** 20;

/** Device memory as bytes. */
export type DeviceBytes = DeviceSlice<'u8'>;

/** Downloads memory of any size through one buffer. Each chunk is valid only until the next. */
export async function* readBack(
  memory: DeviceBytes,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const buffer = new Uint8Array(Math.min(memory.bytes, CHUNK_BYTES));
  for (let start = 0; start < memory.bytes; start += CHUNK_BYTES) {
    if (signal?.aborted) throw new AbortError(signal);
    const into = buffer.subarray(0, memory.bytes - start);
    await memory.slice(start, start + into.length).download({ into });
    yield into;
  }
}
