import { f32, openCuda } from '@warpline/cuda-core';
import { simulatedDriver } from '@warpline/cuda-core/sim';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { attachWeights, ModelCache, openModel } from '../index';
import { cacheOver, MiB, own, range, testContexts } from '../testing/devices';
import { fileOf, refusal } from '../testing/files';
import { safetensors, seededBytes, sha256 } from '../testing/model-writers';

const HOLDER = join(__dirname, '../testing/holder.cjs');
const SMALL = seededBytes(8, 'small').toString('hex');
const content = safetensors([
  ['small', 8, 'F16', [2, 2]],
  ['large', 5 * MiB],
  ['none', 0],
  ['other', 5 * MiB],
]);

async function start(...args) {
  const child = spawn(process.execPath, [HOLDER, ...args], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const closed = once(child, 'close');
  const kill = async () => void (child.kill('SIGKILL'), await closed);
  own({ [Symbol.asyncDispose]: kill } as any);
  return { kill, line: String(await once(child.stdout, 'data')).trim() };
}

async function loader() {
  const [context] = testContexts();
  const model = own(await openModel(content));
  return { context, model, cache: own(new ModelCache(model, context, { budget: 6 * MiB })) };
}

const expectLarge = async (weights) =>
  expect(sha256(await weights.get('large').download())).toBe(sha256(seededBytes(5 * MiB, 'large')));

it('a worker and a process attach, and killing them takes nothing from the loader', async () => {
  const { cache } = await loader();
  using offer = await cache.share(['small', 'large']);
  const worker = new Worker(HOLDER, { argv: ['attach', offer.name] });
  const [[fromWorker], child] = await Promise.all([
    once(worker, 'message'),
    start('attach', offer.name),
  ]);
  await Promise.all([worker.terminate(), child.kill()]);
  expect([fromWorker, child.line]).toEqual([SMALL, SMALL]);
  await cache.verify(['small', 'large']);
});

it('weights outlive a loader that is killed, whose name is then free', async () => {
  const name = randomUUID();
  const { context, cache } = await loader();
  const child = await start('offer', name, fileOf(content));
  await using weights = await attachWeights(name, context);
  await expect(cache.share('small', { name })).rejects.toEqual(refusal('NAME_TAKEN', name));
  await child.kill();
  await expectLarge(weights);
  await expect(attachWeights(name, context)).rejects.toEqual(refusal('NOT_OFFERED', name));
  (await cache.share('small', { name })).dispose();
});

it('attached memory is typed, read-only, and not reused by the loader', async () => {
  const { context, model, cache } = await loader();
  const offer = await cache.share(['large', 'none', 'small']);
  const weights = await attachWeights(offer.name, context);
  const small = weights.get('small');
  expect([small.dtype, small.shape, weights.get('none').bytes]).toEqual(['F16', [2, 2], 0]);
  expect(() => small.as(f32)).toThrow(refusal('INVALID_ARGUMENT', 'F16'));
  expect(() => small.fill(0)).toThrow(/read-only/);
  expect(weights.get(model.slice('small', 1)).address).toBe(small.address + 4n);
  for (const missing of ['other', range(0, 1)]) {
    expect(() => weights.get(missing)).toThrow(refusal('NOT_RESIDENT'));
  }

  await expect(cache.load('other')).rejects.toEqual(refusal('OVER_BUDGET', 'shared as'));
  await cache.load('small');
  offer.dispose();
  await cache.load(model.slice('other', 0, MiB));
  await cache.load(model.slice('other', MiB, 5 * MiB));
  await expectLarge(weights);
  await weights[Symbol.asyncDispose]();
  expect(small.disposed).toBe(true);
});

it('a shared slice does not answer to the name of its tensor', async () => {
  const { context, model, cache } = await loader();
  const row = model.slice('small', 1);
  await using weights = await attachWeights((await cache.share(row)).name, context);
  expect(() => weights.get('small')).toThrow(refusal('NOT_RESIDENT'));
  expect(weights.get(row).shape).toEqual([1, 2]);
  expect(() => weights.get(row).slice(0, 4).slice(0).as(f32)).toThrow(
    refusal('INVALID_ARGUMENT', 'F16'),
  );
});

it('disposing the cache withdraws its offers', async () => {
  const { context, cache } = await loader();
  const { name } = await cache.share([]);
  (await attachWeights(name, context)).dispose();
  cache.dispose();
  await expect(attachWeights(name, context)).rejects.toEqual(refusal('NOT_OFFERED'));
  await expect(attachWeights('x'.repeat(81), context)).rejects.toEqual(refusal('INVALID_ARGUMENT'));
});

it('refuses a context on another device, and says which has the weights', async () => {
  const { devices } = openCuda({ driver: simulatedDriver({ devices: 2 }) });
  const [home, other] = devices.map((device) => own(device.primaryContext()));
  const { cache } = await cacheOver([home]);
  const { name } = await cache.share(range(0, 16));
  await expect(attachWeights(name, other)).rejects.toEqual(
    refusal('OTHER_DEVICE', home.device.uuid),
  );
});
