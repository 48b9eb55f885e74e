import { types } from 'node:util';
import { ArgumentError, Context, DeviceSlice, scalarTypes, Stream, u8 } from '@warpline/cuda-core';
import { capture, type Captured, type Results } from './capture';
import { invalid, refusal, toCount, toOptions } from './checks';
import {
  defaultDType,
  type DType,
  DTYPES,
  dtypeOfType,
  isInteger,
  type Scalar,
  toDType,
} from './dtype';
import { Engine } from './engine/engine';
import { inScope } from './engine/scopes';
import { Storage } from './engine/storage';
import { dtypeOfHost, fromNested, type Nested, type TypedArray } from './io/host';
import { loadNpy } from './io/npy';
import { defineMethods } from './methods';
import { arraysIn, NDArray, type Operations, run, toArrayArgument, valuesIn } from './ndarray';
import * as operations from './operations';
import { cast, constant, positions } from './operations/apply';
import { allocate, memoryOf, viewOf } from './operations/dense';
import { Random } from './random';
import { type Shape, show, sizeOf, toShape } from './shape';

/** The dtype of a new array. */
export interface DTypeOption {
  /** By default float32 for numbers, int64 for bigints, and a typed array's own. */
  dtype?: DType;
}

/** A tensor of a model, as `@warpline/model-cache` describes it. */
export interface TensorInfo {
  /** Its name. */
  readonly name: string;
  /** Its type in the file, such as `F16`. */
  readonly dtype: string;
  /** Its shape, outermost first. */
  readonly shape: Shape;
}

/** What some arrays have used so far. */
export interface Stats {
  /** The device memory that they hold now. */
  readonly bytes: number;
  /** The modules that have been loaded: one for each fused kernel, and a few that are built in. */
  readonly modules: number;
  /** The kernels, products and graphs that have been queued. */
  readonly launches: number;
}

const holdsIn = (result: unknown) => arraysIn(result).map(({ hold }) => hold);

function shapeFor(length: number, shape: Shape | undefined): Shape {
  const sizes = toShape(shape ?? length);
  if (sizeOf(sizes) === length) return sizes;
  throw refusal(`${length} elements do not have shape ${show(sizes)}`, shape);
}

/** Makes arrays on one stream, and has every function in {@link Operations}. See {@link arrays}. */
// eslint-disable-next-line @typescript-eslint/no-unsafe-declaration-merging
export class Arrays {
  /** Where its work is queued. Kernels of yours that use its arrays go there too. */
  readonly stream: Stream;
  readonly #engine: Engine;

  /** @internal */
  constructor(stream: Stream) {
    this.stream = stream;
    this.#engine = new Engine(stream);
  }

  /** What its arrays have used so far. */
  get stats(): Stats {
    return { ...this.#engine.stats };
  }

  /** Uploads a typed array, which must not change until this resolves, or nested lists. */
  async from(values: Nested, shape?: Shape, options?: DTypeOption): Promise<NDArray> {
    const { dtype } = toOptions(options, 'dtype');
    if (!types.isTypedArray(values)) {
      using x = this.asarray(values, options);
      return x.reshape(shapeFor(x.size, shape ?? x.shape));
    }
    const own = dtypeOfHost(values as TypedArray);
    const wanted = toDType(dtype ?? own);
    const host = new DTYPES[own].type.HostArray(values.buffer, values.byteOffset, values.length);
    using x = run(() => allocate(this.#engine, own, shapeFor(values.length, shape)));
    await memoryOf(x).upload(host, { stream: this.stream });
    return run(() => operations.evaluate(cast(x, wanted)));
  }

  /** An array of a value or of nested lists. For many values, `from` with a typed array is quicker. */
  asarray(values: Nested, options?: DTypeOption): NDArray {
    const { dtype } = toOptions(options, 'dtype');
    if (typeof values !== 'object') return this.full([], values, options);
    return run(() =>
      fromNested(this.#engine, values, dtype === undefined ? dtype : toDType(dtype)),
    );
  }

  /** Reads a NumPy `.npy` file. */
  load(path: string): Promise<NDArray> {
    return loadNpy(this.#engine, path);
  }

  /** An array over device memory of yours, with no copy. The memory must outlast the results that read it. */
  wrap(memory: DeviceSlice, shape?: Shape, options?: operations.SharingOptions): NDArray {
    const { constant } = toOptions(options, 'constant');
    if (!(memory instanceof DeviceSlice)) throw invalid('The memory', 'device memory', memory);
    return this.#wrap(memory, dtypeOfType(memory.type), shape, !constant);
  }

  /** A model's tensor where it lies in a cache or a lease, with no copy. It must stay loaded. */
  tensor<T extends TensorInfo>(
    cache: { get(tensor: NoInfer<T>): DeviceSlice },
    tensor: T,
  ): NDArray {
    const name = typeof tensor?.dtype === 'string' ? tensor.dtype.toLowerCase() : undefined;
    if (name === undefined) throw invalid('The tensor', "one of a model's tensors", tensor);
    if (name !== 'bool' && !Object.hasOwn(scalarTypes, name)) {
      throw refusal(`Tensor ${tensor.name} is ${tensor.dtype}, which no dtype holds`, tensor);
    }
    const type = name === 'bool' ? u8 : scalarTypes[name as 'u8'];
    const dtype = name === 'bool' ? name : dtypeOfType(type);
    return this.#wrap(cache.get(tensor).as(type), dtype, tensor.shape, false);
  }

  /** An array with one value everywhere. It takes no memory until it is evaluated. */
  full(shape: number | Shape, value: Scalar, options?: DTypeOption): NDArray {
    const { dtype = defaultDType(value) } = toOptions(options, 'dtype');
    return run(constant, this.#engine, toDType(dtype), toShape(shape), value);
  }

  /** An array of zeros. */
  zeros(shape: number | Shape, options?: DTypeOption): NDArray {
    return this.full(shape, 0, options);
  }

  /** An array of ones. */
  ones(shape: number | Shape, options?: DTypeOption): NDArray {
    return this.full(shape, 1, options);
  }

  /** Ones on the diagonal, and zeros elsewhere. */
  eye(rows: number, columns = rows, options?: DTypeOption): NDArray {
    const { dtype = 'float32' } = toOptions(options, 'dtype');
    return run(() =>
      positions(this.#engine, toShape([rows, columns]), [1, -1])
        .equal(0)
        .astype(dtype),
    );
  }

  /** Values from `start` up to `stop`, or from 0 up to its one argument. Integers give int64. */
  arange(start: number, stop?: number, step = 1, options?: DTypeOption): NDArray {
    const range = stop === undefined ? [0, start, step] : [start, stop, step];
    if (!range.every(Number.isFinite) || step === 0) {
      throw invalid('A range', 'finite numbers, with a step other than 0', range);
    }
    const whole = range.every(Number.isSafeInteger);
    const { dtype = whole ? 'int64' : 'float32' } = toOptions(options, 'dtype');
    const shape = toShape(Math.max(0, Math.ceil((range[1] - range[0]) / step)));
    return run(() => {
      const counts = cast(positions(this.#engine, shape, [1]), whole ? 'int64' : 'float64');
      return counts.mul(step).add(range[0]).astype(dtype);
    });
  }

  /** `count` evenly spaced values, from `start` to `stop` and with both. */
  linspace(start: number, stop: number, count: number, options?: DTypeOption): NDArray {
    const { dtype = 'float32' } = toOptions(options, 'dtype');
    const last = Math.max(1, toCount(count, 'The count') - 1);
    return run(() => {
      const counts = cast(positions(this.#engine, toShape(count), [1]), 'float64');
      const values = counts.mul((stop - start) / last).add(start);
      const exact = counts.equal(last).where(stop, values);
      return (isInteger(toDType(dtype)) ? exact.floor() : exact).astype(dtype);
    });
  }

  /** A stream of random numbers. */
  random(seed: number | bigint): Random {
    return new Random(this.#engine, seed);
  }

  /**
   * Runs `work`, and then disposes the arrays that it made, apart from those that it returns, alone or
   * in lists, plain objects, maps and sets. If it returns promises, the scope lasts until they settle.
   */
  scope<T>(work: () => T): T {
    return inScope(work, holdsIn, valuesIn);
  }

  /** Takes an array out of its scope, so that it lasts until it is disposed or collected. */
  keep(x: NDArray): NDArray {
    toArrayArgument(x).hold.moveTo(undefined);
    return x;
  }

  /**
   * Records the kernels of a synchronous function as a graph, for arguments like the `examples`. The
   * function is called twice, now. The scalars and other arrays that it uses are fixed from then on.
   */
  capture<Inputs extends readonly NDArray[], Output extends Results>(
    work: (...inputs: Inputs) => Output,
    ...examples: Inputs
  ): Captured<Inputs, Output> {
    return capture(this.#engine, work, examples);
  }

  #wrap(memory: DeviceSlice, dtype: DType, shape: Shape | undefined, mutable: boolean): NDArray {
    const storage = new Storage(memory.slice());
    if (!this.stream.context.canReach(memory)) {
      throw new ArgumentError(
        'UNREACHABLE_MEMORY',
        `${this.stream.context} cannot reach memory of ${memory.context}`,
        memory,
      );
    }
    storage.mutable = mutable;
    return run(viewOf, this.#engine, dtype, shapeFor(memory.length, shape), storage);
  }
}

// eslint-disable-next-line @typescript-eslint/no-empty-object-type, @typescript-eslint/no-unsafe-declaration-merging
export interface Arrays extends Operations {}

defineMethods(Arrays.prototype);

const instances = new WeakMap<Stream, Arrays>();

/**
 * The arrays of a context's own stream, or of another. They need no disposal: the context owns their
 * kernels, and disposing it frees all that is left.
 *
 * @example
 * ```ts
 * const np = arrays(ctx);
 * console.log(await np.scope(() => np.arange(5).square().sum().item())); // 30
 * ```
 */
export function arrays(on: Context | Stream): Arrays {
  const stream = on instanceof Context ? on.stream : on;
  if (!(stream instanceof Stream)) throw invalid('Where arrays live', 'a context or a stream', on);
  if (!instances.has(stream)) instances.set(stream, new Arrays(stream));
  return instances.get(stream) as Arrays;
}
