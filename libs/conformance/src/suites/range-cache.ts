import { type Context, u8 } from '@warpline/cuda-core';
import { ModelCache, openModel } from '@warpline/model-cache';
import { check, checkEqual, checkThrows } from '../case/checks';
import type { Rig } from '../case/rig';
import { type Case, defineSuite, onPairsAndContexts } from '../case/suite';
import { KIB, MIB } from '../reference/words';

const LARGEST = 2n ** 64n - 1n;
const CACHED = [
  { offset: 0, bytes: 256 * KIB },
  { offset: 384 * KIB, bytes: 128 * KIB },
  { offset: 768 * KIB, bytes: 256 * KIB },
];

/** A cache of a 1 MiB model in pinned memory, with nothing loaded. */
interface Scene {
  readonly cache: ModelCache;
  /** Fails unless 1024 bytes at `offset` resolve to `context`, and are the model's. */
  checkHit(offset: number, context: Context, prefer?: Context): Promise<void>;
}

type Script = (scene: Scene, rig: Rig) => Promise<void>;

async function play(rig: Rig, contexts: Context[], content: Uint8Array, script: Script) {
  const pinned = rig.own(rig.context.allocPinned(u8, MIB));
  pinned.view.set(content);
  await using model = await openModel(pinned.view, { raw: true });
  await using cache = new ModelCache(model, contexts);
  const checkHit: Scene['checkHit'] = async (offset, context, prefer) => {
    const hit = cache.lookup(offset, 1024, { prefer });
    check(hit?.context === context, `At ${offset}, expected ${context}, got ${hit?.context}`);
    checkEqual(
      await hit.download(),
      content.subarray(offset, offset + 1024),
      `The bytes at ${offset}`,
    );
  };
  await script({ cache, checkHit }, rig);
}

/** Plays a script on counting bytes and then on seeded ones, since the first repeat every 256. */
function onBothModels(script: Script, contextsOf = (rig: Rig) => [rig.context]): Case['run'] {
  return async (rig) => {
    const counting = new Uint8Array(MIB).map((_, i) => i & 0xff);
    for (const content of [counting, rig.random.bits(u8, MIB)]) {
      await play(rig, contextsOf(rig), content, script);
    }
  };
}

const both = ({ context, peer }: Rig) => [context, peer];

export const rangeCache = defineSuite('range-cache', [
  {
    id: 'hits',
    name: 'Bytes within each cached range are hits on the device, and are the right ones',
    run: onBothModels(async ({ cache, checkHit }, { context }) => {
      await cache.load(CACHED);
      for (const offset of [0, 384 * KIB, 900 * KIB]) await checkHit(offset, context);
      check(cache.locate(0, 1024) === context, 'Asking which device holds a range gave another');
    }),
  },
  {
    id: 'addresses',
    name: 'The address of an offset within a range is that far from the start of the range',
    run: onBothModels(async ({ cache }) => {
      await cache.load(CACHED);
      const addressOf = (offset: number) => cache.get({ offset, bytes: 1024 }).address;
      checkEqual(addressOf(100), addressOf(0) + 100n, 'The address for 100');
      checkEqual(addressOf(384 * KIB + 200), addressOf(384 * KIB) + 200n, 'That for 384 KiB + 200');
    }),
  },
  {
    id: 'misses',
    name: "A gap, bytes that run past a range's end and a length of 2^64 - 1 are misses",
    run: onBothModels(async ({ cache }) => {
      await cache.load(CACHED);
      check(!cache.lookup(300 * KIB, 1024), 'A gap was a hit');
      check(!cache.lookup(256 * KIB - 1023, 1024), "Bytes past a range's end were a hit");
      check(!cache.lookup(100, LARGEST), 'A length of 2^64 - 1 was a hit');
    }),
  },
  {
    id: 'refusals',
    name: 'Ranges beyond the model are refused before anything is allocated',
    run: onBothModels(async ({ cache }) => {
      for (const range of [
        { offset: 0, bytes: MIB + 1 },
        { offset: MIB + 1, bytes: 16 },
        { offset: MIB - 4, bytes: LARGEST },
      ]) {
        await checkThrows(() => cache.load([CACHED[0], range]), 'OUT_OF_BOUNDS', MIB);
        checkEqual(cache.stats().reservedBytes, 0, 'Bytes allocated');
      }
    }),
  },
  {
    id: 'disposal',
    name: 'Disposing the cache returns all its device memory',
    run: onBothModels(async ({ cache }, { context, driver }) => {
      await cache.load(CACHED);
      const addresses = CACHED.map((range) => cache.get(range).address);
      // Free memory would count other processes, so the driver is asked about each address.
      const [base, size] = [new BigUint64Array(1), new BigUint64Array(1)];
      const allocated = () =>
        context.whileCurrent(() =>
          addresses.map((at) => driver.cuMemGetAddressRange(base, size, at) === 0),
        );
      checkEqual(allocated(), [true, true, true], 'Whether each range is allocated');
      await cache[Symbol.asyncDispose]();
      checkEqual(allocated(), [false, false, false], 'Whether each range is still allocated');
    }),
  },
  ...onPairsAndContexts({
    id: 'second-device',
    name: 'A range on the second context resolves to it, and a strict lookup on the first misses',
    run: onBothModels(async ({ cache, checkHit }, { context, peer }) => {
      await cache.load(CACHED, context);
      await cache.load({ offset: 256 * KIB, bytes: 128 * KIB }, peer);
      await checkHit(256 * KIB + 10, peer);
      await checkHit(256 * KIB + 10, peer, context);
      check(!cache.lookup(256 * KIB + 10, 1024, { on: context }), 'A strict lookup crossed over');
      check(!cache.lookup(0, 1024, { on: peer }), 'A strict lookup crossed back');
    }, both),
  }),
  ...onPairsAndContexts({
    id: 'preferred-device',
    name: 'A range in both contexts resolves to the preferred one',
    run: onBothModels(async ({ cache, checkHit }, rig) => {
      await Promise.all(both(rig).map((context) => cache.load(CACHED[1], context)));
      for (const context of both(rig)) await checkHit(400 * KIB + 1, context, context);
    }, both),
  }),
]);
