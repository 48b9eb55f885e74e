import { DriverError, u32, u64, u8 } from '@warpline/cuda-core';
import { resultName } from '@warpline/cuda-core/driver';
import { check, checkEqual, checkThrows } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { checkUsable, launchBasic, seeded } from '../fixtures/basics';
import { launcher } from '../fixtures/launcher';
import { basicsModule, faultsModule } from '../kernels/generated';
import { range } from '../reference/words';

const launch = launcher(faultsModule);

const ONE_THREAD = { grid: 1, block: 1 };
/** Low enough that no system maps it. */
const UNMAPPED = 0x100n;

/** Fails unless the queued kernel faults with one of `results`, and the fault then sticks. */
async function checkFault({ context }: Rig, ...results: string[]): Promise<void> {
  const error = await checkThrows(() => context.synchronize(), 'DEVICE_FAULT');
  check(error instanceof DriverError && error.fatal, 'The fault is not marked as fatal');
  check(
    results.includes(error.resultName),
    `Expected ${results.join(' or ')}, got ${error.resultName}`,
  );
  await checkThrows(() => context.alloc(u8, 1), 'DEVICE_FAULT', error.resultName);
}

export const errors = defineSuite('errors', [
  {
    id: 'out-of-memory',
    name: 'Asking for more memory than there is fails, and harms neither the context nor its data',
    async run(rig) {
      const [input, data] = await seeded(rig, 1024);
      const tooMuch = () => rig.own(rig.context.alloc(u8, 16 * rig.device.totalMemory));
      await checkThrows(tooMuch, 'OUT_OF_MEMORY', 'cuMemAlloc', 'CUDA_ERROR_OUT_OF_MEMORY');
      checkEqual(await data.download(), input, 'Memory from before the failure');
      await checkUsable(rig);
    },
  },
  {
    id: 'freed-memory-returns',
    name: 'More memory than the device has can be allocated in turn, since each part is freed',
    async run({ context }) {
      // Comparing free memory before and after would count other processes.
      const { free, total } = context.memoryInfo();
      const bytes = Math.floor(free / 8);
      for (let allocated = 0; allocated <= total; allocated += bytes) {
        await context.alloc(u8, bytes)[Symbol.asyncDispose]();
      }
    },
  },
  {
    id: 'invalid-launch',
    name: 'The driver refuses an empty grid and an oversized block, and runs nothing',
    async run(rig) {
      const { context, driver, device } = rig;
      const out = rig.zeros(u32, 1);
      const { handle } = launchBasic.load(rig).kernel('store', [u64, u32]);
      const values = rig.own(context.allocPinned(u64, 2));
      values.view.set([out.address, 1n]);
      const table = BigUint64Array.from(range(2), (i) => values.slice(i).hostAddress);
      for (const [grid, block] of [
        [0, 1],
        [1, device.limits.threadsPerBlock + 1],
      ]) {
        const result = driver.cuLaunchKernel(
          handle,
          grid,
          1,
          1,
          block,
          1,
          1,
          0,
          context.stream.handle,
          table,
          null,
        );
        checkEqual(resultName(result), 'CUDA_ERROR_INVALID_VALUE', `${grid} blocks of ${block}`);
      }
      checkEqual(await out.download(), [0], 'What the kernel would have written');
      await checkUsable(rig);
    },
  },
  {
    id: 'invalid-ptx',
    name: 'PTX with a syntax error is refused, and the context still works',
    async run(rig) {
      const broken = basicsModule.ptx.replace('ret;', 'ret ret (;');
      await checkThrows(() => rig.load(broken), 'DRIVER_ERROR', 'CUDA_ERROR_INVALID_PTX');
      await checkUsable(rig);
    },
  },
  {
    id: 'illegal-address',
    name: 'A store to an unmapped address faults, and the fault sticks',
    faults: true,
    run(rig) {
      launch(rig, 'writeTo', ONE_THREAD, UNMAPPED);
      return checkFault(rig, 'CUDA_ERROR_ILLEGAL_ADDRESS');
    },
  },
  {
    id: 'misaligned-address',
    name: 'A misaligned store faults',
    faults: true,
    run(rig) {
      launch(rig, 'writeTo', ONE_THREAD, rig.zeros(u8, 16).slice(1));
      return checkFault(rig, 'CUDA_ERROR_MISALIGNED_ADDRESS');
    },
  },
  {
    id: 'trap',
    name: 'A trap faults only when it is reached, and a download behind it is rejected',
    faults: true,
    async run(rig) {
      const data = rig.zeros(u32, 16);
      launch(rig, 'trapIf', ONE_THREAD, 0);
      await data.download();
      launch(rig, 'trapIf', ONE_THREAD, 1);
      await checkThrows(() => data.download(), 'DEVICE_FAULT');
      await checkFault(rig, 'CUDA_ERROR_LAUNCH_FAILED', 'CUDA_ERROR_ILLEGAL_INSTRUCTION');
    },
  },
  {
    id: 'assertion',
    name: 'A failed assertion in a kernel is reported as one',
    faults: true,
    run(rig) {
      launch(rig, 'assertZero', ONE_THREAD, 1);
      return checkFault(rig, 'CUDA_ERROR_ASSERT');
    },
  },
  {
    id: 'recovery',
    name: 'After those faults, a new process can use the device',
    environment: {},
    run: (rig) => checkUsable(rig),
  },
]);
