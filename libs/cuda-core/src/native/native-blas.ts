import type { BlasFunctions } from '../driver/blas-functions';
import type { Prototype } from '../driver/prototype';
import { UnsupportedError } from '../base/errors';
import { findLibrary, type LibraryInfo, toolkitCandidates } from './library-search';
import { SharedLibrary } from './shared-library';

const GEMM_HEAD = 'handle i32 i32 i32 i32 i32';
const MATRIX = 'u64 i32 i32';
const BATCH = `${MATRIX} i64`;

/** How each cuBLAS function is exported and called. */
export const blasPrototypes: Readonly<Record<keyof BlasFunctions, Prototype>> = {
  cublasCreate: ['cublasCreate_v2', '12.0', 'ptr'],
  cublasDestroy: ['cublasDestroy_v2', '12.0', 'handle'],
  cublasGetVersion: ['cublasGetVersion_v2', '12.0', 'handle ptr'],
  cublasSetStream: ['cublasSetStream_v2', '12.0', 'handle handle'],
  cublasSetWorkspace: ['cublasSetWorkspace_v2', '12.0', 'handle u64 u64'],
  cublasSetMathMode: ['cublasSetMathMode', '12.0', 'handle i32'],
  cublasGemmEx: [
    'cublasGemmEx',
    '12.0',
    `${GEMM_HEAD} ptr ${MATRIX} ${MATRIX} ptr ${MATRIX} i32 i32`,
  ],
  cublasGemmStridedBatchedEx: [
    'cublasGemmStridedBatchedEx',
    '12.0',
    `${GEMM_HEAD} ptr ${BATCH} ${BATCH} ptr ${BATCH} i32 i32 i32`,
  ],
};

/** cuBLAS, loaded. */
export interface NativeBlas extends LibraryInfo {
  readonly functions: BlasFunctions;
}

function openBlas(name: string): NativeBlas {
  const library = new SharedLibrary(name, 'cublasCreate_v2');
  const getProperty = library.bind('cublasGetProperty', 'i32 ptr');
  const [major, minor] = [new Int32Array(1), new Int32Array(1)];
  getProperty(0, major);
  getProperty(1, minor);
  const missing = (feature: string, since: string): Error =>
    new UnsupportedError(feature, `${library.path} lacks ${feature}, of CUDA ${since}`, since);
  return {
    path: library.path,
    version: `${major[0]}.${minor[0]}`,
    functions: library.lazyTable<BlasFunctions, object>(blasPrototypes, missing, {}),
  };
}

/** Loads the first cuBLAS that runs on a driver of the given version, or on any if there is none. */
export function loadBlas(driverVersion?: number): NativeBlas {
  const major = driverVersion ? Math.floor(driverVersion / 1000) : undefined;
  return findLibrary({
    title: 'cuBLAS',
    code: 'NO_CUBLAS',
    variable: 'WARPLINE_LIBCUBLAS',
    candidates: () => toolkitCandidates('libcublas', major),
    open: openBlas,
    advice: () =>
      "Install the CUDA toolkit, conda-forge's libcublas or pip's nvidia-cublas, and set " +
      'CUDA_HOME or activate its environment. WARPLINE_LIBCUBLAS names the file directly.',
  });
}
