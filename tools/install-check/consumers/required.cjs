// Loads a model by `require`, and prints its tensor as read back from the device.
const { f32, openCuda } = require('@warpline/cuda-core');
const { simulatedDriver } = require('@warpline/cuda-core/sim');
const { ModelCache, openModel } = require('@warpline/model-cache');

async function main() {
  const context = openCuda({ driver: simulatedDriver() }).device(0).primaryContext();
  const model = await openModel('model.safetensors');
  const cache = new ModelCache(model, context);
  await cache.load(model.tensors);
  await cache.verify(model.tensors);
  console.log(JSON.stringify([...(await cache.get('weights').as(f32).download())]));
  for (const resource of [cache, model, context]) await resource[Symbol.asyncDispose]();
}

main();
