import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { type DeviceSlice, u8 } from '@warpline/cuda-core';
import { type Bench, type Sample, secondsOf } from './bench';
import { generate } from './random-model';

const GIB = 2 ** 30;
const PINNED_COPIES = 4;

type Buffers = [source: Uint8Array, destination: Uint8Array];

async function timeCopies(
  bench: Bench,
  kind: string,
  [source, destination]: Buffers,
  copies: number,
) {
  await using device = bench.ctx.alloc(u8, GIB);
  generate({ ...bench, seed: randomInt(2 ** 32) }, device, 0);
  await device.download({ into: source });
  device.fill(0);
  destination.fill(0);
  await bench.ctx.synchronize();

  const speed = async (copy: (device: DeviceSlice<'u8'>) => Promise<unknown>) => {
    const all = () => Promise.all(Array.from({ length: copies }, () => copy(device)));
    return (copies * GIB) / 1e9 / (await secondsOf(all));
  };
  const sample = {
    [`${kind}Upload`]: await speed((memory) => memory.upload(source)),
    [`${kind}Download`]: await speed((memory) => memory.download({ into: destination })),
  };
  assert(source.subarray(-64).some(Boolean) && Buffer.compare(source, destination) === 0);
  return sample;
}

let pinnedBuffers: Buffers | undefined;
let ordinaryBuffers: Buffers | undefined;

export function pinned(bench: Bench): Promise<Sample> {
  pinnedBuffers ??= [bench.ctx.allocPinned(u8, GIB).view, bench.ctx.allocPinned(u8, GIB).view];
  return timeCopies(bench, 'pinned', pinnedBuffers, PINNED_COPIES);
}

export function array(bench: Bench): Promise<Sample> {
  ordinaryBuffers ??= [new Uint8Array(GIB), new Uint8Array(GIB)];
  return timeCopies(bench, 'array', ordinaryBuffers, 1);
}
