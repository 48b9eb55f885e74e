import type { ContextState } from '../engine/context/context-state';
import type { Handle, Status } from '../driver/abi';
import {
  type BlasFunctions,
  cublasGemmAlgo_t,
  cublasMath_t,
  cublasStatus_t,
} from '../driver/blas-functions';
import { CUresult } from '../driver/generated/enums';
import { blasStatusName } from '../driver/result-names';
import { DriverError } from '../base/errors';
import { Output } from '../engine/caller';
import type { Lifetime } from '../engine/lifetime';
import { leftovers } from '../native/leftovers';
import type { GemmPlan } from './gemm-plan';

/** Scratch memory for cuBLAS. */
export interface Workspace {
  address: bigint;
  bytes: number;
}

/** A `cublasHandle_t`, which its context destroys, and the calls made with it. */
export class BlasHandle {
  readonly value: Handle;
  readonly version: number;
  readonly lifetime: Lifetime;
  readonly #functions: BlasFunctions;

  constructor(readonly context: ContextState) {
    context.assertCanCreate('start cuBLAS (call getBlas before the capture)');
    this.#functions = context.driver.blas();
    const [handle, version] = [new Output(), new Output()];
    context.whileCurrent(() => this.#call('cublasCreate', handle.memory));
    this.value = handle.value;
    if (context.driver.backend === 'cuda')
      leftovers.add('cublasDestroy', this.value, 0, context.handle);
    this.lifetime = context.own('cuBLAS handle', {
      blocksOn: context.device,
      release: () => {
        leftovers.delete('cublasDestroy', this.value);
        context.whileCurrent(() => this.#functions.cublasDestroy(this.value));
      },
    });
    try {
      context.whileCurrent(() => {
        this.#call('cublasGetVersion', this.value, version.memory);
        // Otherwise cuBLAS may add up partial sums in the 16 bits of the result.
        const mode = cublasMath_t.CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        this.#call('cublasSetMathMode', this.value, mode);
      });
    } catch (error) {
      this.lifetime.dispose();
      throw error;
    }
    this.version = version.value;
  }

  /** Hands a product to cuBLAS. The context must be current. */
  multiply(
    plan: GemmPlan,
    stream: Handle,
    at: Record<'a' | 'b' | 'c', bigint>,
    workspace?: Workspace,
  ): void {
    const { m, n, k, batches, left, right, result, factorType } = plan;
    const head = [
      this.value,
      plan.leftOperation,
      plan.rightOperation,
      m,
      n,
      k,
      plan.alpha,
    ] as const;
    const a = [at[left.name], factorType, left.leading] as const;
    const b = [at[right.name], factorType, right.leading] as const;
    const c = [plan.beta, at[result.name], plan.resultType, result.leading] as const;
    const tail = [plan.computeType, cublasGemmAlgo_t.CUBLAS_GEMM_DEFAULT] as const;
    this.#call('cublasSetStream', this.value, stream);
    if (workspace) this.#call('cublasSetWorkspace', this.value, workspace.address, workspace.bytes);
    if (batches === 1) return this.#call('cublasGemmEx', ...head, ...a, ...b, ...c, ...tail);
    this.#call(
      'cublasGemmStridedBatchedEx',
      ...head,
      ...([...a, left.stride, ...b, right.stride, ...c, result.stride, batches] as const),
      ...tail,
    );
  }

  #call<N extends keyof BlasFunctions>(call: N, ...args: Parameters<BlasFunctions[N]>): void {
    const result = (this.#functions[call] as (...args: unknown[]) => Status)(...args);
    if (result === cublasStatus_t.CUBLAS_STATUS_SUCCESS) return;
    const report = this.context.driver.lastFailure();
    this.#throwAnyFault();
    throw new DriverError({
      call,
      result,
      resultName: blasStatusName(result),
      outOfMemory: result === cublasStatus_t.CUBLAS_STATUS_ALLOC_FAILED,
      report,
    });
  }

  /** cuBLAS reports an earlier kernel's sticky fault as a vague failure of its own. */
  #throwAnyFault(): void {
    const { context } = this;
    if (context.runtime.capture) return;
    const result = context.driver.cuStreamQuery(context.timeline.handle);
    if (result !== CUresult.CUDA_ERROR_NOT_READY) context.check(result, 'cuStreamQuery');
  }
}
