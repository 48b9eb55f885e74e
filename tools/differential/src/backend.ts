import { openCuda, type Backend, type Cuda } from '@warpline/cuda-core';

export const openBackend = (backend: Backend): Cuda =>
  openCuda(backend === 'sim' ? { backend, simulator: { profile: 'h100' } } : { backend });
