import type { Handle, Integer64, Pointer, Status } from './abi';

/**
 * The cuBLAS functions that Warpline uses, at the C ABI. Matrices are column-major. `alpha` and
 * `beta` point to host values of the compute type. More functions may be added.
 */
export interface BlasFunctions {
  /** Makes a handle for the current context. */
  cublasCreate(handle: Pointer): Status;
  /** Destroys a handle. It waits for all the work of the device. */
  cublasDestroy(handle: Handle): Status;
  /** Writes the library's version, such as 120001 for 12.0.1, to an `int`. */
  cublasGetVersion(handle: Handle, version: Pointer): Status;
  /** Chooses the stream for later calls, and goes back to the library's own workspace. */
  cublasSetStream(handle: Handle, stream: Handle): Status;
  /** Gives later calls scratch memory on the device, aligned to 256 bytes. */
  cublasSetWorkspace(handle: Handle, workspace: Integer64, bytes: Integer64): Status;
  /** Sets a combination of {@link cublasMath_t} values. */
  cublasSetMathMode(handle: Handle, mode: number): Status;
  /** Queues `C = alpha * op(A) * op(B) + beta * C`. */
  cublasGemmEx(
    handle: Handle,
    transa: number,
    transb: number,
    m: number,
    n: number,
    k: number,
    alpha: Pointer,
    A: Integer64,
    Atype: number,
    lda: number,
    B: Integer64,
    Btype: number,
    ldb: number,
    beta: Pointer,
    C: Integer64,
    Ctype: number,
    ldc: number,
    computeType: number,
    algo: number,
  ): Status;
  /** Queues `batchCount` such products. Strides are in elements. */
  cublasGemmStridedBatchedEx(
    handle: Handle,
    transa: number,
    transb: number,
    m: number,
    n: number,
    k: number,
    alpha: Pointer,
    A: Integer64,
    Atype: number,
    lda: number,
    strideA: Integer64,
    B: Integer64,
    Btype: number,
    ldb: number,
    strideB: Integer64,
    beta: Pointer,
    C: Integer64,
    Ctype: number,
    ldc: number,
    strideC: Integer64,
    batchCount: number,
    computeType: number,
    algo: number,
  ): Status;
}

/** What a cuBLAS function returns. */
export const cublasStatus_t = {
  CUBLAS_STATUS_SUCCESS: 0,
  CUBLAS_STATUS_NOT_INITIALIZED: 1,
  CUBLAS_STATUS_ALLOC_FAILED: 3,
  CUBLAS_STATUS_INVALID_VALUE: 7,
  CUBLAS_STATUS_ARCH_MISMATCH: 8,
  CUBLAS_STATUS_MAPPING_ERROR: 11,
  CUBLAS_STATUS_EXECUTION_FAILED: 13,
  CUBLAS_STATUS_INTERNAL_ERROR: 14,
  CUBLAS_STATUS_NOT_SUPPORTED: 15,
  CUBLAS_STATUS_LICENSE_ERROR: 16,
} as const;

/** Whether a matrix is used as it is, transposed, or conjugated and transposed. */
export const cublasOperation_t = { CUBLAS_OP_N: 0, CUBLAS_OP_T: 1, CUBLAS_OP_C: 2 } as const;

/** The element types of matrices. */
export const cudaDataType_t = {
  CUDA_R_32F: 0,
  CUDA_R_64F: 1,
  CUDA_R_16F: 2,
  CUDA_R_16BF: 14,
} as const;

/** The precision of products and sums. */
export const cublasComputeType_t = {
  CUBLAS_COMPUTE_16F: 64,
  CUBLAS_COMPUTE_32F: 68,
  CUBLAS_COMPUTE_64F: 70,
  CUBLAS_COMPUTE_32F_FAST_TF32: 77,
} as const;

/** How the GEMM kernel is chosen. */
export const cublasGemmAlgo_t = { CUBLAS_GEMM_DEFAULT: -1 } as const;

/** Which shortcuts in precision cuBLAS may take. */
export const cublasMath_t = {
  CUBLAS_DEFAULT_MATH: 0,
  CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION: 16,
} as const;
