import { Context } from '../api/context';
import { invalid } from '../base/checks';
import { ownTimeline } from '../api/stream/timeline-choice';
import type { Stream } from '../api/stream/stream';
import { u8 } from '../api/types/scalar';
import { BlasHandle, type Workspace } from './blas-handle';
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
  readonly #workspaces = new WeakMap<object, Map<Stream, Workspace>>();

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
    const { a, b, c, stream = this.context.stream } = options;
    ownTimeline(handle.context, stream, 'cuBLAS handle');
    const plan = planGemm(options);
    if (plan.m * plan.n * plan.batches === 0) return stream.retain(a, b, c);
    const workspace = this.#workspaceFor(stream);
    stream.submit([a, b, c], (on, [a, b, c]) => handle.multiply(plan, on, { a, b, c }, workspace));
  }

  /**
   * In a graph, cuBLAS's own workspace would become allocation nodes, which restrict its update. So
   * each captured stream gets one, which its graph keeps, and graphs can still run side by side.
   */
  #workspaceFor(stream: Stream): Workspace | undefined {
    const { capture } = stream.timeline.runtime;
    if (!capture) return undefined;
    const known = this.#workspaces.get(capture) ?? new Map<Stream, Workspace>();
    this.#workspaces.set(capture, known);
    if (!known.has(stream)) {
      const { computeCapability, totalMemory } = this.context.device;
      const advised = (computeCapability.major >= 9 ? 32 : 4) * 2 ** 20;
      const memory = this.context.alloc(u8, Math.min(advised, Math.floor(totalMemory / 64)));
      try {
        stream.retain(memory);
        known.set(stream, { address: memory.address, bytes: memory.bytes });
      } finally {
        memory.dispose();
      }
    }
    return known.get(stream);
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
