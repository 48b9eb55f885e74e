import type { DType } from '../dtype';
import type { Storage } from '../engine/storage';
import type { Layout, Shape } from '../shape';
import type { Instruction } from './instructions';
import type { Reducer } from './reducers';

/**
 * What a node is: a `view` of memory; the `address` of each element of such a view, or with no memory
 * its offset; one `scalar` everywhere; or an operation on other nodes.
 */
export type Operation = 'view' | 'address' | 'scalar' | Instruction | Reducer;

const NONE: readonly never[] = [];

/** A value that an array stands for. Evaluating it turns it into a view, and lets go of its inputs. */
export class Node implements Layout {
  static made = 0;
  readonly serial = ++Node.made;
  references = 0;
  storage: Storage | undefined = undefined;
  offset = 0;
  strides: readonly number[] = NONE;
  value: number | bigint = 0;
  /** The axes of its input that it reduces, in order. */
  axes: readonly number[] | undefined = undefined;
  /** At least what it adds to a kernel, with all that it depends on. */
  weight = 1;
  /** Whether it has yet to read memory that the user may write to. */
  volatile = false;

  constructor(
    public operation: Operation,
    readonly dtype: DType,
    readonly shape: Shape,
    public inputs: readonly Node[] = NONE,
  ) {
    for (const input of inputs) {
      input.references++;
      this.volatile ||= input.volatile || input.storage?.mutable === true;
    }
  }

  static scalar(dtype: DType, shape: Shape, value: number | bigint): Node {
    const node = new Node('scalar', dtype, shape);
    node.value = value;
    return node;
  }

  static view(dtype: DType, shape: Shape, storage: Storage, layout: Layout): Node {
    return new Node('view', dtype, shape).#lookAt(storage, layout);
  }

  static address(shape: Shape, storage: Storage | undefined, layout: Layout): Node {
    return new Node('address', 'int64', shape).#lookAt(storage, layout);
  }

  /** The same operation in another shape, on other inputs or another layout of its memory. */
  recast(shape: Shape, inputs: readonly Node[], layout?: Layout): Node {
    const node = new Node(this.operation, this.dtype, shape, inputs);
    node.value = this.value;
    node.weight = this.weight;
    return layout ? node.#lookAt(this.storage, layout) : node;
  }

  /** Makes it a view of the memory that its values were written to. */
  become(storage: Storage, layout: Layout): void {
    const [inputs, previous] = [this.inputs, this.storage];
    this.#lookAt(storage, layout);
    this.operation = 'view';
    this.inputs = NONE;
    this.axes = undefined;
    this.volatile = false;
    previous?.release();
    for (const input of inputs) input.release();
  }

  retain(): void {
    this.references++;
  }

  release(): void {
    if (--this.references > 0) return;
    this.storage?.release();
    for (const input of this.inputs) input.release();
  }

  #lookAt(storage: Storage | undefined, { offset, strides }: Layout): this {
    if (storage) storage.references++;
    this.storage = storage;
    this.offset = offset;
    this.strides = strides;
    this.weight = LEAF_WEIGHT;
    return this;
  }
}

/** These keep a kernel's parameters within 4 KiB, and its passes over a row few. */
export const MAX_WEIGHT = 128;
export const LEAF_WEIGHT = 5;
export const REDUCTION_WEIGHT = 20;
