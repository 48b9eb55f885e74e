import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { u8 } from '@warpline/cuda-core';
import { attachWeights, ModelCache, openModel, type WeightsOffer } from '@warpline/model-cache';
import { median } from '../../statistics';
import { type Bench, type Sample, secondsOf } from './bench';
import { checker, generate } from './random-model';

const GIB = 2 ** 30;
const [LEASED, LEASES] = [8, 2000];
const [SMALL_BYTES, EVICTED] = [4096, 64];

let staged: ModelCache | undefined;
let offered: WeightsOffer | undefined;
const offerName = ({ seed }: Bench) => `benchmark ${seed}`;

/** Loads a model that has left the device, counting the time to map its memory again. */
export async function hostTier(bench: Bench): Promise<Sample> {
  staged ??= new ModelCache(await openModel(bench.modelPath), bench.ctx, { hostBudget: 8e9 });
  const { tensors } = staged.model;
  await staged.stage(tensors);
  const start = performance.now();
  const { bytes, bytesRead } = await staged.load(tensors);
  const hostTier = bytes / 1e6 / (performance.now() - start);

  assert.equal(bytesRead, 0);
  const check = checker(bench);
  for (const tensor of tensors) check.consume(staged.get(tensor), tensor.offset);
  await check.confirm(bytes);
  staged.release(tensors);
  return { hostTier };
}

export async function offer(bench: Bench): Promise<Sample> {
  if (offered) return {};
  const model = await openModel(bench.modelPath);
  offered = await new ModelCache(model, bench.ctx).share(model.tensors, { name: offerName(bench) });
  return {};
}

/** For a process that has only made its context. The check writes, so it works on a copy. */
export async function attach(bench: Bench): Promise<Sample> {
  const start = performance.now();
  await using weights = await attachWeights(offerName(bench), bench.ctx);
  const attach = performance.now() - start;

  const check = checker(bench);
  let total = 0;
  for (const range of weights.ranges) {
    using copy = bench.ctx.alloc(u8, range.bytes);
    copy.copyFrom(weights.get(range));
    check.consume(copy, range.offset);
    total += range.bytes;
  }
  assert(total > 6.9e9);
  await check.confirm(total);
  return { attach };
}

export async function leases(bench: Bench): Promise<Sample> {
  const [few, many] = [await timeCache(bench, 2000), await timeCache(bench, 200_000)];
  return { tryAcquire: few.leaseUs, missAmongFew: few.missMs, missAmongMany: many.missMs };
}

/** Fills a budget with small ranges, uses them in random order, and then asks for large ones. */
async function timeCache(bench: Bench, count: number) {
  await using model = await openModel(bench.modelPath);
  await using cache = new ModelCache(model, bench.ctx, { budget: count * SMALL_BYTES });
  const at = (index: number, bytes = SMALL_BYTES) => ({
    offset: model.tensors[0].offset + index * SMALL_BYTES,
    bytes,
  });
  (await cache.acquire(Array.from({ length: count }, (_, index) => at(index)))).dispose();

  const leaseTimes = Array.from({ length: 21 }, () => {
    const batches = Array.from({ length: LEASES }, () =>
      Array.from({ length: LEASED }, () => at(randomInt(count))),
    );
    const start = performance.now();
    for (const batch of batches) (cache.tryAcquire(batch) ?? assert.fail()).dispose();
    return ((performance.now() - start) * 1000) / LEASES;
  });

  const missTimes = [];
  const check = checker(bench);
  for (let round = 0; round < 21; round++) {
    const large = at(count + round * EVICTED, EVICTED * SMALL_BYTES);
    const start = performance.now();
    using lease = await cache.acquire(large);
    missTimes.push(performance.now() - start);
    check.consume(lease.get(large), large.offset);
  }
  await check.confirm(missTimes.length * EVICTED * SMALL_BYTES);
  return { leaseUs: median(leaseTimes), missMs: median(missTimes) };
}

/** For a process that has copied nothing through its staging memory. */
export async function firstUpload(bench: Bench): Promise<Sample> {
  await using device = bench.ctx.alloc(u8, GIB);
  generate(bench, device, 0);
  const source = device.downloadSync();
  const speeds = [];
  for (let round = 0; round < 6; round++) {
    const check = checker(bench);
    device.fill(0);
    await bench.ctx.synchronize();
    speeds.push(GIB / 1e9 / (await secondsOf(() => device.upload(source))));
    check.consume(device, 0);
    await check.confirm(GIB);
  }
  return { firstUpload: speeds[0], laterUpload: median(speeds.slice(1)) };
}
