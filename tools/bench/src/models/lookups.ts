import type { Context } from '@warpline/cuda-core';
import { ModelCache, openModel } from '@warpline/model-cache';
import { equal } from 'node:assert/strict';
import { randomBytes, randomInt } from 'node:crypto';
import { compare, type Comparison, timeBoth, type Trial } from './comparison';

const RANGE_BYTES = 256;
const LOOKUPS = 50_000;
const ROUNDS = 21;

/**
 * Looks up interior bytes of random ranges among a million, beside among a thousand. Every range has
 * been looked up before, as in a running program.
 */
export async function measureLookupScaling(context: Context): Promise<Comparison[]> {
  using model = await openModel(randomBytes(1_000_000 * RANGE_BYTES), { raw: true });
  await using many = new ModelCache(model, context);
  await using few = new ModelCache(model, context);
  const offsets = [await fill(many, 1_000_000), await fill(few, 1000)];

  const results = [];
  for (const method of ['lookup', 'locate'] as const) {
    // Each round has places of its own, so that none is still in the CPU's cache.
    const trial = (cache: ModelCache, places: Float64Array): Trial => {
      let next = 0;
      return () => {
        let hits = 0;
        for (let i = 0; i < LOOKUPS; i++) if (cache[method](places[next++], 16)) hits++;
        return () => equal(hits, LOOKUPS);
      };
    };
    const times = await timeBoth(ROUNDS, trial(many, offsets[0]), trial(few, offsets[1]));
    const each = times.map((ms) => (ms * 1e6) / LOOKUPS);
    results.push(compare(`${method} among 1,000,000 / 1,000 ranges`, 'ns', each, 5));
  }
  return results;
}

/** Loads ranges, checks a sample, and returns random places inside them. */
async function fill(cache: ModelCache, count: number): Promise<Float64Array> {
  const ranges = Array.from({ length: count }, (_, i) => ({
    offset: i * RANGE_BYTES,
    bytes: RANGE_BYTES,
  }));
  await cache.load(ranges);
  for (const range of ranges) cache.get(range);
  const places = Float64Array.from(
    { length: LOOKUPS * ROUNDS },
    () => randomInt(count) * RANGE_BYTES + randomInt(200),
  );
  await cache.verify(Array.from(places.subarray(0, 100), (offset) => ({ offset, bytes: 16 })));
  return places;
}
