import { inspect, types } from 'node:util';
import { StateError } from '@warpline/cuda-core';
import { invalid, refusal } from './checks';
import type { DType, Scalar } from './dtype';
import { Presence } from './engine/collector';
import type { Engine } from './engine/engine';
import { Hold } from './engine/hold';
import { openScope } from './engine/scopes';
import { evaluate } from './fusion/evaluate';
import type { Node } from './fusion/node';
import type * as operations from './operations';
import { type Shape, show, sizeOf } from './shape';

/** An array, or a value that stands for one with that value everywhere. */
export type Operand = NDArray | Scalar;

/** The functions of arrays. Each is on {@link Arrays}, and is also a method of its first argument. */
export type Operations = typeof operations;

/** Each function whose first argument is an array, as a method of that array. */
export type Methods = {
  [Name in Exclude<keyof Operations, 'concat' | 'stack'>]: Operations[Name] extends (
    x: never,
    ...rest: infer Rest
  ) => infer Result
    ? (...rest: Rest) => Result
    : never;
};

/** The arrays that the operation under way has made. */
let made: NDArray[] | undefined;

/**
 * An n-dimensional array on the GPU. It is a value: operations give new arrays, and are run when a
 * result is needed. Every function in {@link Operations} is also a method.
 */
// eslint-disable-next-line @typescript-eslint/no-unsafe-declaration-merging
export class NDArray implements Disposable {
  /** The type of its elements. */
  readonly dtype: DType;
  readonly #sizes: Shape;
  #shape: Shape | undefined;
  readonly #engine: Engine;
  readonly #presence: Presence;

  /** @internal */
  constructor(engine: Engine, node: Node) {
    this.#sizes = node.shape;
    this.dtype = node.dtype;
    this.#engine = engine;
    this.#presence = new Presence(new Hold(node));
    made?.push(this);
  }

  /** The size of each axis, outermost first. */
  get shape(): Shape {
    // Frozen lists are slow to make and to read, so operations go without.
    if (made) return this.#sizes;
    return (this.#shape ??= Object.freeze([...this.#sizes]));
  }

  /** How many axes it has. */
  get ndim(): number {
    return this.#sizes.length;
  }

  /** How many elements it has. */
  get size(): number {
    return sizeOf(this.#sizes);
  }

  /** A view with the axes in reverse order. */
  get T(): NDArray {
    return this.transpose();
  }

  /** Whether it has been disposed, by hand or by its scope. */
  get disposed(): boolean {
    return this.hold.node === undefined;
  }

  /** Invalidates it. Its memory is freed once no view or pending result needs it. */
  dispose(): void {
    this.hold.release();
  }

  /** The same as {@link NDArray.dispose}. */
  [Symbol.dispose](): void {
    this.hold.release();
  }

  /** Its dtype and shape, such as `NDArray<float32>[2, 3]`. */
  toString(): string {
    return `NDArray<${this.dtype}>${show(this.shape)}${this.disposed ? ' (disposed)' : ''}`;
  }

  /** @internal */
  [inspect.custom](): string {
    return this.toString();
  }

  /** @internal */
  get engine(): Engine {
    return this.#engine;
  }

  /** @internal */
  get hold(): Hold {
    return this.#presence.hold;
  }

  /** @internal */
  get node(): Node {
    const { node } = this.#presence.hold;
    if (!node)
      throw new StateError('DISPOSED', `${this} cannot be used. See keep(), if a scope made it`);
    // A graph runs only when it is replayed, so it must not be what evaluates an older array.
    if (node.serial <= (this.#engine.lastUncaptured ?? 0) && node.operation !== 'view') {
      if (!this.#engine.checks.graph) evaluate(this.#engine, node);
      else throw new StateError('INVALID_STATE', 'A captured function must do the same each time');
    }
    return node;
  }

  /** @internal Hands it to the user. */
  adopt(): void {
    const { node, hold } = this;
    if (node.volatile) evaluate(this.#engine, node);
    hold.moveTo(openScope()?.holds);
    this.#engine.collector.watch(this.#presence);
  }
}

// eslint-disable-next-line @typescript-eslint/no-empty-object-type, @typescript-eslint/no-unsafe-declaration-merging
export interface NDArray extends Methods {}

/** @internal A result, and the objects in its lists, plain objects, maps and sets. */
export function valuesIn(result: unknown): unknown[] {
  const values = new Set([result]);
  const visit = (value: unknown) => typeof value === 'object' && values.add(value);
  for (const value of values) {
    if (Array.isArray(value) || types.isMap(value) || types.isSet(value)) value.forEach(visit);
    else if (isPlain(value)) Object.values(value).forEach(visit);
  }
  return [...values];
}

/** @internal The arrays among those. */
export function arraysIn(result: unknown): NDArray[] {
  if (result instanceof NDArray) return [result];
  return valuesIn(result).filter((value) => value instanceof NDArray);
}

/** @internal Goes by the chain's length, since jest has an `Object` of its own. */
export function isPlain(value: unknown): value is object {
  if (typeof value !== 'object' || value === null) return false;
  return Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) === null;
}

/** What the operation under way was given, which the collector must not take meanwhile. */
const inUse: unknown[] = [undefined, undefined];

/**
 * @internal Runs an operation for the user. The arrays in its result become theirs, and all others
 * that it made are disposed, so operations need not dispose their temporaries. Hot path.
 */
export function runWith<Args extends unknown[], T>(work: (...args: Args) => T, args: Args): T {
  if (made) return work(...args);
  const temporaries: NDArray[] = (made = []);
  let kept: NDArray[] | undefined;
  inUse[0] = work;
  inUse[1] = args;
  try {
    const result = work(...args);
    if (temporaries.length === 0) return result;
    const results = arraysIn(result);
    for (const array of temporaries) if (results.includes(array)) array.adopt();
    kept = results;
    return result;
  } finally {
    made = inUse[0] = inUse[1] = undefined;
    for (const array of temporaries) if (!kept?.includes(array)) array.dispose();
  }
}

/** @internal */
export function run<Args extends unknown[], T>(work: (...args: Args) => T, ...args: Args): T {
  return runWith(work, args);
}

/** @internal */
export function toArrayArgument(x: NDArray, what = 'The first argument'): NDArray {
  if (x instanceof NDArray) return x;
  throw invalid(what, 'an NDArray', x);
}

/** @internal The engine of some operands, of which at least one must be an array. */
export function engineOf(...operands: unknown[]): Engine {
  let engine: Engine | undefined;
  for (const operand of operands) {
    if (!(operand instanceof NDArray)) continue;
    if ((engine ??= operand.engine) !== operand.engine) {
      throw refusal('Arrays of different contexts or streams cannot be combined', operand);
    }
  }
  if (engine) return engine;
  throw invalid('At least one operand', 'an NDArray', operands);
}
