import { type Context, openCuda, type Stream, u64 } from '@warpline/cuda-core';
import { simulatedDriver, type SimulatorOptions } from '@warpline/cuda-core/sim';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ModelCache, type ModelCacheOptions, openModel } from '../index';
import { fileOf } from './files';
import { seededBytes, sha256 } from './model-writers';

export const KiB = 1024;
export const MiB = 1024 * KiB;

const owned: (AsyncDisposable & Disposable)[] = [];
const latches: { release(): void }[] = [];
afterEach(async () => {
  for (const latch of latches.splice(0)) latch.release();
  for (const resource of owned.splice(0).reverse()) await resource[Symbol.asyncDispose]();
});

/** Disposes something when the test ends. */
export function own<T extends AsyncDisposable & Disposable>(resource: T): T {
  owned.push(resource);
  return resource;
}

const onGpu = process.env.WARPLINE_TEST_BACKEND === 'cuda';

// Making a context on a GPU takes 0.3 s, so the primary ones are kept for a whole test file.
let retained: Context[] = [];
beforeAll(() => {
  if (onGpu)
    retained = openCuda()
      .devices.slice(0, 2)
      .map((device) => device.primaryContext());
});
afterAll(() => retained.forEach((context) => context.dispose()));

/** Two contexts on the backend under test, on two devices where there are two. */
export function testContexts(): [Context, Context] {
  const { devices } = openCuda(onGpu ? {} : { driver: simulatedDriver({ devices: 2 }) });
  return [own(devices[0].primaryContext()), own((devices[1] ?? devices[0]).primaryContext())];
}

export function range(offset: number, bytes: number) {
  return { offset, bytes };
}

/** A cache over a file of seeded bytes, and a check of device memory against them. */
export async function cacheOver(contexts: Context[], options?: ModelCacheOptions, size = MiB) {
  const data = seededBytes(size);
  const path = fileOf(data);
  const model = own(await openModel(path, { raw: true }));
  const cache = own(new ModelCache(model, contexts, options));
  const expectBytes = async (wanted, memory = cache.get(wanted)) => {
    const expected = data.subarray(wanted.offset, wanted.offset + wanted.bytes);
    expect(sha256(await memory.download())).toBe(sha256(expected));
  };
  const holds = ({ offset, bytes }) => cache.locate(offset, bytes) !== undefined;
  return { data, path, model, cache, expectBytes, holds };
}

/** A cache on a simulator, whatever the backend under test: for faults, latches and counts. */
export async function simulatedCache(
  options?: ModelCacheOptions,
  machine?: SimulatorOptions,
  size = MiB,
) {
  const driver = simulatedDriver(machine);
  const context = own(openCuda({ driver }).device(0).primaryContext());
  const calls: string[] = [];
  driver.onCall(({ name }) => name.match(/^cuMem(Create|Release)$/) && calls.push(name));

  const scripts: ((launch) => Generator<any>)[] = [];
  const image = driver.scriptModule({
    kernels: {
      held: { parameters: [8], run: (launch) => scripts[Number(launch.args[0])](launch) },
    },
  });
  const kernel = own(context.loadModule(image)).kernel('held', [u64]);
  /** Queues a kernel that waits for the returned latch, and then runs `work`. */
  const block = (stream: Stream = context.stream, work = (_launch) => undefined as unknown) => {
    const latch = driver.latch();
    latches.push(latch);
    const script = scripts.push(function* (launch) {
      yield latch;
      work(launch);
    });
    kernel.launch({ grid: 1, block: 1, stream }, BigInt(script - 1));
    return latch;
  };
  return {
    driver,
    context,
    memoryCalls: calls,
    block,
    ...(await cacheOver([context], options, size)),
  };
}

/** Whether a promise is still pending after the event loop has had some turns. */
export async function staysPending(promise: Promise<unknown>): Promise<boolean> {
  let pending = true;
  promise.finally(() => (pending = false)).catch(() => undefined);
  for (let turn = 0; turn < 20; turn++) await nextTurn();
  return pending;
}
