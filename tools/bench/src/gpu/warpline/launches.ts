import assert from 'node:assert/strict';
import { randomFillSync } from 'node:crypto';
import { i32, ptr, u32 } from '@warpline/cuda-core';
import { median } from '../../statistics';
import type { Bench, Sample } from './bench';

const [N, BATCHES, BATCH, NODES] = [256, 101, 200, 500];

/** Median microseconds of a batch, after as many again to warm up. `prepare` makes the batch. */
async function timeBatches(
  { ctx, module }: Bench,
  launchesPerBatch: number,
  prepare: (launch: () => void) => () => Promise<void> | void,
): Promise<number> {
  const bump = module.kernel('bump', [u32, ptr(u32), ptr(u32), i32]);
  const host = randomFillSync(new Uint32Array(N));
  using x = await ctx.upload(host);
  using y = ctx.zeros(u32, N);
  const batch = prepare(() => bump.launch({ grid: 1, block: N }, 3, x, y, N));
  const times: number[] = [];
  for (let i = 0; i < 2 * BATCHES; i++) {
    const start = performance.now();
    const waiting = batch();
    if (waiting) await waiting;
    times.push((performance.now() - start) * 1000);
    await ctx.stream.synchronize();
  }
  const factor = 3 * 2 * BATCHES * launchesPerBatch;
  assert.deepEqual(
    await y.download(),
    host.map((value) => Math.imul(value, factor)),
  );
  return median(times.slice(BATCHES));
}

export async function launch(bench: Bench): Promise<Sample> {
  const time = await timeBatches(bench, BATCH, (launch) => () => {
    for (let i = 0; i < BATCH; i++) launch();
  });
  return { launch: time / BATCH };
}

export async function allocAndLaunch({ ctx, module }: Bench): Promise<Sample> {
  const bump = module.kernel('bump', [u32, ptr(u32), ptr(u32), i32]);
  using x = ctx.zeros(u32, N);
  const times: number[] = [];
  for (let batch = 0; batch < 2 * BATCHES; batch++) {
    const start = performance.now();
    for (let i = 0; i < BATCH; i++) {
      const y = ctx.alloc(u32, N);
      bump.launch({ grid: 1, block: N }, 3, x, y, N);
      y.dispose();
    }
    times.push((performance.now() - start) * 1000);
    await ctx.stream.synchronize();
  }
  return { allocAndLaunch: median(times.slice(BATCHES)) / BATCH };
}

export async function launchAndWait(bench: Bench): Promise<Sample> {
  const { stream } = bench.ctx;
  const time = await timeBatches(bench, BATCH, (launch) => async () => {
    for (let i = 0; i < BATCH; i++) {
      launch();
      await stream.synchronize();
    }
  });
  return { launchAndWait: time / BATCH };
}

export async function graph(bench: Bench): Promise<Sample> {
  const { stream } = bench.ctx;
  let captured: Disposable | undefined;
  const time = await timeBatches(bench, NODES, (launch) => {
    const nodes = (captured = stream.capture(() => {
      for (let i = 0; i < NODES; i++) launch();
    }));
    return () => {
      nodes.replay();
      return stream.synchronize();
    };
  });
  captured?.[Symbol.dispose]();
  return { graph: time };
}
