import { openCuda } from '@warpline/cuda-core';
import { CUmoduleLoadingMode } from '@warpline/cuda-core/driver';
import { checkEqual, checkThrows } from '../../case/checks';
import type { Rig } from '../../case/rig';
import type { Case } from '../../case/suite';

const VARIABLE = 'CUDA_MODULE_LOADING';

const checkRefused = ({ driver }: Rig, ...facts: string[]) =>
  checkThrows(() => openCuda({ driver, eagerLoading: true }), 'EAGER_LOADING_REFUSED', ...facts);

// Each has a process of its own, on whose main thread `process.env` is the real environment.
export const eagerLoadingCases: Case[] = [
  {
    id: 'eager-loading',
    name: 'Requiring eager loading sets the variable, and the driver then loads eagerly',
    on: 'machine',
    environment: { [VARIABLE]: undefined },
    run({ driver }) {
      openCuda({ driver, eagerLoading: true });
      checkEqual(process.env[VARIABLE], 'EAGER', VARIABLE);
      const mode = new Int32Array(1);
      checkEqual(driver.cuModuleGetLoadingMode(mode), 0, 'cuModuleGetLoadingMode');
      checkEqual(mode[0], CUmoduleLoadingMode.CU_MODULE_EAGER_LOADING, 'The loading mode');
    },
  },
  {
    id: 'eager-loading-contradicted',
    name: 'Eager loading is refused when the variable holds something else',
    on: 'machine',
    environment: { [VARIABLE]: 'LAZY' },
    async run(rig) {
      await checkRefused(rig, VARIABLE, 'LAZY', 'a kernel that never ends');
      checkEqual(process.env[VARIABLE], 'LAZY', VARIABLE);
    },
  },
  {
    id: 'eager-loading-too-late',
    name: 'Eager loading is refused when the driver was initialised first',
    on: 'machine',
    environment: { [VARIABLE]: undefined },
    async run(rig) {
      checkEqual(rig.driver.cuInit(0), 0, 'cuInit');
      await checkRefused(rig, 'initialised before');
    },
  },
  {
    id: 'eager-loading-unconfirmed',
    name: 'Eager loading is refused when the driver reports lazy loading all the same',
    on: 'machine',
    environment: { [VARIABLE]: 'LAZY' },
    async run(rig) {
      checkEqual(rig.driver.cuInit(0), 0, 'cuInit');
      process.env[VARIABLE] = 'EAGER';
      await checkRefused(rig, 'reports lazy loading');
    },
  },
];
