import { randomInt } from 'node:crypto';
import {
  type ByteRange,
  type Model,
  ModelCache,
  openModel,
  type Tensor,
} from '@warpline/model-cache';
import type { Bench, Sample } from './bench';
import { checker } from './random-model';

const SCATTERED_RANGES = 20_000;
const SCATTERED_BYTES = 256 * 1024;
const STREAMING_BUDGET = 2e9;

const totalOf = (ranges: readonly ByteRange[]) => ranges.reduce((sum, { bytes }) => sum + bytes, 0);
const speedSince = (start: number, bytes: number) => bytes / 1e6 / (performance.now() - start);

/** GB/s from opening the model to the last byte. */
async function timeLoad(bench: Bench, choose: (model: Model) => readonly ByteRange[]) {
  const start = performance.now();
  await using model = await openModel(bench.modelPath);
  await using cache = new ModelCache(model, bench.ctx);
  const ranges = choose(model);
  await cache.load(ranges);
  const speed = speedSince(start, totalOf(ranges));

  const check = checker(bench);
  for (const range of ranges) check.consume(cache.get(range), range.offset);
  await check.confirm(totalOf(ranges));
  return speed;
}

const whole = (model: Model) => model.tensors;

/** For a process that has done nothing else. */
export async function firstLoad(bench: Bench): Promise<Sample> {
  const firstLoad = await timeLoad(bench, whole);
  return { firstLoad, hostMemory: (process.resourceUsage().maxRSS * 1024) / 1e6 };
}

let ownFirstLoad: Promise<unknown> | undefined;

export async function laterLoad(bench: Bench): Promise<Sample> {
  await (ownFirstLoad ??= timeLoad(bench, whole));
  return { laterLoad: await timeLoad(bench, whole) };
}

export async function uncached(bench: Bench): Promise<Sample> {
  return { uncached: await timeLoad(bench, whole) };
}

/** One range at a random place in each equal part of the data, asked for in random order. */
export async function scattered(bench: Bench): Promise<Sample> {
  await using model = await openModel(bench.modelPath);
  const stride = Math.floor(totalOf(model.tensors) / SCATTERED_RANGES / 8) * 8;
  const ranges = Array.from({ length: SCATTERED_RANGES }, (_, i) => ({
    offset: model.tensors[0].offset + i * stride + 8 * randomInt((stride - SCATTERED_BYTES) / 8),
    bytes: SCATTERED_BYTES,
    order: Math.random(),
  })).sort((a, b) => a.order - b.order);
  return { scattered: await timeLoad(bench, () => ranges) };
}

/** Each layer is leased and checked by a kernel while the next is prefetched. */
export async function streaming(bench: Bench): Promise<Sample> {
  const check = checker(bench);
  const start = performance.now();
  await using model = await openModel(bench.modelPath);
  await using cache = new ModelCache(model, bench.ctx, { budget: STREAMING_BUDGET });
  const steps: Tensor[][] = [];
  for (const tensor of model.tensors) {
    const last = steps.at(-1);
    if (last && last[0].layer === tensor.layer) last.push(tensor);
    else steps.push([tensor]);
  }
  for (const [index, tensors] of steps.entries()) {
    const acquiring = cache.acquire(tensors);
    if (index + 1 < steps.length) void cache.prefetch(steps[index + 1]);
    using lease = await acquiring;
    for (const tensor of tensors) check.consume(lease.get(tensor), tensor.offset);
  }
  await check.confirm(totalOf(model.tensors));
  return { streaming: speedSince(start, totalOf(model.tensors)) };
}
