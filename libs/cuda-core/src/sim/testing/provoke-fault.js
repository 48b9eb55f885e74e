// Runs one faulty kernel in a process of its own, and prints what each later call returns.
const { addressOf } = require('../../../dist/native/host-memory');
const { nativeDriver } = require('../../../dist/native/native-driver');
const { simulatedDriver } = require('../../../dist/sim');

const { ptx, offset } = JSON.parse(process.argv[2]);
const driver = process.env.WARPLINE_TEST_BACKEND === 'cuda' ? nativeDriver() : simulatedDriver();
const out = new BigUint64Array(1);

function get(name, ...args) {
  const result = driver[name](out, ...args);
  if (result !== 0) throw new Error(`${name} returned ${result}`);
  return Number(out[0]);
}

driver.cuInit(0);
const bystander = get('cuCtxCreate', 0, 0);
get('cuCtxCreate', 0, 0);
const stream = get('cuStreamCreate', 1);
const kernel = get('cuModuleGetFunction', get('cuModuleLoadData', Buffer.from(`${ptx}\0`)), 'k');
const params = new BigUint64Array(new ArrayBuffer(32));
const at = addressOf(params);
params.set([at + 16, at + 24, get('cuMemAlloc', 256) + offset, 7].map(BigInt));

const results = {
  launch: driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, params, null),
  synchronize: driver.cuStreamSynchronize(stream),
  query: driver.cuStreamQuery(stream),
  allocate: driver.cuMemAlloc(out, 256),
  bystander: driver.cuCtxSetCurrent(bystander) || driver.cuMemAlloc(out, 256),
  newContext: driver.cuCtxCreate(out, 0, 0),
};
console.log(JSON.stringify(results));
