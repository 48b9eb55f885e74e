// A process or a worker that offers a model or attaches to one, answers with a line, and stays.
const { isMainThread, parentPort } = require('node:worker_threads');
const { openCuda } = require('@warpline/cuda-core');
const { attachWeights, ModelCache, openModel } = require('../..');

async function main([role, name, path]) {
  const gpu = openCuda({ backend: process.env.WARPLINE_TEST_BACKEND || 'sim' })
    .device(0)
    .primaryContext();
  if (role === 'offer') {
    const model = await openModel(path);
    await new ModelCache(model, gpu).share(model.tensors, { name });
    return 'offered';
  }
  globalThis.weights = await attachWeights(name, gpu);
  return Buffer.from(await globalThis.weights.get('small').download()).toString('hex');
}

setInterval(() => undefined, 1000);
main(process.argv.slice(2))
  .catch((error) => error.code ?? error.stack)
  .then((line) => (isMainThread ? console.log(line) : parentPort.postMessage(line)));
