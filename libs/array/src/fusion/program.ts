import type { DType } from '../dtype';
import { sameShape, type Shape } from '../shape';
import type { Node, Operation } from './node';

/** One value that a kernel computes. */
export interface Step {
  readonly operation: Operation;
  readonly dtype: DType;
  /** Earlier steps, by number. */
  readonly inputs: readonly number[];
  /** Whether it is the same throughout a row, and so is computed once for it. */
  readonly perRow: boolean;
}

const NO_AXES: readonly number[] = [];

function firstReduction(node: Node, seen: Node[]): Node | undefined {
  if (node.axes) return node;
  for (const input of node.inputs) {
    if (input.inputs.length === 0 || seen.includes(input)) continue;
    seen.push(input);
    const found = firstReduction(input, seen);
    if (found) return found;
  }
  return undefined;
}

/**
 * What one kernel does to evaluate a node. It goes over `shape`, where a row is all that the `axes`
 * span. Any number of reductions over those same rows join it, each as a pass over the row.
 */
export class Program {
  readonly steps: Step[] = [];
  /** The views and addresses among the steps, in order, and whether each is read once for a row. */
  readonly operands: Node[] = [];
  readonly operandsPerRow: boolean[] = [];
  readonly scalars: Node[] = [];
  /** Reductions over other rows. They must be evaluated first, and the program built again. */
  readonly before: Node[] = [];
  readonly shape: Shape;
  readonly axes = NO_AXES;
  /** Whether there is one result for each row, and whether it lacks the reduced axes. */
  readonly reduces: boolean = false;
  readonly squeezed: boolean = false;
  passes = 0;
  checksIndices = false;
  /** The steps as text. Programs that have the same one share a kernel. */
  key = '';
  /** The node of each step, and whether it was met outside any pass. */
  readonly #nodes: Node[] = [];
  readonly #outside: boolean[] = [];

  constructor(readonly root: Node) {
    this.shape = root.shape;
    const reduction = firstReduction(root, []);
    if (reduction?.axes) {
      const { shape } = reduction.inputs[0];
      this.reduces = sameShape(root.shape, reduction.shape);
      this.squeezed = this.reduces && root.shape.length < shape.length;
      this.axes = reduction.axes;
      if (this.reduces) this.shape = shape;
    }
    this.#visit(root, this.reduces);
    if (this.reduces) this.key += 'for each row';
  }

  #joins({ axes = NO_AXES, shape, inputs }: Node, outside: boolean): boolean {
    if (!sameShape(axes, this.axes) || !sameShape(inputs[0].shape, this.shape)) return false;
    const squeezed = shape.length < this.shape.length;
    if (outside && this.squeezed) return squeezed;
    // Broadcasting puts back the axes that it lacks only if they came first.
    return !squeezed || axes[axes.length - 1] === axes.length - 1;
  }

  #visit(node: Node, outside: boolean): number {
    const { operation, dtype, axes } = node;
    if (axes && !this.#joins(node, outside)) this.before.push(node);
    if (this.before.length > 0) return 0;
    if (axes || operation === 'scalar') outside = false;
    for (let i = 0; i < this.#nodes.length; i++) {
      if (this.#nodes[i] === node && this.#outside[i] === outside) return i;
    }
    const inputs: number[] = [];
    let perRow = true;
    let key = `${operation} ${dtype}`;
    for (const input of node.inputs) {
      const step = this.#visit(input, outside);
      if (this.before.length > 0) return 0;
      inputs.push(step);
      perRow &&= this.steps[step].perRow;
      key += ` %${step}`;
    }
    if (operation === 'scalar') this.scalars.push(node);
    else if (inputs.length === 0) {
      this.operands.push(node);
      this.operandsPerRow.push((perRow = outside));
      if (outside) key += ' of the row';
    } else if (axes) this.passes++;
    else if (operation === 'index') this.checksIndices = true;
    this.key += `${key}\n`;
    this.#nodes.push(node);
    this.#outside.push(outside);
    return this.steps.push({ operation, dtype, inputs, perRow: perRow || axes !== undefined }) - 1;
  }
}
