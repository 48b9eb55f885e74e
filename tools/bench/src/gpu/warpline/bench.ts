import { type Context, type Module, openCuda } from '@warpline/cuda-core';
import { benchModule } from '../kernels/generated';

/** What one job measured, by metric. */
export type Sample = Record<string, number>;

/** What every job is given. */
export interface Bench {
  ctx: Context;
  module: Module;
  modelPath: string;
  seed: number;
}

export function openBench(modelPath: string, seed: number): Bench {
  const ctx = openCuda().device(0).primaryContext();
  return { ctx, module: ctx.loadModule(benchModule.ptx), modelPath, seed };
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}
