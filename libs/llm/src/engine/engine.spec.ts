import { MemoryBudget } from '@warpline/model-cache';
import { openCuda, u8 } from '@warpline/cuda-core';
import { simulatedDriver } from '@warpline/cuda-core/sim';
import { collect, generateChecked, own, promptOf, rig } from '../testing/engine-rig';
import { seededModel } from '../testing/seeded-model';

const small = { heads: 1, headSize: 32 };
const PAGE_BYTES = 2 * 64 * 64 * 2;
const greedy = { temperature: 0, seed: 0 };

it('gives each request of a batch its own logits', async () => {
  const made = await rig(small, { maxBatch: 12, chunk: 40 });
  const lengths = [1, 2, 30, 5, 62, 3, 1, 4, 2, 6, 7, 3, 9];
  await Promise.all(
    lengths.map((length, i) =>
      generateChecked(made, { prompt: promptOf(length, i), maxTokens: 4 + (i % 3) }),
    ),
  );
  expect(made.engine.stats).toMatchObject({ running: 0, waiting: 0, cacheBytesInUse: 0 });
});

it('gives the same logits after a reused prefix', async () => {
  const made = await rig(small);
  await generateChecked(made, { prompt: promptOf(70), maxTokens: 1 });
  await generateChecked(made, { prompt: [...promptOf(66), 3], maxTokens: 2 });
  expect(made.engine.stats).toMatchObject({ reusedTokens: 64, cacheBytesIdle: PAGE_BYTES });
});

it('pre-empts when pages run out, and goes on with the same logits and penalties', async () => {
  const made = await rig(small, { cacheBytes: 2 * PAGE_BYTES });
  const requests = [0, 1].map((i) => ({
    prompt: promptOf(61, i),
    maxTokens: 8,
    presencePenalty: 50,
  }));
  const texts = await Promise.all(requests.map((request) => generateChecked(made, request)));
  expect(made.engine.stats.preemptions).toBe(1);
  expect(texts.map((tokens) => new Set(tokens).size)).toEqual([8, 8]);
});

it('ends where the KV cache does', async () => {
  const { engine } = await rig(small, { cacheBytes: PAGE_BYTES });
  const results = await collect(
    engine.generate({ ...greedy, prompt: promptOf(62), maxTokens: 100 }),
  );
  expect([engine.contextLength, results.map(({ finish }) => finish)]).toEqual([
    64,
    [undefined, undefined, 'length'],
  ]);
});

it('refuses a KV cache of less than a page', () =>
  expect(rig(small, { cacheBytes: PAGE_BYTES - 1 })).rejects.toMatchObject({ code: 'NO_MEMORY' }));

it('refuses a budget that one layer exceeds', () =>
  expect(rig(small, { budget: 10_000 })).rejects.toMatchObject({ code: 'NO_MEMORY' }));

it('refuses a shared budget that leaves nothing for weights', () =>
  expect(rig(small, { budget: new MemoryBudget(1) })).rejects.toMatchObject({ code: 'NO_MEMORY' }));

it('ends at a stop token', async () => {
  const { engine } = await rig(small);
  const request = { ...greedy, prompt: [1], maxTokens: 3 };
  const [{ token }] = await collect(engine.generate(request));
  expect(await collect(engine.generate({ ...request, stopTokens: [token] }))).toEqual([
    { token, finish: 'stop' },
  ]);
});

it('frees the pages of a request that is aborted or left, and of that one alone', async () => {
  const made = await rig(small);
  const { engine } = made;
  const request = { ...greedy, prompt: [1], maxTokens: 400 };
  const controller = new AbortController();
  const [aborted, left] = [
    engine.generate({ ...request, signal: controller.signal }),
    engine.generate(request),
  ];
  const other = generateChecked(made, { prompt: [2], maxTokens: 12 });
  await Promise.all([aborted.next(), left.next()]);
  controller.abort();
  await left.return(undefined);
  await expect(aborted.next()).rejects.toMatchObject({ code: 'ABORTED' });
  expect(engine.stats.cacheBytesInUse).toBeLessThanOrEqual(PAGE_BYTES);
  expect(await other).toHaveLength(12);
});

it('fails only the request whose mask throws', async () => {
  const made = await rig(small);
  const mask = (generated) => {
    if (generated.length > 0) throw new Error('no grammar');
    return Uint32Array.of(1);
  };
  const failing = collect(made.engine.generate({ ...greedy, prompt: [1], maxTokens: 3, mask }));
  await Promise.all([
    expect(failing).rejects.toThrow('no grammar'),
    generateChecked(made, { prompt: [2], maxTokens: 3 }),
  ]);
});

it('reports weights that are not numbers', async () => {
  const { engine } = await rig(
    seededModel(small).fill(0xff, seededModel(small).length - 50 * 32 * 2),
  );
  await expect(
    collect(engine.generate({ ...greedy, prompt: [1], maxTokens: 3 })),
  ).rejects.toMatchObject({ code: 'NOT_FINITE' });
});

describe('on a simulator', () => {
  const smallDevice = () =>
    own(
      openCuda({ simulator: { memory: 2 ** 28 } })
        .device(0)
        .primaryContext(),
    );

  function takeAllMemory(context) {
    const hoard: any[] = [];
    for (let bytes = 2 ** 27; bytes >= PAGE_BYTES;) {
      try {
        hoard.push(own(context.alloc(u8, bytes)));
      } catch {
        bytes /= 2;
      }
    }
    return hoard;
  }

  it('waits for memory that something else has taken', async () => {
    const context = smallDevice();
    const made = await rig(small, { contexts: [context] });
    const hoard = takeAllMemory(context);
    const waiting = generateChecked(made, { prompt: [1], maxTokens: 2 });
    for (let turn = 0; turn < 3; turn++) await new Promise(setImmediate);
    expect(made.engine.stats).toMatchObject({ running: 0, waiting: 1 });
    for (const array of hoard) array.dispose();
    expect(await waiting).toHaveLength(2);
  });

  it('takes the pages that another model keeps for its prefixes', async () => {
    const contexts = [smallDevice()];
    const [idle, busy] = [await rig(small, { contexts }), await rig(small, { contexts })];
    await idle.engine.logits(promptOf(65));
    expect(idle.engine.stats.cacheBytesIdle).toBe(PAGE_BYTES);
    takeAllMemory(contexts[0]);
    await generateChecked(busy, { prompt: [1, 2], maxTokens: 1 });
    expect(idle.engine.stats.cacheBytesIdle).toBe(0);
  });

  it('gives its requests the fault of a device that fails while they hold pages', async () => {
    const driver = simulatedDriver();
    const context = own(openCuda({ driver }).device(0).primaryContext());
    const { engine } = await rig(small, { contexts: [context] });
    await engine.logits([1]);
    jest.spyOn(driver, 'cuMemcpyAsync').mockReturnValue(719);
    await expect(engine.logits([2])).rejects.toMatchObject({ code: 'DEVICE_FAULT' });
  });

  it('fails its requests when disposed, and leaves nothing behind', async () => {
    const driver = simulatedDriver();
    const context = openCuda({ driver }).device(0).primaryContext();
    const { engine } = await rig(small, { contexts: [context] });
    const running = engine.generate({ ...greedy, prompt: promptOf(65), maxTokens: 400 });
    await running.next();
    await engine[Symbol.asyncDispose]();
    await expect(collect(running)).rejects.toMatchObject({ code: 'DISPOSED' });
    expect(driver.live()).toMatchObject({ modules: 0, graphExecs: 0 });
    await context[Symbol.asyncDispose]();
    expect(driver.live().deviceBytes).toBe(0);
  });
});
