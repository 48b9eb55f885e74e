import type { Context, Owned, PinnedArray } from '@warpline/cuda-core';
import type { ModelSpec } from '../model/spec';
import type { BatchLimits } from './batch';
import type { Kernels, Own } from './kernels';
import { Sampler } from './sampler';
import { workspaceOf } from './workspace';

/** What a device's working memory depends on. */
export interface WorkingPlan {
  readonly context: Context;
  readonly kernels: Kernels;
  readonly spec: ModelSpec;
  readonly limits: BatchLimits;
  readonly samples: boolean;
}

/** Allocates all that steps need on a device, beside weights and pages. It lasts as long as the lease of the weights. */
export function workingMemoryOf(
  { context, kernels, spec, limits, samples }: WorkingPlan,
  own: Own,
  results?: PinnedArray<'i32'>,
) {
  return {
    workspace: workspaceOf(context, kernels, spec, limits, own),
    sampler: samples ? new Sampler(context, limits, own, results) : undefined,
  };
}

/**
 * What a budget counts for {@link workingMemoryOf}, found by running it on a context that only counts.
 * One page of the device is left out, as it is for each cache, so that a toy model fits a toy budget.
 */
export function workingBytes(plan: WorkingPlan): number {
  const { device } = plan.context;
  let bytes = 0;
  const count = (type: { bytes: number }, length: number) => void (bytes += type.bytes * length);
  const context = { device, alloc: count, zeros: count, allocPinned() {} } as unknown as Context;
  workingMemoryOf({ ...plan, context }, (resource) => resource);
  return Math.max(0, bytes - device.pageBytes);
}

/** Resources that are disposed together. It may be filled again afterwards. */
export class Holdings implements AsyncDisposable {
  readonly #owned: Owned[] = [];

  readonly own: Own = (resource) => (this.#owned.push(resource), resource);

  async [Symbol.asyncDispose](): Promise<void> {
    const disposals = this.#owned.splice(0).toReversed();
    await Promise.all(disposals.map((resource) => resource[Symbol.asyncDispose]()));
  }
}
