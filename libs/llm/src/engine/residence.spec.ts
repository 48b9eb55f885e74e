import { openCuda } from '@warpline/cuda-core';
import { simulatedDriver } from '@warpline/cuda-core/sim';
import { MemoryBudget } from '@warpline/model-cache';
import { setImmediate } from 'node:timers/promises';
import { collect, generateChecked, openContext, own, promptOf, rig } from '../testing/engine-rig';

const small = { heads: 1, headSize: 32 };
const PAGE_BYTES = 2 * 64 * 64 * 2;
const greedy = { temperature: 0, seed: 0 };
const ask = (made, maxTokens = 2, prompt = [1]) => generateChecked(made, { prompt, maxTokens });

/** Two models in a budget that has room for so many models' weights, and so many pages. */
async function pair(
  weights,
  pages,
  { context = openContext(), hostBudget = undefined } = {} as any,
) {
  const contexts = [context];
  const { engine } = await rig(small, { contexts });
  const { weightBytes } = engine.stats;
  await engine[Symbol.asyncDispose]();
  const budget = new MemoryBudget(weights * weightBytes + pages * PAGE_BYTES, { hostBudget });
  const [a, b] = [await rig(small, { contexts, budget }), await rig(small, { contexts, budget })];
  return { a, b, budget, context, weightBytes };
}

it('evicts an idle model, which returns from the host tier with the same logits', async () => {
  const driver = simulatedDriver();
  const context = own(openCuda({ driver }).device(0).primaryContext());
  const { a, b, budget, weightBytes } = await pair(1, 1, { context, hostBudget: 1e6 });
  expect(a.engine.stats.weightBytes).toBeLessThan(weightBytes);
  const { cache } = (a.engine as any).stages[0].common;
  await cache.stage(a.model.tensors);
  const [{ bytesRead }, { modules }] = [cache.stats(), driver.live()];
  for (const made of [a, b, a]) await ask(made, 3);
  expect([a.engine.stats.loads, cache.stats().bytesRead]).toEqual([3, bytesRead]);
  expect(driver.live()).toMatchObject({ modules, graphExecs: 1 });
  for (const { engine } of [a, b]) await engine[Symbol.asyncDispose]();
  expect(budget.stats(context)).toMatchObject({ usedBytes: 0, mappedBytes: 0, hostBytes: 0 });
});

it('keeps its place and its graphs while nothing wants the room', async () => {
  const { a, b } = await pair(2, 2);
  const capture = jest.spyOn((a.engine as any).stages[0].stream, 'capture');
  for (const made of [a, b, a]) await ask(made);
  expect([a.engine.stats.loads, b.engine.stats.loads, capture.mock.calls.length]).toEqual([
    1, 1, 1,
  ]);
});

it('finishes what is in flight, and lets no later request starve another model', async () => {
  const { a, b, budget, context } = await pair(1, 2);
  const order: string[] = [];
  // It is held after its first token, since a GPU would finish it before the other came to wait.
  let open;
  const gate = new Promise((resolve) => (open = resolve));
  const mask = async ({ length }) => (length > 0 && (await gate), Uint32Array.of(~0, ~0));
  const first = a.engine.generate({ ...greedy, prompt: [1], maxTokens: 8, mask });
  await first.next();
  const other = ask(b).then(() => order.push('other'));
  while (budget.stats(context).waiting === 0) await setImmediate();
  const later = ask(a).then(() => order.push('later'));
  open();
  expect(await collect(first)).toHaveLength(7);
  await Promise.all([other, later]);
  expect([order, a.engine.stats.preemptions]).toEqual([['other', 'later'], 0]);
});

it('has no deadlock when two models hold their weights and both want pages', async () => {
  const { a, b, budget, context } = await pair(2, 2);
  await Promise.all([a, b].map((made) => ask(made, 3, promptOf(63))));
  expect(budget.stats(context).usedBytes).toBeLessThanOrEqual(budget.bytes);
});

it('gives its weights and idle pages to any other user of the budget', async () => {
  const { a, budget, context } = await pair(1, 2);
  await a.engine.logits(promptOf(65));
  expect(a.engine.stats.cacheBytesIdle).toBe(PAGE_BYTES);
  const room = await budget.reserve(budget.bytes, context);
  expect(a.engine.stats).toMatchObject({ cacheBytesIdle: 0, weightBytes: 0 });

  const controller = new AbortController();
  const waiting = a.engine.logits([1], { signal: controller.signal });
  while (budget.stats(context).waiting === 0) await setImmediate();
  controller.abort();
  await expect(waiting).rejects.toMatchObject({ code: 'ABORTED' });
  const next = ask(a);
  room.dispose();
  await next;
});

it('streams a model that is larger than the budget, in turn with another', async () => {
  const options = { contexts: [openContext()], budget: new MemoryBudget(300_000) };
  const [large, other] = [
    await rig({ ...small, layers: 3, hidden: 512 }, options),
    await rig(small, options),
  ];
  expect(large.model.bytes).toBeGreaterThan(options.budget.bytes);
  await Promise.all([ask(large, 1), ask(other, 1)]);
});

it('gives way on a device that is full, with no budget', async () => {
  const contexts = [openContext({ memory: 2 ** 28 })];
  const [a, b] = [await rig(small, { contexts }), await rig(small, { contexts })];
  const { free } = contexts[0].memoryInfo();
  using room = await new MemoryBudget(Infinity).reserve(free + 1, contexts[0]);
  expect(contexts[0].memoryInfo().free).toBeGreaterThanOrEqual(room.bytes);
  await Promise.all([ask(a, 1), ask(b, 1)]);
});
