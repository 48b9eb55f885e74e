import { ModelCache, openModel, planPlacement } from './index';
import { own, testContexts } from './testing/devices';
import { refusal } from './testing/files';
import { safetensors } from './testing/model-writers';

const file = safetensors([['a', 4]]);
const signal: any = AbortSignal.abort();
const controller: any = new AbortController();

it.each<[string, (rig) => unknown, string]>([
  ['a regular expression to select', ({ model }) => model.select(/b/), '/b/'],
  ['a set to select', ({ model }) => model.select(new Set(['b'])), 'Set'],
  ['a predicate to select', ({ model }) => model.select(() => false), 'Function'],
  ['a range to slice', ({ model }) => model.slice({ offset: 0, bytes: 4 }, 0), 'a tensor'],
  ['a model not awaited', ({ gpu }) => new ModelCache(Promise.resolve() as any, gpu), 'Promise'],
  ['a bare budget', ({ model, gpu }) => new ModelCache(model, gpu, 9 as any), 'named settings'],
  ['a second context', ({ model, gpu }) => new ModelCache(model, gpu, gpu), 'named settings'],
  ['a bare signal to openModel', () => openModel(file, signal), 'named settings'],
  ['a bare signal to load', ({ cache, gpu }) => cache.load('a', gpu, signal), 'named settings'],
  ['a bare signal to verify', ({ cache, gpu }) => cache.verify('a', gpu, signal), 'named settings'],
  ['a bare signal to acquire', ({ cache }) => cache.acquire('a', signal), 'named settings'],
  ['a controller', ({ cache, gpu }) => cache.prefetch('a', gpu, { signal: controller }), 'Signal'],
  ['a callback', ({ cache, gpu }) => cache.load('a', gpu, { onProgress: 1 }), 'onProgress'],
  ['ordinal 0 for a context', ({ cache }) => cache.release('a', 0), 'contexts'],
  ['one capacity', ({ model }) => planPlacement(model.tensors, 9 as any), 'array'],
  ['a model to place', ({ model }) => planPlacement(model, [9]), 'model.tensors'],
  ['a bare strategy', () => planPlacement([], [9], 'fill' as any), 'named settings'],
])('%s is refused, not misread', async (_, misuse, text) => {
  const [gpu] = testContexts();
  const model = own(await openModel(file));
  const cache = own(new ModelCache(model, gpu));
  await expect(async () => misuse({ model, cache, gpu })).rejects.toEqual(
    refusal('INVALID_ARGUMENT', text),
  );
});

it('a glob where a name belongs points to select', async () => {
  const cache = own(new ModelCache(own(await openModel(file)), testContexts()));
  await expect(cache.load('*')).rejects.toEqual(refusal('NO_MATCH', 'model.select'));
});

it('a capacity may be a bigint', () => {
  const { devices } = planPlacement([{ name: 'a', bytes: 1 }], [256n]);
  expect(devices).toMatchObject([{ bytes: 256, capacity: 256 }]);
});

it('a model and a cache say whether they are disposed', async () => {
  const model = await openModel(file);
  for (const owned of [new ModelCache(model, testContexts()), model]) {
    expect(owned.disposed).toBe(false);
    owned.dispose();
    expect(owned.disposed).toBe(true);
  }
});
