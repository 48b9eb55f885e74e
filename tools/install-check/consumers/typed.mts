// Loads a model by `import`, and prints its tensor as read back from the device.
import { f32, openCuda } from '@warpline/cuda-core';
import { simulatedDriver } from '@warpline/cuda-core/sim';
import { ModelCache, openModel } from '@warpline/model-cache';

await using context = openCuda({ driver: simulatedDriver() }).device(0).primaryContext();
await using model = await openModel('model.safetensors');
await using cache = new ModelCache(model, context);
await cache.load(model.select('w*'));
const weights = await cache.get('weights').as(f32).download();
console.log(JSON.stringify([...weights]));

// @ts-expect-error -- If the types were missing, everything would be `any` and this would pass.
export const wrong: Float64Array = weights;
