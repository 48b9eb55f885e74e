import { type Kernel, type Module, type PinnedArray, ptr, u32 } from '@warpline/cuda-core';
import { checkThrows } from '../../case/checks';
import type { Rig } from '../../case/rig';

export const SHARED_BYTES = 0x10200;
export const ANSWER_WORD = 0x100 / 4;
export const WARP = 32;

const SIGNATURE = [ptr(u32), u32] as const;

/** The `worker` kernel of lifecycle.cu, or of the script that stands in for it. */
export const workerIn = (module: Module): Kernel<typeof SIGNATURE> =>
  module.kernel('worker', SIGNATURE);

/** 4 KiB of ordinary host memory, registered. */
export const registerMailbox = ({ context, own }: Rig): PinnedArray<'u32'> =>
  own(context.register(new Uint32Array(1024)));

export const checkMissingEntry = (action: () => unknown): Promise<unknown> =>
  checkThrows(action, 'DRIVER_ERROR', 'cuModuleGetFunction', 'absent', 'CUDA_ERROR_NOT_FOUND');
