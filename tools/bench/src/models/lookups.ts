import type { Context } from '@warpline/cuda-core';
import { ModelCache, openModel } from '@warpline/model-cache';
import { equal } from 'node:assert/strict';
import { randomBytes, randomInt } from 'node:crypto';
import type { Report } from '../report/report';
import { compare, timeBoth, type Trial } from './comparison';

const [MANY, FEW] = [1_000_000, 1000];
const RANGE_BYTES = 256;
const LOOKUP_BYTES = 16;
const LOOKUPS = 50_000;
const ROUNDS = 21;

/**
 * Looks up interior bytes of random loaded ranges among a million, beside among a thousand. Every range has
 * been looked up before, as in a running program. Spread over all the million, the time is mostly
 * the CPU's cache misses; confined to a scattered thousand of them, it is mostly the search.
 */
export async function measureLookupScaling(report: Report, context: Context): Promise<void> {
  using model = await openModel(randomBytes(MANY * RANGE_BYTES), { raw: true });
  await using many = new ModelCache(model, context);
  await using few = new ModelCache(model, context);
  const [all, baseline] = [await fill(many, MANY), await fill(few, FEW)];
  const scattered = Array.from({ length: FEW }, () => all[randomInt(MANY)]);

  for (const [method, offsets, label] of [
    ['lookup', all, 'any'],
    ['lookup', scattered, '1,000'],
    ['locate', all, 'any'],
  ] as const) {
    const times = await timeBoth(ROUNDS, [
      trial(many, method, offsets),
      trial(few, method, baseline),
    ]);
    const each = times.map((rounds) => rounds.map((ms) => (ms * 1e6) / LOOKUPS));
    const title = `${method} ${label} of a million ranges`;
    compare(report, { title, beside: 'among a thousand:', unit: 'ns', bound: 5 }, each);
  }
}

/** Loads ranges, verifies a sample, and returns their offsets. */
async function fill(cache: ModelCache, count: number): Promise<number[]> {
  const ranges = Array.from({ length: count }, (_, i) => ({
    offset: i * RANGE_BYTES,
    bytes: RANGE_BYTES,
  }));
  await cache.load(ranges);
  for (const range of ranges) cache.get(range);
  await cache.verify(Array.from({ length: 100 }, () => ranges[randomInt(count)]));
  return ranges.map(({ offset }) => offset);
}

/** Each round has places of its own, so that it gains nothing from the one before. */
function trial(cache: ModelCache, method: 'lookup' | 'locate', offsets: number[]): Trial {
  const place = () => offsets[randomInt(offsets.length)] + randomInt(RANGE_BYTES - LOOKUP_BYTES);
  const places = Float64Array.from({ length: LOOKUPS * ROUNDS }, place);
  let next = 0;
  return () => {
    let hits = 0;
    for (let i = 0; i < LOOKUPS; i++) if (cache[method](places[next++], LOOKUP_BYTES)) hits++;
    return () => equal(hits, LOOKUPS);
  };
}
