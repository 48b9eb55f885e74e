import { openCuda, type Backend, type Cuda } from '@warpline/cuda-core';
import { nativeDriver } from '@warpline/cuda-core/driver';
import { simulatedDriver } from '@warpline/cuda-core/sim';

export const openBackend = (backend: Backend): Cuda =>
  openCuda(
    backend === 'sim'
      ? { driver: simulatedDriver({ profile: 'h100' }) }
      : { driver: nativeDriver() },
  );
