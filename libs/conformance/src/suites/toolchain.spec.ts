import { basicsModule } from '../kernels/generated';
import { Executor } from '../run/executor';
import type { Job } from '../run/plan';
import { resolveKernels } from './toolchain';

test.each([
  [
    { entries: ['step', 'absent'] },
    /^Kernel absent does not resolve in module basics, from basics.cu/,
  ],
  [{ ptx: 'not PTX' }, /^module basics, from basics.cu: .*CUDA_ERROR_INVALID_/],
])('a manifest with %j fails, naming the source file, module and entry', async (change, reason) => {
  using executor = new Executor({ simulator: {} }, 1);
  const run = (rig) => resolveKernels(rig, { ...basicsModule, ...change });
  const job = { suite: 'toolchain', devices: [0] } as unknown as Job;
  const { verdict } = await executor.execute({ id: 'resolve', name: 'resolve', run }, job);
  expect(verdict).toMatchObject({ status: 'failed', reason: expect.stringMatching(reason) });
});
