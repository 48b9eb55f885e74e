import { cublasStatus_t } from './blas-functions';
import { CUresult } from './generated/enums';

function nameIn(values: Readonly<Record<string, number>>, value: number): string | undefined {
  return Object.keys(values).find((name) => values[name] === value);
}

/** The driver's name for a `CUresult`, such as `CUDA_ERROR_OUT_OF_MEMORY`. */
export function resultName(result: number): string {
  return nameIn(CUresult, result) ?? `CUDA_ERROR_${result}`;
}

/** cuBLAS's name for a status, such as `CUBLAS_STATUS_NOT_SUPPORTED`. */
export function blasStatusName(status: number): string {
  return nameIn(cublasStatus_t, status) ?? `CUBLAS_STATUS_${status}`;
}
