import type { Context } from '@warpline/cuda-core';
import { CapacityError, type ModelCache, planPlacement } from '@warpline/model-cache';
import type { GroupModule } from '@warpline/multigpu';
import type { Step } from './architecture';
import { type Kernels, kernelsOf } from './signatures';

/** One device's share of the model. */
export interface Stage {
  readonly context: Context;
  readonly kernels: Kernels;
  /** Its steps, in order. */
  readonly steps: readonly Step[];
  /** Those that are not pinned, and so pass through the cache for every token. */
  readonly streamed: readonly Step[];
}

/** Streaming needs room for the step that runs and the one that loads, and for their padding. */
const STREAMING_STEPS = 2.1;

/** Spreads the steps over the cache's devices, and pins as many as each budget allows. */
export async function loadStages(
  cache: ModelCache,
  module: GroupModule,
  allSteps: readonly Step[],
  budgets: readonly number[],
): Promise<Stage[]> {
  const plan = planPlacement(allSteps, budgets, { overcommit: true });
  const stages = await Promise.all(
    cache.contexts.map(async (context, i) => {
      const steps = plan.devices[i].tensors;
      const kernels = kernelsOf(module.modules[i]);
      return {
        context,
        kernels,
        steps,
        streamed: await pinWhatFits(cache, context, steps, budgets[i]),
      };
    }),
  );
  return stages.filter(({ steps }) => steps.length > 0);
}

/** Resolves to the steps that are left to stream. */
async function pinWhatFits(cache: ModelCache, context: Context, steps: Step[], budget: number) {
  const pin = (chosen: Step[]) =>
    cache.load(
      chosen.flatMap((step) => step.tensors),
      context,
    );
  try {
    await pin(steps);
    return [];
  } catch (error) {
    if (!(error instanceof CapacityError)) throw error;
  }
  // A cyclic pass evicts each step before it is wanted again, so only pins save any reading.
  const streamingRoom = STREAMING_STEPS * Math.max(...steps.map((step) => step.bytes));
  const { devices, unplaced } = planPlacement(steps, [Math.max(budget - streamingRoom, 0)]);
  await pin(devices[0].tensors);
  return unplaced;
}
