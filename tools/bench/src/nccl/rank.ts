// One rank of Warpline's side. Usage: rank.js DEVICE RANK SIZE ID_FILE BATCHES
import { readFile, writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { openCuda, u32 } from '@warpline/cuda-core';
import { createCommunicatorId, joinCommunicator } from '@warpline/multigpu/nccl';
import { median } from '../statistics';

const [LENGTH, BATCH, UNTIMED] = [256, 100, 3];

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

  const batch = new Float64Array(BATCH);
  const run = (length: number) => {
    const [from, to] = [input.slice(0, length), into.slice(0, length)];
    for (let i = 0; i < BATCH; i++) {
      const start = performance.now();
      comm.allReduce(from, { into: to });
      batch[i] = 1000 * (performance.now() - start);
    }
    ctx.stream.synchronizeSync();
  };
  const times: number[] = [];
  for (let round = -UNTIMED; round < batches; round++) {
    // Calls on no elements get the code compiled at no cost to the GPU, on which ranks may take turns.
    for (let i = 0; i < BATCH; i++) run(0);
    run(LENGTH);
    if (round >= 0) times.push(...batch);
  }
  const wrong = (await into.download()).find((value) => value !== (size * (size + 1)) / 2);
  if (wrong !== undefined) throw new Error(`The sum is ${wrong}`);
  const mean = times.reduce((a, b) => a + b) / times.length;
  console.log(`microseconds ${median(times)} ${mean}`);
}

void main();
