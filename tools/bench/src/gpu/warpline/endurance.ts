import assert from 'node:assert/strict';
import { stat } from 'node:fs/promises';
import { setTimeout } from 'node:timers/promises';
import { i32, ptr, u32, u64 } from '@warpline/cuda-core';
import { type Bench, type Sample, secondsOf } from './bench';

const KERNEL_MS = 300;
const WAITS = 1000;
const TIMER_MS = 2;
const ROUNDS = 100_000;

/** How the process behaves while a long kernel runs with waits, a download and a dispose behind it. */
export async function responsiveness(bench: Bench): Promise<Sample> {
  const { statDelay, timerDelay } = await waitBehindKernel(bench, true);
  // Probing wakes the process hundreds of times, so CPU time is taken from a pass without it.
  const { waitingCpu } = await waitBehindKernel(bench, false);
  return { statDelay, timerDelay, waitingCpu };
}

async function waitBehindKernel({ ctx, module }: Bench, probe: boolean): Promise<Sample> {
  const busy = module.kernel('busy', [u64]);
  using result = ctx.alloc(u32, 1 << 20);
  const doomed = ctx.alloc(u32, 1 << 20);
  // The first download binds native functions and pins a staging buffer.
  await result.download();

  const [start, cpu] = [performance.now(), process.cpuUsage()];
  busy.launch({ grid: 1, block: 1 }, KERNEL_MS * 1e6);
  const waits = Array.from({ length: WAITS }, () => ctx.stream.synchronize());
  doomed.fill(7);
  result.copyFrom(doomed);
  let pending = true;
  const all = Promise.all([result.download(), doomed[Symbol.asyncDispose](), ...waits]);
  void all.then(() => (pending = false));
  let [statDelay, timerDelay] = [0, performance.now() - start];
  while (probe && pending) {
    statDelay = Math.max(statDelay, 1000 * (await secondsOf(() => stat(__filename))));
    timerDelay = Math.max(
      timerDelay,
      1000 * (await secondsOf(() => setTimeout(TIMER_MS))) - TIMER_MS,
    );
  }
  const [downloaded] = await all;
  const { user, system } = process.cpuUsage(cpu);
  const elapsed = performance.now() - start;
  assert(elapsed >= KERNEL_MS && downloaded.every((value) => value === 7));
  return { statDelay, timerDelay, waitingCpu: (user + system) / 10 / elapsed };
}

/** Megabytes gained over 100,000 rounds of allocate, launch and dispose, after as many to warm up. */
export async function churn({ ctx, module }: Bench): Promise<Sample> {
  const bump = module.kernel('bump', [u32, ptr(u32), ptr(u32), i32]);
  using total = ctx.zeros(u32, 1);
  // The collector makes the resident size swing by tens of megabytes, so its troughs are compared.
  const leastUsed = async () => {
    const least = { device: Infinity, host: Infinity };
    for (let round = 1; round <= ROUNDS; round++) {
      {
        using x = ctx.alloc(u32, 256);
        x.fill(1);
        bump.launch({ grid: 1, block: 1 }, 1, x, total, 1);
      }
      if (round % (ROUNDS / 10) > 0) continue;
      globalThis.gc?.();
      const { free, total: size } = ctx.memoryInfo();
      least.device = Math.min(least.device, size - free);
      least.host = Math.min(least.host, process.memoryUsage.rss());
    }
    await ctx.synchronize();
    return least;
  };
  await leastUsed();
  const before = await leastUsed();
  const after = await leastUsed();
  assert.equal((await total.download())[0], 3 * ROUNDS);
  return {
    deviceGrowth: (after.device - before.device) / 1e6,
    hostGrowth: (after.host - before.host) / 1e6,
  };
}
