import {
  ArgumentError,
  checkOptions,
  invalidArgument,
  LimitError,
  StateError,
  toSize,
} from '@warpline/cuda-core';
import { constants } from 'node:buffer';
import { inspect, types } from 'node:util';
import { ModelFileError, quote } from './errors';
import { ggmlBlockElements } from './formats/ggml-types';
import type { ByteSource } from './formats/header';
import type { Metadata } from './metadata';
import { type ByteRange, describeRange, type RangeLike, type Ranges } from './range';
import { noMatch, selectTensors, stacksOf, type TensorFilter } from './selection';
import type { Shard } from './sources/shards';
import type { Storage } from './sources/storage';
import { sliceTensor, type Tensor } from './tensor';
import { TensorTable } from './tensor-table';

/** One of a model's files, and its place in the model's address space. */
export interface ModelFile extends ByteRange {
  /** Its path, built from the one that was opened. A model in host memory has `<memory>`. */
  readonly path: string;
}

/**
 * An open model: one address space made of its files laid end to end, and the names of the tensors
 * in it. Make one with {@link openModel}.
 */
export class Model implements Disposable, AsyncDisposable {
  /** Tells it from other models. The same unchanged files give the same id, in any process. */
  readonly id: string;
  /** The format of its files. More may be added. */
  readonly format: 'gguf' | 'safetensors' | 'raw';
  /** The byte order of its numbers. A big-endian model can be inspected but not loaded. */
  readonly byteOrder: 'little' | 'big';
  /** The size of its address space, headers included. */
  readonly bytes: number;
  /** Its files, in order. */
  readonly files: readonly ModelFile[];
  /** The metadata of its first file. */
  readonly metadata: Metadata;
  /** Its tensors, in the order of their offsets. */
  readonly tensors: readonly Tensor[];
  /** @internal */
  readonly storage: Storage;
  readonly #byName: TensorTable;
  #disposed = false;

  /** @internal The storage is opened last, so that a refusal leaves nothing open. */
  constructor(shards: readonly Shard<ByteSource>[], openStorage: () => Storage, id: string) {
    this.id = id;
    const first = shards[0];
    ({ format: this.format, byteOrder: this.byteOrder, metadata: this.metadata } = first.header);
    let offset = 0;
    this.files = shards.map(({ file: { path, bytes }, header }) => {
      if (header.format !== this.format || header.byteOrder !== this.byteOrder) {
        const problem = `differs in format or byte order from ${quote(first.file.path)}`;
        throw new ModelFileError('MALFORMED', path, problem);
      }
      for (const tensor of header.tensors) {
        tensor.offset += offset;
        tensor.modelId = id;
      }
      offset += bytes;
      return { path, offset: offset - bytes, bytes };
    });
    this.bytes = offset;
    const tensors =
      shards.length === 1 ? first.header.tensors : shards.flatMap(({ header }) => header.tensors);
    this.tensors = tensors;
    // A copy, in case a caller sorts `tensors` in place.
    this.#byName = new TensorTable([...tensors]);
    this.storage = openStorage();
  }

  /** Whether it has been disposed. */
  get disposed(): boolean {
    return this.#disposed;
  }

  /**
   * Its stacks of layers, by the name that comes before a layer's number: `model.layers` or `blk`,
   * then any others, such as a vision tower's.
   */
  get stacks(): string[] {
    return stacksOf(this.#byName.all);
  }

  /** Whether it has a tensor of exactly this name. */
  has(name: string): boolean {
    return this.#byName.get(name) !== undefined;
  }

  /** The tensor of exactly this name. Throws a {@link SelectionError} if there is none. */
  tensor(name: string): Tensor {
    const tensor = this.#byName.get(name);
    if (tensor) return tensor;
    const advice = /[*?[{]/.test(name) ? ' exactly, and only model.select takes globs' : '';
    throw noMatch(this.#byName, String(name), advice);
  }

  /**
   * The tensors that match names, globs or a filter, once each and in the order of their offsets.
   * A pattern that matches nothing is a {@link SelectionError}.
   *
   * @example
   * ```ts
   * model.select('blk.{0..11}.attn_*');
   * model.select({ names: '*.mlp.*', layers: { first: 0, last: 15 } });
   * ```
   */
  select(query: string | readonly string[] | TensorFilter): Tensor[] {
    if (typeof query === 'string' || Array.isArray(query)) return this.select({ names: query });
    if (query === undefined || types.isRegExp(query))
      throw invalidArgument('The query', 'a name, a list or a filter', query);
    const filter = checkOptions(query as TensorFilter, ['names', 'layers', 'stack']);
    return selectTensors(this.#byName, filter);
  }

  /**
   * Entries `start` up to `end` of a tensor's outermost dimension: one expert of a stacked tensor,
   * or one rank's rows. `end` defaults to `start + 1`.
   */
  slice(tensor: string | Tensor, start: number, end = start + 1): Tensor {
    const whole = typeof tensor === 'string' ? this.tensor(tensor) : tensor;
    if (!whole?.shape) throw invalidArgument('What is sliced', 'a tensor or its name', tensor);
    this.#assertUsable(whole);
    const block = this.format === 'gguf' ? ggmlBlockElements(whole.dtype) : 1;
    return sliceTensor(whole, start, end, block);
  }

  /** Reads a tensor or a range into new host memory. */
  async read(range: RangeLike): Promise<Uint8Array> {
    this.assertOpen();
    const { offset, bytes } = this.resolve(range);
    if (bytes > constants.MAX_LENGTH) {
      const message = `${bytes} bytes are more than one buffer's ${constants.MAX_LENGTH}`;
      throw new LimitError(message, bytes, constants.MAX_LENGTH);
    }
    const into = new Uint8Array(bytes);
    await this.storage.read(offset, into);
    return into;
  }

  /** Closes its files, as soon as no read uses them. What a cache holds stays valid. */
  dispose(): void {
    this.#disposed = true;
    this.storage.close();
  }

  /** The same as {@link Model.dispose}. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** The same as {@link Model.dispose}. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.dispose();
  }

  /** @internal */
  assertOpen(): void {
    if (this.#disposed) throw new StateError('DISPOSED', 'The model has been disposed');
  }

  /** @internal Checks that a range lies in the model. */
  resolve(given: RangeLike): ByteRange {
    const range = typeof given === 'string' ? this.tensor(given) : given;
    if (typeof range !== 'object' || range === null) {
      const message = `A range must be { offset, bytes } or a tensor's name, not ${inspect(range)}`;
      throw new ArgumentError('INVALID_ARGUMENT', message, range);
    }
    this.#assertUsable(range);
    const offset = toSize(range.offset, "A range's offset", Infinity);
    const bytes = toSize(range.bytes, "A range's size", Infinity);
    if (offset + bytes > this.bytes) {
      const message = `The model has ${this.bytes} bytes, which do not include ${describeRange(range)}`;
      throw new ArgumentError('OUT_OF_BOUNDS', message, range, this.bytes);
    }
    const isPlain = offset === range.offset && bytes === range.bytes;
    return isPlain ? (range as ByteRange) : { offset, bytes };
  }

  /** @internal Checks ranges that are meant for a device. */
  resolveAll(ranges: Ranges): ByteRange[] {
    if (this.byteOrder === 'big') {
      const problem =
        "the model is big-endian, and GPUs are not. Convert it with llama.cpp's gguf_convert_endian.py";
      throw new ModelFileError('BIG_ENDIAN', this.files[0].path, problem);
    }
    if (Array.isArray(ranges)) return (ranges as RangeLike[]).map((range) => this.resolve(range));
    const many = typeof ranges === 'object' && ranges !== null && Symbol.iterator in ranges;
    return (many ? [...ranges] : [ranges]).map((range) => this.resolve(range));
  }

  #assertUsable(range: object): void {
    const { modelId, loadable } = range as Partial<Tensor>;
    if (loadable !== false && (modelId === this.id || modelId === undefined)) return;
    const { name, dtype, file } = range as Tensor;
    if (loadable === false) {
      const problem = `tensor ${quote(name)} has the type ${dtype}, whose size Warpline does not know`;
      throw new ModelFileError('UNSUPPORTED_DTYPE', file, problem, { tensor: name });
    }
    const message = `Tensor ${quote(name)} belongs to another model, opened from ${quote(file)}`;
    throw new ArgumentError('INVALID_ARGUMENT', message, range);
  }
}
