import { CUmoduleLoadingMode, CUresult } from '../../driver/generated/enums';
import { StateError } from '../../base/errors';
import { libc } from '../../native/libc';
import { Output } from '../caller';
import { show } from '../../base/checks';
import type { Runtime } from '../runtime';

const VARIABLE = 'CUDA_MODULE_LOADING';

function refusal(cause: string): StateError {
  const reason = 'A lazy load can wait for ever behind a kernel that never ends';
  return new StateError(
    'EAGER_LOADING_REFUSED',
    `Eager loading is required, but ${cause}. ${reason}`,
  );
}

/** Runs before `cuInit`. It goes through libc, as in jest and in workers `process.env` is a copy. */
export function requestEagerLoading(runtime: Runtime): void {
  const value = libc().getenv(VARIABLE);
  if (value === 'EAGER') return;
  if (value !== null) throw refusal(`${VARIABLE} is ${show(value)}`);
  const probe = runtime.attempt('cuDeviceGetCount', new Output().memory);
  if (probe === CUresult.CUDA_SUCCESS) {
    throw refusal(`the driver was initialised before ${VARIABLE} was set`);
  }
  libc().setenv(VARIABLE, 'EAGER', 1);
}

/** Runs after `cuInit`. */
export function confirmEagerLoading(runtime: Runtime): void {
  if (runtime.getInt('cuModuleGetLoadingMode') !== CUmoduleLoadingMode.CU_MODULE_EAGER_LOADING) {
    throw refusal(`the driver reports lazy loading although ${VARIABLE} is EAGER`);
  }
}
