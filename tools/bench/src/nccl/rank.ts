// One rank of Warpline's side. Usage: rank.js DEVICE RANK SIZE ID_FILE BATCHES
import { readFile, writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { openCuda, u32 } from '@warpline/cuda-core';
import { createCommunicatorId, joinCommunicator } from '@warpline/multigpu/nccl';
import { median } from '../statistics';

const [LENGTH, BATCH] = [256, 100];

async function main(): Promise<void> {
  const [device, rank, size, , batches] = process.argv.slice(2).map(Number);
  const idFile = process.argv[5];
  using ctx = openCuda().device(device).primaryContext();
  if (rank === 0) await writeFile(idFile, createCommunicatorId(ctx));
  let id;
  while (!(id = await readFile(idFile, 'utf8').catch(() => ''))) await sleep(50);
  await using comm = await joinCommunicator(ctx, { rank, size, id });
  using input = ctx.alloc(u32, LENGTH);
  using into = ctx.alloc(u32, LENGTH);
  input.fill(rank + 1);

  // Calls on no elements take the same path in JavaScript, and get it compiled at no cost to the GPU.
  const run = (length: number) => {
    const [from, to] = [input.slice(0, length), into.slice(0, length)];
    const start = performance.now();
    for (let i = 0; i < BATCH; i++) comm.allReduce(from, { into: to });
    const microseconds = ((performance.now() - start) * 1000) / BATCH;
    ctx.stream.synchronizeSync();
    return microseconds;
  };
  for (let batch = 0; batch < 300; batch++) run(0);

  const times = Array.from({ length: 2 * batches }, () => run(LENGTH));
  const wrong = (await into.download()).find((value) => value !== (size * (size + 1)) / 2);
  if (wrong !== undefined) throw new Error(`The sum is ${wrong}`);
  console.log(`microseconds ${median(times.slice(batches))}`);
}

void main();
