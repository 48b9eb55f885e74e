import { Context } from '../api/context';
import { invalid } from '../base/checks';
import { ownTimeline } from '../api/stream/timeline-choice';
import { BlasHandle } from './blas-handle';
import type { BatchedGemmOptions, GemmOptions, GemmType } from './gemm-options';
import { planGemm } from './gemm-plan';

/**
 * cuBLAS on one context, from {@link getBlas}. Products are queued like launches: in stream order,
 * into a graph during a capture, and with their memory kept alive until they end. Sums are made in
 * `f32`, or in `f64` for that type.
 */
export class Blas {
  /** The context that owns it, and disposes it. */
  readonly context: Context;
  /** The version of cuBLAS, such as 120401 for 12.4.1. */
  readonly version: number;
  readonly #handle: BlasHandle;

  /** @internal */
  constructor(context: Context) {
    this.context = context;
    this.#handle = new BlasHandle(context.state);
    this.version = this.#handle.version;
  }

  /** The `cublasHandle_t`. Each product sets its stream. */
  get handle(): number {
    this.#handle.lifetime.assertAlive();
    return this.#handle.value;
  }

  /**
   * Queues `c = alpha * a * b + beta * c`, on row-major matrices unless told otherwise.
   *
   * @example
   * ```ts
   * // A linear layer: y[tokens, outputs] = x[tokens, inputs] * transpose(w[outputs, inputs])
   * blas.gemm({ m: tokens, n: outputs, k: inputs, a: x, b: w, transposeB: true, c: y });
   * ```
   */
  gemm<T extends GemmType>(options: GemmOptions<T>): void {
    this.gemmBatched({ ...options, batches: 1 });
  }

  /** Queues several products of one shape, as one strided batch. */
  gemmBatched<T extends GemmType>(options: BatchedGemmOptions<T>): void {
    if (!options) throw invalid('The product', 'an object of options', options);
    const handle = this.#handle;
    const timeline = ownTimeline(handle.context, options.stream, 'cuBLAS handle');
    const plan = planGemm(options);
    handle.lifetime.use(timeline);
    for (const memory of [options.a, options.b, options.c]) memory.allocation.use(timeline);
    if (plan.m * plan.n * plan.batches === 0) return;
    timeline.submit(() => handle.multiply(plan, timeline.handle));
  }
}

const instances = new WeakMap<Context, Blas>();

/**
 * The context's cuBLAS handle. The first call loads the library and makes the handle, which blocks,
 * so make it before a capture or a long-running kernel.
 *
 * @throws `UnavailableError` when there is no cuBLAS, with every place that was tried.
 */
export function getBlas(context: Context): Blas {
  if (!(context instanceof Context)) throw invalid('The context', 'a context', context);
  context.lifetime.assertAlive();
  const blas = instances.get(context) ?? new Blas(context);
  instances.set(context, blas);
  return blas;
}
