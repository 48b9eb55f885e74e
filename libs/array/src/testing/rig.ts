import { openCuda } from '@warpline/cuda-core';
import { simulatedDriver, type SimulatorOptions } from '@warpline/cuda-core/sim';
import { type Arrays, arrays } from '..';

export const onGpu = process.env.WARPLINE_TEST_BACKEND === 'cuda';

/** Few SMs, so that small arrays are shared among blocks as large ones are on a GPU. */
const SIMULATOR: SimulatorOptions = { attributes: { MULTIPROCESSOR_COUNT: 2 } };

/** With `options`, on a simulator whatever backend is under test. */
export function openArrays(options?: SimulatorOptions): Arrays {
  const driver = onGpu && !options ? undefined : simulatedDriver({ ...SIMULATOR, ...options });
  return arrays(openCuda({ driver }).device(0).primaryContext());
}

/** Arrays for one file's tests, and an `it` that runs in a scope and fails if memory outlives that. */
export function useArrays(simulator?: SimulatorOptions) {
  const np = openArrays(onGpu ? undefined : simulator);
  afterAll(() => np.stream.context[Symbol.asyncDispose]());
  const scoped = (title: string, work: () => unknown, timeout?: number) =>
    it(
      title,
      async () => {
        const before = np.stats.bytes;
        await np.scope(async () => void (await work()));
        expect(np.stats.bytes).toBe(before);
      },
      timeout,
    );
  return { np, ctx: np.stream.context, it: scoped };
}
