import { refusal } from '../checks';
import { defaultDType, type DType, promote, promoteScalar, type Scalar, toValue } from '../dtype';
import type { Engine } from '../engine/engine';
import { record } from '../fusion/evaluate';
import type { Instruction } from '../fusion/instructions';
import { Node } from '../fusion/node';
import { engineOf, NDArray, type Operand } from '../ndarray';
import { broadcastShapes, type Shape } from '../shape';

/** The dtype that two operands are combined in. */
export function commonDType(a: Operand, b: Operand): DType {
  if (a instanceof NDArray) {
    return b instanceof NDArray ? promote(a.dtype, b.dtype) : promoteScalar(a.dtype, b);
  }
  return b instanceof NDArray
    ? promoteScalar(b.dtype, a)
    : promote(defaultDType(a), defaultDType(b));
}

export function constant(engine: Engine, dtype: DType, shape: Shape, value: Scalar): NDArray {
  return new NDArray(engine, Node.scalar(dtype, shape, toValue(value, dtype)));
}

/** An array of int64 whose element at an index is `offset` plus that index times the strides. */
export function positions(engine: Engine, shape: Shape, strides: Shape, offset = 0): NDArray {
  return new NDArray(engine, Node.address(shape, undefined, { offset, strides }));
}

export function cast(x: NDArray, dtype: DType): NDArray {
  const { engine, node } = x;
  return new NDArray(
    engine,
    x.dtype === dtype ? node : record(engine, 'cast', dtype, x.shape, [node]),
  );
}

export function nodeOf(operand: Operand, dtype: DType): Node {
  if (!(operand instanceof NDArray)) return Node.scalar(dtype, [], toValue(operand, dtype));
  return (operand.dtype === dtype ? operand : cast(operand, dtype)).node;
}

export function combine(engine: Engine, instruction: Instruction, dtype: DType, inputs: Node[]) {
  let { shape } = inputs[0];
  for (let i = 1; i < inputs.length; i++) shape = broadcastShapes(shape, inputs[i].shape);
  return new NDArray(engine, record(engine, instruction, dtype, shape, inputs));
}

/** Records an instruction on operands that are first converted to `input`. */
export function apply(
  instruction: Instruction,
  input: DType,
  output: DType,
  ...operands: Operand[]
) {
  const nodes = operands.map((operand) => nodeOf(operand, input));
  return combine(engineOf(...operands), instruction, output, nodes);
}

export const bitcast = (x: NDArray, dtype: DType): NDArray => apply('bitcast', x.dtype, dtype, x);

export function wrongArray(what: string, expected: string, x: NDArray) {
  return refusal(`${what} must be ${expected}, not ${x}`, x);
}

/** Values to put in an array, in its dtype. Those that would need a wider one are refused. */
export function assignable(values: Operand, into: NDArray): NDArray {
  const { dtype } = into;
  if (commonDType(into, values) !== dtype) {
    throw refusal(`${values} cannot be put in ${into} without loss. Use astype`, values);
  }
  return new NDArray(engineOf(into, values), nodeOf(values, dtype));
}

/** The functions whose first argument need not be an array. */
export const takesScalars = new WeakSet<object>();
