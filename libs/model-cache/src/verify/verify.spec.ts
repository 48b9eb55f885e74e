import { cacheOver, KiB, MiB, own, range, simulatedCache, testContexts } from '../testing/devices';
import { refusal } from '../testing/files';

describe('verify', () => {
  it('agrees with the kernel at any length and alignment, and across segments', async () => {
    const { cache } = await cacheOver(testContexts(), {}, 2 * MiB);
    await cache.load(range(3, MiB + 9));
    const small = [0, 1, 2, 3, 4, 5, 1027].flatMap((bytes) =>
      [3, 4, 6].map((at) => range(at, bytes)),
    );
    const onProgress = jest.fn();
    await cache.verify([range(3, MiB + 9), ...small], undefined, { onProgress });
    const bytesTotal = MiB + 9 + 3 * 1042;
    expect(onProgress).toHaveBeenLastCalledWith({ bytesDone: bytesTotal, bytesTotal });
  });

  it.each<[string, (bytes: Uint8Array) => void]>([
    ['one flipped bit', (bytes) => (bytes[500] ^= 0x80)],
    ['a wrong last byte', (bytes) => bytes[2050]++],
    ['two swapped words', (bytes) => new Uint32Array(bytes.buffer, 0, 2).reverse()],
    [
      'two swapped halves',
      (bytes) => bytes.set([...bytes.subarray(KiB, 2 * KiB), ...bytes.subarray(0, KiB)]),
    ],
  ])('finds %s, on the device that has it', async (_, damage) => {
    const contexts = testContexts();
    const { cache } = await cacheOver(contexts);
    const [good, bad] = [range(0, KiB), range(8 * KiB, 2051)];
    await Promise.all(contexts.map((context) => cache.load([good, bad], context)));
    const memory = cache.get(bad, { on: contexts[1] });
    const bytes = await memory.download();
    damage(bytes);
    await memory.upload(bytes);
    await cache.verify([good, bad], contexts[0]);
    await expect(cache.verify([good, bad])).rejects.toEqual(
      refusal('CHECKSUM_MISMATCH', '2051 bytes', { ranges: [bad] }),
    );
  });

  it('loads no kernel behind a running one, and still finds a wrong byte', async () => {
    const { cache, context, driver, block } = await simulatedCache({}, {}, 2 * MiB);
    const [good, bad] = [range(3, MiB + 9), range(MiB + 16, 7)];
    await cache.load([good, bad]);
    const memory = cache.get(bad);
    await memory.upload((await memory.download()).reverse());
    block(own(context.createStream()));
    await expect(cache.verify([good, bad])).rejects.toMatchObject({ ranges: [bad] });
    expect(driver.live().modules).toBe(1);
  });

  it.each(['ended', 'under way'])(
    'loads its kernel once, and leaves it to be unloaded when %s',
    async (when) => {
      const { cache, context, driver, block } = await simulatedCache();
      await cache.load(range(0, KiB));
      await cache.verify(range(0, KiB));
      const latch = block(own(context.createStream()));
      const verifying = cache.verify(range(0, KiB)).catch((error) => error.message);
      if (when === 'ended') expect(await verifying).toBeUndefined();
      await cache[Symbol.asyncDispose]();
      expect(driver.live().modules).toBe(2);
      latch.release();
      await context.synchronize();
      context.memoryInfo(); // Gives back what the allocator keeps for reuse.
      // The module that is left has the kernel that kept the device busy.
      expect(driver.live()).toMatchObject({ modules: 1, deviceBytes: 0 });
    },
  );

  it('refuses what is not resident, and stops when aborted', async () => {
    const { cache } = await cacheOver(testContexts());
    await expect(cache.verify(range(0, 4))).rejects.toEqual(refusal('NOT_RESIDENT'));
    await cache.load(range(0, 4));
    await expect(
      cache.verify(range(0, 4), undefined, { signal: AbortSignal.abort() }),
    ).rejects.toEqual(refusal('ABORTED'));
  });
});
