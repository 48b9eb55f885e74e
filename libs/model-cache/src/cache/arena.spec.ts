import fc from 'fast-check';
import { spawnSync } from 'node:child_process';
import { cacheOver, KiB, range, simulatedCache, testContexts } from '../testing/devices';
import { refusal } from '../testing/files';

const block = (id: number, size = 1) => range(id * 16 * KiB, size * KiB);
const use = async (cache, ranges) => (await cache.acquire(ranges)).dispose();

describe('ranges that cannot move stay out of the middle', () => {
  it('pins made among cached ranges leave all the rest in one piece', async () => {
    const { cache, expectBytes } = await cacheOver(testContexts(), { budget: 8 * KiB });
    for (const id of [0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2]) await use(cache, block(id));
    await cache.load(block(10));
    cache.release(block(4));
    await cache.load(block(11));
    await use(cache, block(12, 6));
    for (const wanted of [block(10), block(11), block(12, 6)]) await expectBytes(wanted);
  });

  it('any large range can be acquired while holding another, if the two fit', async () => {
    const sizes = fc.array(fc.integer({ min: 5, max: 8 }), { minLength: 12, maxLength: 12 });
    for (const sample of fc.sample(sizes, { seed: 2, numRuns: 8 })) {
      const { cache, expectBytes } = await simulatedCache({ budget: 14 * KiB });
      await use(cache, block(20));
      await cache.load(block(21));
      let [held, heldSize] = [undefined as any, 0];
      for (const [id, wanted] of sample.entries()) {
        const size = Math.min(wanted, 13 - heldSize);
        const next = await cache.acquire(block(id, size));
        await expectBytes(block(id, size), next.get(block(id, size)));
        held?.dispose();
        [held, heldSize] = [next, size];
      }
    }
  });
});

describe('waiting that cannot end fails', () => {
  it('at once, when a pin leaves no gap whatever leases do', async () => {
    const { cache } = await cacheOver(testContexts(), { budget: 5 * KiB });
    for (const id of [0, 1, 2, 3, 4]) await use(cache, block(id));
    await cache.load(block(2));
    using _lease = await cache.acquire(block(0));
    await expect(cache.acquire(block(5, 3))).rejects.toEqual(refusal('OVER_BUDGET', 'no gap'));
    cache.release(block(2));
    await use(cache, block(5, 3));
  });

  it.each([
    ['its own lease', 'await get(1, 2);', /OVER_BUDGET.*nothing left to run/],
    [
      'a graph that is never disposed',
      `const out = ctx.alloc(u8, 256);
       globalThis.kept = [out, ctx.stream.capture(() => out.copyFrom(lease.get(at(0, 1))))];
       lease.dispose();
       await get(1, 2);`,
      /OVER_BUDGET.*nothing left to run/,
    ],
    [
      'a turn behind one that waits for it',
      'const large = get(1, 2); (await get(2, 1)).dispose(); lease.dispose(); await large;',
      /^finished/,
    ],
  ])('or goes on, rather than let Node exit in silence: %s', (_, body, expected) => {
    const program = `
      const { openCuda, u8 } = require('@warpline/cuda-core');
      const { simulatedDriver } = require('@warpline/cuda-core/sim');
      const { ModelCache, openModel } = require('@warpline/model-cache');
      (async () => {
        const ctx = openCuda({ driver: simulatedDriver() }).device(0).primaryContext();
        const model = await openModel(new Uint8Array(4096), { raw: true });
        const cache = new ModelCache(model, ctx, { budget: 512 });
        const at = (id, size) => ({ offset: id * 1024, bytes: size * 256 });
        const get = (id, size) => cache.acquire(at(id, size));
        const lease = await get(0, 1);
        ${body}
      })().then(() => console.log('finished'), (error) => console.log(error.code, error.message));`;
    const options = { cwd: __dirname, encoding: 'utf8', timeout: 25_000 } as const;
    expect(spawnSync(process.execPath, ['-e', program], options).stdout).toMatch(expected);
  });
});
