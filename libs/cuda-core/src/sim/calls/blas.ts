import type { Handle, Integer64, Pointer, Status } from '../../driver/abi';
import {
  type BlasFunctions,
  cublasComputeType_t as Compute,
  cublasOperation_t,
  cublasStatus_t,
  cudaDataType_t as Type,
} from '../../driver/blas-functions';
import { CUresult } from '../../driver/generated/enums';
import { FORMATS, type Gemm, type Matrix, runGemm } from '../code/gemm';
import { newHandle } from '../handles';
import type { Machine } from '../machine';
import { KernelMemory } from '../memory/kernel-memory';
import { readBytes, write32, writeCreated } from '../pointers';
import { notSimulated, refuse } from '../refusal';
import type { Switchboard } from '../switchboard';

const WORKSPACE_ALIGNMENT = 256;
const { CUDA_R_16F: F16, CUDA_R_16BF: BF16, CUDA_R_32F: F32, CUDA_R_64F: F64 } = Type;

/** The input and output types that go with each compute type. */
const COMBINATIONS: Partial<Record<number, readonly (readonly [number, number])[]>> = {
  [Compute.CUBLAS_COMPUTE_16F]: [[F16, F16]],
  [Compute.CUBLAS_COMPUTE_32F]: [
    [F16, F16],
    [F16, F32],
    [BF16, BF16],
    [BF16, F32],
    [F32, F32],
  ],
  [Compute.CUBLAS_COMPUTE_32F_FAST_TF32]: [[F32, F32]],
  [Compute.CUBLAS_COMPUTE_64F]: [[F64, F64]],
};
const SCALAR_TYPES: Partial<Record<number, number>> = {
  [Compute.CUBLAS_COMPUTE_16F]: F16,
  [Compute.CUBLAS_COMPUTE_64F]: F64,
};

/** The shared checks refuse with the driver's results; cuBLAS has its own. */
function statusOf(result: Status): Status {
  switch (result) {
    case CUresult.CUDA_ERROR_INVALID_VALUE:
      return cublasStatus_t.CUBLAS_STATUS_INVALID_VALUE;
    case CUresult.CUDA_ERROR_NOT_SUPPORTED:
      return cublasStatus_t.CUBLAS_STATUS_NOT_SUPPORTED;
    case CUresult.CUDA_ERROR_INVALID_HANDLE:
    case CUresult.CUDA_ERROR_INVALID_CONTEXT:
      return cublasStatus_t.CUBLAS_STATUS_NOT_INITIALIZED;
    default:
      return cublasStatus_t.CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

function formatOf(type: number) {
  return FORMATS[type] ?? notSimulated(`matrices of type ${type}`);
}

function scalar(pointer: Pointer, computeType: number): number {
  const format = formatOf(SCALAR_TYPES[computeType] ?? F32);
  const { buffer, byteOffset } = readBytes(pointer, format.bytes);
  return format.read(new DataView(buffer), byteOffset);
}

type Operand = [address: Integer64, type: number, leading: number, stride: Integer64];

/** A matrix that is `height` by `width` once `operation` has been applied to it. */
function matrix(
  name: string,
  operation: number,
  height: number,
  width: number,
  operand: Operand,
): Matrix {
  const [address, type, leading, stride] = operand;
  if (!Object.values<number>(cublasOperation_t).includes(operation)) {
    refuse('INVALID_VALUE', `There is no operation ${operation}`);
  }
  const transposed = operation !== cublasOperation_t.CUBLAS_OP_N;
  const [rows, columns] = transposed ? [width, height] : [height, width];
  if (rows < 0 || columns < 0 || leading < Math.max(rows, 1)) {
    refuse('INVALID_VALUE', `${name} is ${rows} by ${columns}, with columns ${leading} apart`);
  }
  const place = { address: Number(address), leading, stride: Number(stride) };
  return { ...place, format: formatOf(type), rows, columns, transposed };
}

function gemmOf(args: Parameters<BlasFunctions['cublasGemmStridedBatchedEx']>): Gemm {
  const [, opA, opB, m, n, k, alpha, A, aType, lda, strideA, B, bType, ldb, strideB, ...rest] =
    args;
  const [beta, C, cType, ldc, strideC, batches, computeType] = rest;
  if (batches < 0) refuse('INVALID_VALUE', `A batch cannot have ${batches} members`);
  const a = matrix('A', opA, m, k, [A, aType, lda, strideA]);
  const b = matrix('B', opB, k, n, [B, bType, ldb, strideB]);
  const c = matrix('C', cublasOperation_t.CUBLAS_OP_N, m, n, [C, cType, ldc, strideC]);
  const known = COMBINATIONS[computeType]?.some(([from, to]) => from === aType && to === cType);
  if (!known || aType !== bType) {
    notSimulated(`GEMM of types ${aType}, ${bType} and ${cType} with compute type ${computeType}`);
  }
  const factors = { alpha: scalar(alpha, computeType), beta: scalar(beta, computeType) };
  return { a, b, c, depth: k, batches, ...factors };
}

export function blasCalls(machine: Machine, switchboard: Switchboard): BlasFunctions {
  const { blasHandles } = machine;

  function handleOf(handle: Handle) {
    const found = blasHandles.get(handle);
    if (machine.current().home !== found.context.home) {
      refuse('INVALID_CONTEXT', 'The cuBLAS handle was made in another context');
    }
    return found;
  }

  function queueGemm(...args: Parameters<BlasFunctions['cublasGemmStridedBatchedEx']>): void {
    const found = handleOf(args[0]);
    const [stream, gemm] = [machine.stream(found.stream), gemmOf(args)];
    if (stream.context.home !== found.context.home) {
      refuse('LAUNCH_FAILED', "The stream is not in the cuBLAS handle's context");
    }
    const start = () => runGemm(new KernelMemory(machine.memory, stream.context), gemm);
    machine.enqueue(stream, { kind: 'kernel', name: 'a cuBLAS GEMM', start });
  }

  const bodies: {
    [Name in keyof BlasFunctions]: (...args: Parameters<BlasFunctions[Name]>) => void;
  } = {
    cublasCreate: (handle) =>
      writeCreated(handle, () => {
        const context = machine.current();
        machine.forbidDuringCapture();
        return blasHandles.add({ handle: newHandle(), context, stream: 0 });
      }),
    cublasDestroy(handle) {
      const found = blasHandles.get(handle);
      machine.forbidDuringCapture();
      machine.blockOnHome(found.context);
      blasHandles.delete(found);
    },
    cublasGetVersion(_handle, version) {
      const { driverVersion } = machine.settings;
      write32(version, Math.floor(driverVersion / 1000) * 10_000 + (driverVersion % 1000) * 10);
    },
    cublasSetStream: (handle, stream) => void (blasHandles.get(handle).stream = stream),
    cublasSetWorkspace(handle, workspace) {
      blasHandles.get(handle);
      if (Number(workspace) % WORKSPACE_ALIGNMENT !== 0) {
        refuse('INVALID_VALUE', `A workspace must be aligned to ${WORKSPACE_ALIGNMENT} bytes`);
      }
    },
    // Sums are always exact here, so no mode changes them.
    cublasSetMathMode: (handle) => void blasHandles.get(handle),
    cublasGemmEx(handle, opA, opB, m, n, k, alpha, A, aType, lda, B, bType, ldb, ...rest) {
      const [beta, C, cType, ldc, computeType, algorithm] = rest;
      const [a, b, c]: Operand[] = [
        [A, aType, lda, 0],
        [B, bType, ldb, 0],
        [C, cType, ldc, 0],
      ];
      queueGemm(
        handle,
        opA,
        opB,
        m,
        n,
        k,
        alpha,
        ...a,
        ...b,
        beta,
        ...c,
        1,
        computeType,
        algorithm,
      );
    },
    cublasGemmStridedBatchedEx: queueGemm,
  };
  const connected = Object.entries(bodies).map(([name, body]) => [
    name,
    switchboard.connect(name, body as (...args: unknown[]) => void, statusOf),
  ]);
  return Object.fromEntries(connected) as BlasFunctions;
}
