import { type Context, i32, ptr, u32 } from '@warpline/cuda-core';
import { plantedBugsModule } from './kernels/generated';

const THREADS = 256;

/** Runs one kernel of `planted-bugs.cu`, with or without its bug. Its memory goes with the context. */
export async function runPlanted(context: Context, name: string, bug: boolean): Promise<void> {
  const words = ptr(u32);
  const kernel = context.loadModule(plantedBugsModule.ptx).kernel(name, [words, words, words, i32]);
  const input = await context.upload(Uint32Array.from({ length: THREADS }, (_, i) => i + 1));
  const [out, fresh] = [context.zeros(u32, THREADS), context.alloc(u32, 4 * THREADS)];
  kernel.launch({ grid: 4, block: THREADS / 4 }, input, out, fresh, Number(bug));
  await context.synchronize();
}

export const plantedKernels: readonly string[] = plantedBugsModule.entries;
